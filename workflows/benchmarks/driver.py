"""What the driver of `coffea-pu run` pays for each file and each chunk, and what a chunk sends to it."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

import coffea_pu as pu
from coffea_pu.formats.sample import write_sample
from coffea_pu.running import chunks
from coffea_pu.running.fileset import Input
from coffea_pu.running.packing import pack
from coffea_pu.simulation.demo import bundled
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


def scaling(counts: tuple[int, ...], executor: str, workers: int) -> str:
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for files, each in [*((count, 1) for count in counts), (counts[0], 4)]:
            job = [_fileset(Path(folder), files), "-o", f"{folder}/out{files}x{each}", "--chunksize", _EVENTS // each]
            first, again = (_run(*job, "--executor", executor, "-j", workers) for _ in range(2))
            figures = (first.seconds, 1e3 * first.seconds / files, first.gb, again.seconds)
            rows.append([f"{files:,}", f"{files * each:,}", *(f"{figure:.2f}" for figure in figures)])
            click.echo(rows[-1], err=True)
    return table([f"Files, `{executor}`", "Chunks", "CPU, s", "ms a file", "GB", "Rerun's CPU, s"], rows)


def sent(paths: tuple[Path, ...]) -> Iterator[list[str]]:
    """Of each file's first chunk, at the default size and with the default methods."""
    job = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi(), "chs": pu.CHS()}, stored=True)
    for path in paths:
        file = chunks.inspect(Input("dataset", str(path)), None)
        packed = pack(chunks.process(file, (0, file.edges[1]), job.process))
        yield [path.name, f"{file.edges[1]:,}", f"{len(packed.data) / 1e3:.1f}", f"{len(packed.form) / 1e3:.1f}"]


@click.command(help=__doc__)
@click.argument("samples", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--files", "counts", type=int, multiple=True, default=[500, 5000], help="Repeat for several; 0 for none.")
@click.option("--executor", default="dask")
@click.option("-j", "--workers", default=2)
def main(samples: tuple[Path, ...], counts: tuple[int, ...], executor: str, workers: int) -> None:
    if samples:
        click.echo(table(["One chunk of", "Events", "kB", "Axes, kB, sent once"], sent(samples)))
    if any(counts):
        click.echo(scaling(counts, executor, workers))


if __name__ == "__main__":
    main()
