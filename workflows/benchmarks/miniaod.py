"""Reading MiniAOD beside uproot, and the memory of a job as its events grow tenfold."""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import uproot

import coffea_pu as pu
from coffea_pu.formats.miniaod.schema import CANDIDATES, VERTICES
from workflows.benchmarks.inputs import COLLISIONS, Inputs
from workflows.benchmarks.timing import COMMAND, best_of, measure
from workflows.markdown import table


def with_uproot(path: Path) -> None:
    """Open the file, and read the particles' and the vertices' branches that the package reads."""
    with uproot.open(path) as file:
        for branch in file["Events"].values(**pu.MiniAODSchema.iteritems_options):  # faster than `tree.arrays`
            if branch.name.startswith((CANDIDATES, VERTICES)):
                branch.array()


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
