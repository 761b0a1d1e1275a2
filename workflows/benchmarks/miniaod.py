"""Reading MiniAOD beside uproot, and the memory of a job as its events grow tenfold."""

import shutil
from collections.abc import Iterator
from functools import partial

import uproot

import coffea_pu as pu
from coffea_pu.formats.miniaod_schema import CANDIDATES, VERTICES
from workflows.benchmarks.inputs import COLLISIONS, Inputs
from workflows.benchmarks.timing import COMMAND, best_of, measure
from workflows.markdown import table


def miniaod(inputs: Inputs) -> Iterator[str]:
    if inputs.data is None:
        return
    path, is_needed = inputs.others()[COLLISIONS], pu.MiniAODSchema.iteritems_options["filter_branch"]

    def with_uproot() -> None:
        tree = uproot.open(path)["Events"]
        for branch in tree.values(filter_branch=is_needed):  # one by one, which is faster than `tree.arrays`
            if branch.name.startswith((CANDIDATES, VERTICES)):
                branch.array()

    seconds, events = best_of({"read": partial(pu.read, path), "uproot": with_uproot}, 4), len(pu.read(path))
    cells = [
        *(f"{1000 * value / events:.3g}" for value in seconds.values()),
        f"{seconds['read'] / seconds['uproot']:.2f}",
    ]
    yield table(["ms an event", "pu.read", "uproot, the same branches", "Ratio"], [[COLLISIONS, *cells]])

    rows, copy = [], shutil.copyfile(path, inputs.folder / path.name)
    for count in (1, 10):
        shutil.rmtree(output := inputs.folder / "miniaod_run", ignore_errors=True)
        usage = measure([*COMMAND, "run", *inputs.copies(copy, count), "-o", output, "-q"])
        rows.append([f"{count * events:,} events", f"{usage.seconds:.1f}", f"{usage.driver_gb:.2f}"])
    yield table(["`run` on MiniAOD", "Seconds", "Peak memory, GB"], rows)
