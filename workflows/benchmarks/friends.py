"""Friends for NanoAOD: what aligning adds to `weights`, what `attach` takes, and how planning the join grows."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory

import coffea_pu as pu
from coffea_pu.io import handles
from coffea_pu.jobs import alignment
from coffea_pu.jobs.fileset import Input
from coffea_pu.record.events import NUMBERS
from workflows.benchmarks.inputs import COLLISIONS, Inputs
from workflows.benchmarks.timing import best_of, measure
from workflows.markdown import table

_FILES = 100
"""On each side of the join."""


def write_nanoaod(path: Path, columns: dict[str, Any]) -> Path:
    with uproot.recreate(path) as file:
        file.mktree("Events", {name: ak.type(values).content for name, values in columns.items()}).extend(columns)
    return path


def _weights(miniaod: Path, output: Path, **options: Any) -> None:
    shutil.rmtree(output, ignore_errors=True)
    handles.close()
    pu.write_weights(miniaod, output, progress=False, **options)


def _attached(nanoaod: Path, folder: Path) -> None:
    nano = pu.attach(NanoEventsFactory.from_root({str(nanoaod): "Events"}, schemaclass=BaseSchema).events(), folder)
    ak.materialize(nano[["gnnJet", "gnnMET"]])


def _aligning(inputs: Inputs) -> str:
    miniaod, output = inputs.others()[COLLISIONS], inputs.folder / "friends"
    events = pu.read(miniaod)
    events = events[np.random.default_rng(0).permutation(len(events))]
    jets = pu.jets(events, pu.CHS(), 0.4, min_pt=15)
    columns = {name: getattr(events, name) for name in NUMBERS} | {"Jet": ak.zip({"eta": jets.eta, "phi": jets.phi})}
    nanoaod = write_nanoaod(inputs.folder / "shuffled.root", columns)
    rows = []
    for title, particles in {"With each particle's weight": True, "`--no-particles`": False}.items():
        plain = partial(_weights, miniaod, output, particles=particles)
        calls = {
            "plain": plain,
            "aligned": partial(plain, align=nanoaod),
            "attach": partial(_attached, nanoaod, output),
        }
        seconds = best_of(calls, rounds=4)
        cells = [f"{1000 * value / len(events):.3f}" for value in seconds.values()]
        rows.append([title, *cells, f"{seconds['aligned'] / seconds['plain']:.2f}"])
    return table(
        ["Friends of the collisions, ms an event", "`weights`", "`--align`", "`attach`", "Aligned / plain"], rows
    )


def _numbered_files(folder: Path, events: int) -> None:
    """Parents in order, and NanoAOD files that each hold a random share of all the events."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    event = rng.choice(2**40, events, replace=False).astype(np.uint64)
    block = (np.arange(events) // 500).astype(np.uint32)
    for side, order in {"parent": np.arange(events), "nanoaod": rng.permutation(events)}.items():
        for number, rows in enumerate(np.array_split(order, _FILES)):
            values = (np.full(len(rows), 300_000, np.uint32), block[rows], event[rows])
            write_nanoaod(folder / f"{side}_{number}.root", dict(zip(NUMBERS, values, strict=True)))


def plan(folder: Path) -> None:
    """Read every file's numbers and join them. These parents hold nothing else, so they are read as NanoAOD is."""
    parents, nanoaods = (
        [alignment.inspect_nanoaod(Input("all", str(path)), None) for path in sorted(folder.glob(f"{side}_*.root"))]
        for side in ("parent", "nanoaod")
    )
    assert len(alignment.align(parents, nanoaods).children) == _FILES


def friends(inputs: Inputs) -> Iterator[str]:
    if inputs.data is not None:
        yield _aligning(inputs)
    rows = []
    for events in (1000, 1_000_000, 10_000_000):
        _numbered_files(folder := inputs.folder / "numbers", events)
        usage = measure([sys.executable, "-m", __name__, folder])
        rows.append([f"{events:,} events", f"{usage.seconds:.1f}", f"{usage.driver_gb:.2f}"])
    yield table([f"Planning the join of {2 * _FILES} files, with start-up", "Seconds", "Peak memory, GB"], rows)


if __name__ == "__main__":
    plan(Path(sys.argv[1]))
