"""Drawing a number of selected events from across many files, without opening the others."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np

from coffea_pu.chunk_processor import ChunkProcessor, Cuts, select
from coffea_pu.errors import InputError
from coffea_pu.executors import Pool
from coffea_pu.jobs import chunks
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.ledger import in_order
from coffea_pu.jobs.selection import needs_all_branches
from coffea_pu.record.particles import Array

_FILES_AT_ONCE = 20


def draw(
    pool: Pool,
    open_files: Callable[[Sequence[Input]], list[File]],
    inputs: Sequence[Input],
    processor: ChunkProcessor,
    most: int,
) -> list[File]:
    """The files that were opened, each with the entries `drawn` from it. Together they hold `most` selected events.

    A few files, picked at random, take turns; further ones are opened only if those run out. Only the branches of
    the cuts are read for this, and the choice does not depend on the workers.
    """
    drawn: list[File] = []
    left = most
    order = np.random.default_rng(0).permutation(len(inputs))
    for part in np.array_split(order, math.ceil(len(order) / _FILES_AT_ONCE)):
        files = open_files([inputs[index] for index in part])
        share = math.ceil(most / len(part))
        turns = [(turn, file, span) for file in files for turn, span in enumerate(_growing(file, share))]
        tasks = [(file, span) for _, file, span in sorted(turns, key=lambda item: item[0])]
        stops = {file.input: 0 for file in files}
        for file, (start, stop), selected in _selected(pool, tasks, processor):
            stops[file.input] = stop if len(selected) <= left else start + int(selected[left])
            left -= min(len(selected), left)
            if not left:
                break
        drawn += [replace(file, drawn=stops[file.input]) for file in files]
        if not left:
            break
    return drawn


def _growing(file: File, size: int) -> Iterator[Span]:
    """Its chunks in pieces that double from this size, since a selection may pass few events."""
    for start, stop in file.spans():
        while start < stop:
            yield start, min(start + size, stop)
            start += size
            size = min(2 * size, file.entries)


def _selected(
    pool: Pool, tasks: list[tuple[File, Span]], processor: ChunkProcessor
) -> Iterator[tuple[File, Span, Array]]:
    """The places of each span's selected events. One that cannot be read has none, and the job itself reports it."""
    if processor.selection is None:
        yield from ((file, span, np.arange(span[1] - span[0])) for file, span in tasks)
        return
    passing = partial(_passing, processor.selection)
    task = partial(chunks.process, function=passing, all_branches=needs_all_branches(processor))
    for (file, span), result in in_order(tasks, pool.map(task, tasks, name=File.name)):
        yield file, span, np.empty(0) if isinstance(result, InputError) else result


def _passing(cuts: Cuts, nano: ak.Array) -> Array:
    return np.flatnonzero(select(nano, cuts)[0])
