"""Files to stored results: `run`, and `plot` to draw them again."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from coffea.processor import accumulate

from coffea_pu import formats
from coffea_pu.methods.names import named_methods
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.processor import Method, PerEvent, PileupProcessor
from coffea_pu.results import HISTOGRAMS, Results, write_output
from coffea_pu.running import executors
from coffea_pu.running.checkpoint import Checkpoint
from coffea_pu.running.fileset import Files, resolve
from coffea_pu.running.folder import Folder, alone_in, fully_described, publish, versions
from coffea_pu.running.ledger import Ledger
from coffea_pu.storage import atomic

SUMMARY = "summary.json"


def run(
    files: Files,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    weight: PerEvent | None = None,
    radii: Sequence[float] = (DEFAULT_RADIUS,),
    per_particle: bool = False,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    max_chunks: int | None = None,
    skip_bad_files: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Results:
    """Run `PileupProcessor` over files, globs, lists or a coffea fileset, and store the results in a folder.

    `methods` defaults to the network, PUPPI and CHS. `executor` is `"in-process"`, `"processes"`, `"dask"`,
    `"slurm"`, `"htcondor"`, a scheduler's address or a dask `Client`. `selection` and `weight` see the NanoEvents of
    `BaseSchema`. A rerun does only what is missing, unless a method, cut or weight is a function of your own.
    Without `report` nothing is drawn.
    """
    methods = named_methods(["gnn", "puppi", "chs"]) if methods is None else methods
    processor = PileupProcessor(methods, selection, weight, radii, per_particle, tracker_eta, max_eta)
    inputs, executor = resolve(files), executors.choose(executor, workers)
    settings = describe(processor)
    folder = Folder.of(output, "results", settings, all(map(fully_described, (methods, selection, weight))))

    with alone_in(output, "results"):
        with executors.start(executor, workers) as pool:
            ledger = Ledger(pool, skip_bad_files, progress, max_chunks)
            opened = ledger.open(inputs, chunksize)
            checkpoints = {file.input: Checkpoint(folder.place(file)) for file in opened}
            reused = sum(stop - start for own in checkpoints.values() for start, stop in own.spans)
            tasks = ledger.plan(opened, {item: own.spans for item, own in checkpoints.items()})
            left = Counter(file.input for file, _ in tasks)
            try:
                for file, span, result in ledger.process(tasks, processor.process, bool(selection or weight)):
                    if result is not None:
                        checkpoints[file.input].add(span, result)
                    left[file.input] -= 1
                    if not left[file.input]:
                        checkpoints[file.input].close()
            finally:
                for checkpoint in checkpoints.values():
                    checkpoint.close()

        ledger.require(any(own.spans for own in checkpoints.values()) or not tasks)
        total = accumulate(checkpoint.output() for checkpoint in checkpoints.values())
        for dataset in dict.fromkeys(item.dataset for item in inputs):
            if total is None or dataset not in total["cutflow"]:  # it has no events, and is listed all the same
                total = accumulate(
                    [total, processor.fill(formats.no_events(), dataset) | {"track_labels": {}, "devices": {}}]
                )
        about = {"skipped": ledger.left_out(), "reused_events": reused, "settings": settings, "versions": versions()}
        results = Results(total, about | {"files": [file.input.path for file in opened]})
        _store(results, folder, report)
        if max_chunks is None:  # a trial with other settings must not cost a production its finished work
            folder.tidy()
    return results


def describe(processor: PileupProcessor) -> dict[str, Any]:
    """A processor's settings, as they go into the summary."""
    settings = {
        name: value if name in ("radii", "per_particle", "tracker_eta", "max_eta") or value is None else repr(value)
        for name, value in vars(processor).items()
    }
    return settings | {"methods": {name: repr(method) for name, method in processor.methods.items()}}


def summary_bytes(summary: Mapping[str, Any]) -> bytes:
    return json.dumps(summary, indent=1).encode() + b"\n"


def _store(results: Results, folder: Folder, report: bool) -> None:
    from coffea_pu.plots.report import render  # here, because workers import this module and draw nothing

    with atomic(staged := folder.staging / HISTOGRAMS) as scratch:
        write_output(scratch, results.output, results.about)
    publish(
        folder.path,
        {SUMMARY: summary_bytes(results.summary), HISTOGRAMS: staged, **(render(results) if report else {})},
    )
    staged.unlink()


def plot(folder: str | Path) -> Path:
    """Draw the figures and the report again from the results stored in `folder`, and return the report's path."""
    from coffea_pu.plots.report import REPORT, render

    publish(Path(folder), render(Results.load(folder)), replace=False)
    return Path(folder) / REPORT
