"""Reading MiniAOD beside uproot, what its objects cost, and the memory of a job as its events grow tenfold."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory

import coffea_pu as pu
from coffea_pu.formats.miniaod import stored, triggers
from coffea_pu.formats.miniaod.schema import BRANCHES, CANDIDATES, VERTICES
from coffea_pu.io.branches import NanoColumns
from coffea_pu.io.files import leaves_named
from workflows.benchmarks.calls import unit
from workflows.benchmarks.inputs import COLLISIONS, Inputs
from workflows.benchmarks.timing import COMMAND, best_of, measure
from workflows.markdown import table


def with_uproot(path: Path) -> None:
    """Open the file, and read the particles' and the vertices' branches that the package reads."""
    with uproot.open(path) as file:
        for branch in file["Events"].values(filter_branch=leaves_named(BRANCHES)):  # faster than `tree.arrays`
            if branch.name.startswith((CANDIDATES, VERTICES)):
                branch.array()


_TRIGGER = "A cut on a trigger and a MET filter"
_LIMITS = {_TRIGGER: "0.1"}
_CUTS: dict[str, Callable[[ak.Array], Any]] = {
    "Offering the objects, with none touched": lambda nano: None,
    _TRIGGER: lambda nano: nano.HLT.IsoMu20 & nano.Flag.goodVertices,
    "A cut on the good vertices": lambda nano: nano.PV.npvsGood > 5,
    "A cut on isolated muons": lambda nano: nano.Muon.looseId & (nano.Muon.pfRelIso04_all < 0.15),
    "The stored jets and METs, as a report reads them": lambda nano: [
        dict(of(NanoColumns(nano))) for of in (stored.met, stored.jets)
    ],
    "A cut on the jets' energy fractions": lambda nano: nano.Jet.neHEF < 0.9,
}


def objects(inputs: Inputs) -> Iterator[str]:
    """What each cut adds to a chunk. Every round has a file of its own, so nothing is remembered."""
    if inputs.data is None:
        return
    path, rounds = inputs.others()[COLLISIONS], 3

    def chunk(cut: Callable[[ak.Array], Any], schema: type, options: Any) -> Callable[[], Any]:
        files = [uproot.open(path) for _ in range(rounds)]
        for file in files:
            file["Events"].typenames()  # which coffea does for every chunk, and which would drown the differences
        settings = {"treepath": "Events", "schemaclass": schema, "iteritems_options": options}

        def call() -> Any:
            triggers.forget_names()
            return cut(NanoEventsFactory.from_root(files.pop(), **settings).events())

        return call

    one_unit = best_of({"unit": unit(pu.read(path))}, rounds)["unit"]
    rows = []
    for name, cut in _CUTS.items():
        rivals = {
            "without": chunk(lambda nano: None, BaseSchema, {"filter_branch": leaves_named(BRANCHES)}),
            "with": chunk(cut, pu.MiniAODSchema, pu.MiniAODSchema.iteritems_options),
        }
        seconds = best_of(rivals, rounds)
        rows.append([name, f"{(seconds['with'] - seconds['without']) / one_unit:.3f}", _LIMITS.get(name, "")])
    yield table(["MiniAOD's objects", "Units added", "At most"], rows)


def miniaod(inputs: Inputs) -> Iterator[str]:
    if inputs.data is None:
        return
    path = inputs.others()[COLLISIONS]
    seconds, events = (
        best_of({"read": partial(pu.read, path), "uproot": partial(with_uproot, path)}),
        len(pu.read(path)),
    )
    cells = [
        *(f"{1000 * value / events:.3g}" for value in seconds.values()),
        f"{seconds['read'] / seconds['uproot']:.2f}",
    ]
    yield table(["Reading, ms an event", "pu.read", "uproot, the same branches", "Ratio"], [[COLLISIONS, *cells]])

    rows, copy = [], shutil.copyfile(path, inputs.folder / path.name)
    for count in (1, 10):
        shutil.rmtree(output := inputs.folder / "miniaod_run", ignore_errors=True)
        usage = measure([*COMMAND, "run", *inputs.copies(copy, count), "-o", output, "-q"])
        rows.append([f"{count * events:,} events", f"{usage.seconds:.1f}", f"{usage.driver_gb:.2f}"])
    yield table(["`run` on MiniAOD", "Seconds", "Peak memory, GB"], rows)
