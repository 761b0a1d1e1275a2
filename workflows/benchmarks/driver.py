"""What the driver of `coffea-pu run` pays for each file and each chunk, and what a chunk sends to it."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import coffea_pu as pu
from coffea_pu import executors
from coffea_pu.formats.sample import write_sample
from coffea_pu.jobs import chunks
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.sinks.checkpoint import Checkpoint, Forms
from coffea_pu.jobs.sinks.packing import Packed, Sum, pack
from coffea_pu.simulation.bundled import bundled
from coffea_pu.simulation.overlay import baskets, overlay
from workflows.markdown import table

_DATASETS, _EVENTS, _KINDS = 100, 8, 20
_MEASURED = """
import atexit
from resource import RUSAGE_SELF, getrusage
from coffea_pu.cli import main
atexit.register(lambda: print(sum(getrusage(RUSAGE_SELF)[:2]), getrusage(RUSAGE_SELF).ru_maxrss * 1024e-9))
main()
"""


class Usage(NamedTuple):
    """Of the driver alone, with its start-up, dask's scheduler, the summary and the report."""

    seconds: float
    gb: float


def _fileset(folder: Path, files: int) -> Path:
    hard, pool = bundled("znunu"), bundled("pileup")
    names = [folder / f"{number}.root" for number in range(files)]
    for number, name in enumerate(names):
        if number >= _KINDS:
            shutil.copyfile(names[number % _KINDS], name)
        elif not name.exists():
            write_sample(name, overlay(baskets(hard[number * _EVENTS :][:_EVENTS]), pool, 5, number))
    datasets = {
        f"dataset {n}": list(map(str, part)) for n, part in enumerate(np.array_split(np.array(names), _DATASETS))
    }
    (path := folder / "fileset.json").write_text(json.dumps(datasets))
    return path


def _run(*arguments: object) -> Usage:
    command = [sys.executable, "-c", _MEASURED, "run", "-q", *map(str, arguments)]
    return Usage(*map(float, subprocess.check_output(command, text=True).split()[-2:]))


def per_file(counts: tuple[int, ...], executor: str, workers: int) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as folder:
        for files in counts:
            job = [_fileset(Path(folder), files), "-o", f"{folder}/out{files}", "--executor", executor, "-j", workers]
            first, again = _run(*job), _run(*job)
            figures = (first.seconds, 1e3 * first.seconds / files, first.gb, again.seconds)
            yield [f"{files:,}", *(f"{figure:.2f}" for figure in figures)]


def _replay(path: Path, job: pu.PileupProcessor, file: chunks.File, span: chunks.Span) -> Packed:
    """A worker that takes no time. The processor travels to it all the same."""
    return Packed(path.read_bytes(), path.name, b"")


def _per_chunk(packed: Packed, job: pu.PileupProcessor, executor: str, workers: int) -> float:
    """The driver's ms to send for this chunk, receive it, store it and add it up, in 100 files of 20 such."""
    files = [chunks.File(Input("", str(n)), "Events", "", b"", (), tuple(range(21)), 0) for n in range(100)]
    tasks = [(file, span) for file in files for span in file.spans()]
    with tempfile.TemporaryDirectory() as name, executors.start(executor, workers) as pool:
        (forms := Forms(Path(name) / "forms")).keep(packed)
        (path := Path(name) / packed.digest).write_bytes(packed.data)
        task = partial(_replay, path, job)
        list(pool.map(task, tasks[:workers]))
        start, total = time.process_time(), Sum()
        kept = {file: Checkpoint(Path(name) / file.input.path, file, forms) for file in files}
        for (file, span), result in pool.map(task, tasks, small_results=True):
            kept[file].add(span, result)
        for checkpoint in kept.values():
            checkpoint.close()
            checkpoint.add_to(total)
        return 1e3 * (time.process_time() - start) / len(tasks)


def per_chunk(paths: tuple[Path, ...], executor: str, workers: int) -> Iterator[list[str]]:
    """Of each file's first chunk, at the default size and with the default methods."""
    job = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi(), "chs": pu.CHS()}, stored=True)
    for path in paths:
        file = chunks.inspect(Input("dataset", str(path)), None)
        packed = pack(chunks.process(file, (0, file.edges[1]), job.process))
        cost = _per_chunk(packed, job, executor, workers)
        yield [path.name, f"{file.edges[1]:,}", f"{len(packed.data) / 1e3:.1f}", f"{cost:.2f}"]


@click.command(help=__doc__)
@click.argument("samples", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--files", "counts", type=int, multiple=True, default=[500, 5000], help="Repeat for several; 0 for none.")
@click.option("--executor", default="dask")
@click.option("-j", "--workers", default=2)
def main(samples: tuple[Path, ...], counts: tuple[int, ...], executor: str, workers: int) -> None:
    if samples:
        click.echo(table(["One chunk of", "Events", "kB", "Driver, ms"], per_chunk(samples, executor, workers)))
    if any(counts):
        header = ["Files", "CPU, s", "ms a file", "GB", "A rerun's CPU, s"]
        click.echo(table(header, per_file(counts, executor, workers)))


if __name__ == "__main__":
    main()
