"""Files to stored results: `run`, and `plot` to draw them again."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from coffea_pu.calibration.stored import Calibrations, load_all
from coffea_pu.chunk_processor import Cuts, PerEvent
from coffea_pu.jobs.fileset import Files, resolve
from coffea_pu.jobs.folder import SUMMARY, Folder, alone_in, fully_described, publish, summary_bytes, versions
from coffea_pu.jobs.loop import Execution
from coffea_pu.jobs.selection import all_cuts
from coffea_pu.jobs.sinks.sums import add_up, counted
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import named_methods
from coffea_pu.processor import PileupProcessor
from coffea_pu.scoring.archive import HISTOGRAMS, write_output
from coffea_pu.scoring.results import Results
from coffea_pu.storage import atomic


def run(
    files: Files,
    output: str | Path,
    methods: Mapping[str, Method] | None = None,
    *,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
    weight: PerEvent | None = None,
    radii: Sequence[float] = (),
    per_particle: bool = False,
    substructure: bool = False,
    calibration: Calibrations = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    stored: bool | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    max_chunks: int | None = None,
    skip_bad_files: bool = False,
    report: bool = True,
    progress: bool = True,
) -> Results:
    """Run `PileupProcessor` over files, and store the results in a folder.

    A rerun does only what is missing, unless a method, cut or weight is a function of your own.

    Args:
        files: Paths, globs, addresses, `.txt` lists, or a coffea fileset.
        output: The folder.
        methods: By name; by default the network, PUPPI and CHS.
        selection, weight, radii, per_particle, substructure, calibration, tracker_eta, max_eta: As for
            `PileupProcessor`. `selection` and `weight` see the NanoEvents of `BaseSchema`, or of `MiniAODSchema`.
        golden_json: Of data, keep only these runs and luminosity blocks. Simulation is kept.
        stored: Also show the experiment's own PUPPI where the input has it. By default, unless `methods` are given.
        executor: `"in-process"`, `"processes"`, `"dask"`, `"slurm"`, `"htcondor"`, a scheduler's address or a `Client`.
        workers: Local workers, or batch jobs.
        chunksize: Events in a chunk; by default as many as fit a slot of 2 GB.
        max_chunks: For a trial: only the first chunks of each dataset.
        skip_bad_files: List unreadable input in the summary instead of stopping.
        report: Draw the figures and the report.
        progress: Show a progress bar.

    Example:
        >>> pu.run("znunu.root", "results", report=False, progress=False).methods
        ['gnn', 'puppi', 'chs']
    """
    stored = methods is None if stored is None else stored
    methods = named_methods(["gnn", "puppi", "chs"]) if methods is None else methods
    cuts = all_cuts(selection, golden_json)
    processor = PileupProcessor(
        methods, cuts, weight, radii, per_particle, tracker_eta, max_eta, stored, substructure, calibration
    )
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress, max_chunks)
    inputs = resolve(files)
    settings = describe(processor)
    resumable = all(map(fully_described, (methods, selection, weight)))
    folder = Folder.of(output, "results", settings | {"methods": dict(methods)}, resumable)

    with alone_in(output, "results"):
        with execution.started() as loop:
            total, account = add_up(loop, inputs, processor, folder)
        results = Results(total, counted(total) | account | {"settings": settings, "versions": versions()})
        store(results, folder, report)
        if max_chunks is None:  # a trial with other settings must not cost a production its finished work
            folder.tidy()
    return results


def describe(processor: PileupProcessor) -> dict[str, Any]:
    """A processor's settings, as they go into the summary."""
    settings = {each.name: getattr(processor, each.name) for each in fields(processor)}
    settings |= {name: repr(settings[name]) for name in ("selection", "weight") if settings[name] is not None}
    return settings | {
        "methods": {name: repr(method) for name, method in processor.methods.items()},
        "calibration": list(map(repr, load_all(processor.calibration))),
    }


def store(results: Results, folder: Folder, report: bool, drawn: Sequence[str] = ()) -> None:
    """Publish the results and, with `report`, the figures of the datasets `drawn`: by default as `plot` chooses."""
    from coffea_pu.plots.report import render  # here, because workers import this module and draw nothing

    with atomic(staged := folder.staging / HISTOGRAMS) as scratch:
        write_output(scratch, results.output, results.about)
    publish(
        folder.path,
        {SUMMARY: summary_bytes(results.summary), HISTOGRAMS: staged, **(render(results, drawn) if report else {})},
    )
    staged.unlink()


def plot(folder: str | Path, datasets: Sequence[str] = ()) -> Path:
    """Draw the figures and the report again from stored results, and return the report's path.

    Args:
        folder: One that `run` wrote.
        datasets: Those to draw. By default each, or of more than four their sum.

    Example:
        >>> results = pu.run("znunu.root", "drawn", report=False, progress=False)
        >>> pu.plot("drawn").name
        'report.html'
    """
    from coffea_pu.plots.report import REPORT, render

    publish(Path(folder), render(Results.load(folder), datasets), replace=False)
    return Path(folder) / REPORT
