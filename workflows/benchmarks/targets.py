"""The speed targets, on real collisions and on Delphes, in one table."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import uproot

import coffea_pu as pu
from workflows.benchmarks.calls import default_methods, fresh, under_the_runner, unit
from workflows.benchmarks.inputs import COLLISIONS, DELPHES, Inputs
from workflows.benchmarks.miniaod import with_uproot
from workflows.benchmarks.timing import best_of
from workflows.markdown import table

_ROUNDS, _DELPHES_FILES = 3, 4
_TEN_EVENTS = {"PFNano": "pfnano.root", "PFNano as an RNTuple": "pfnano_rntuple.root"}
_ROWS = {  # with the target and the aim
    "One unit, ms": ("", ""),
    "The whole job under the `Runner`, units": ("", ""),
    "uproot's own time to open and read MiniAOD, units": ("", ""),
    "**The whole job,** in times that": ("1.8", "1.5"),
    "**The whole job,** beyond that, units": ("0.6", "0.5"),
    "**The default network,** both weights, units": ("0.25", "0.2"),
    "**PUPPI,** units": ("0.12", "0.08"),
    "The `Runner` with its preprocessing, units": ("", ""),
    "**`run`** over that": ("1.1", ""),
    "**`weights`** over that": ("1.1", ""),
}


def _command(function: Callable[..., Any], files: list[Path], **options: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        function(files, folder, default_methods(), executor="in-process", progress=False, **options)


def _column(name: str, files: list[Path]) -> list[float | None]:
    events = pu.read(files[0])
    jobs: dict[str, Any] = {
        "Runner": under_the_runner(name, files),
        "cold Runner": lambda: under_the_runner(name, files)(),
        "run": partial(_command, pu.run, files, report=False),
        "weights": partial(_command, pu.write_weights, files),
        "uproot": partial(with_uproot, files[0]) if name == COLLISIONS else lambda: None,
    }
    jobs["Runner"]()  # compiles, and lets the Runner learn the files' lengths
    calls = {"unit": unit(events)} | {key: fresh(each, events, _ROUNDS) for key, each in default_methods().items()}
    seconds = best_of(calls | jobs, _ROUNDS)
    job, own = (seconds[key] / len(files) / seconds["unit"] for key in ("Runner", "uproot"))
    return [
        1000 * seconds["unit"] / len(events),
        job,
        own if name == COLLISIONS else None,
        job / own if name == COLLISIONS else None,
        job - own,
        *(seconds[key] / seconds["unit"] for key in ("gnn", "puppi")),
        seconds["cold Runner"] / len(files) / seconds["unit"],
        *(seconds[key] / seconds["cold Runner"] for key in ("run", "weights")),
    ]


def targets(inputs: Inputs) -> Iterator[str]:
    found = inputs.others()
    files = {COLLISIONS: [found[COLLISIONS]]} if COLLISIONS in found else {}
    if DELPHES in found:
        files[DELPHES] = inputs.copies(found[DELPHES], _DELPHES_FILES)
    columns = [_column(name, paths) for name, paths in files.items()]
    rows = (
        [row, *("–" if value is None else f"{value:.2f}" for value in values), *goals]
        for (row, goals), *values in zip(_ROWS.items(), *columns, strict=True)
    )
    yield table(["One core", *files, "At most", "Aim"], rows)

    if inputs.data is not None:
        small = []
        for name, file in _TEN_EVENTS.items():
            path = inputs.data / file
            seconds = best_of({"read": partial(pu.read, path), "open": partial(_opened, path)}, 5)
            ratio = seconds["read"] / seconds["open"]
            small.append([name, *(f"{1000 * value:.0f}" for value in seconds.values()), f"{ratio:.2f}", "1.5"])
        yield table(["Ten events", "`pu.read`, ms", "uproot opening it, ms", "Ratio", "At most"], small)


def _opened(path: Path) -> None:
    with uproot.open(path) as file:
        _ = file["Events"].num_entries  # an RNTuple is parsed only now
