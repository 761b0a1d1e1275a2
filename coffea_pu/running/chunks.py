"""A file cut into chunks, and one chunk as NanoEvents. These functions run on the workers."""

import gc
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoEventsFactory

from coffea_pu import formats
from coffea_pu.errors import InputError
from coffea_pu.formats.branches import TreeColumns
from coffea_pu.formats.files import find_tree, leaves_named, open_file, reading
from coffea_pu.particles import Array
from coffea_pu.running.fileset import Input

CHUNK_PARTICLES = 3_600_000
"""Particles in a chunk by default: a basket of 500 events at pileup 200, which fits a 2 GB slot."""

_EVENT_OVERHEAD = 100  # in particles, so that a chunk of near-empty events stays bounded too
_COLLECT_EVENTS = 100  # smaller chunks are too quick to pay for a full collection
T = TypeVar("T")
Span = tuple[int, int]


@dataclass(frozen=True)
class File:
    """An input that has been opened and found usable."""

    input: Input
    treename: str
    format: str
    uuid: bytes
    stamp: tuple[int, ...]
    """Changes when the file does."""
    edges: tuple[int, ...]
    """The entries at which its chunks start, and the number of entries."""
    skimmed_away: float
    """For a file that a skim left no event in, the sum of the generator weights that it counted."""

    @property
    def entries(self) -> int:
        return self.edges[-1]

    def spans(self, done: Iterable[Span] = ()) -> Iterator[Span]:
        """The chunks, less the ranges of entries that are done."""
        finished = sorted(done)
        for start, stop in pairwise(sorted({*self.edges, *(edge for span in finished for edge in span)})):
            if not any(low <= start < high for low, high in finished):
                yield start, stop


def inspect(item: Input, chunksize: int | None, particles: int = CHUNK_PARTICLES) -> File:
    """Open a file, check that it holds usable particles, and cut it into chunks."""
    with open_file(item.path) as directory:
        treename, tree = find_tree(directory, item.path, item.treename)
        form, sizes, basket_ends = formats.survey(tree, item.path)
        edges = range(0, len(sizes), chunksize) if chunksize else _starts(sizes, basket_ends, particles)
        modified = 0 if "://" in item.path else Path(item.path).stat().st_mtime_ns
        stamp = (directory.file.fEND, len(sizes), modified)
        sumw = None if len(sizes) else formats.generated_sumw(TreeColumns(tree, item.path, 0, 0))
        return File(item, treename, form, directory.file.fUUID, stamp, (*edges, len(sizes)), sumw or 0.0)


def _starts(sizes: Array, basket_ends: Array, particles: int) -> Iterator[int]:
    total = np.concatenate([[0], np.cumsum(sizes + _EVENT_OVERHEAD, dtype=np.int64)])
    start = 0
    while start < len(sizes):
        yield start
        stop = max(int(np.searchsorted(total, total[start] + particles, side="right")) - 1, start + 1)
        aligned = basket_ends[(basket_ends > (start + stop) // 2) & (basket_ends <= stop)]
        start = int(aligned[-1]) if len(aligned) else stop


def process(file: File, span: Span, function: Callable[[ak.Array], T], all_branches: bool = False) -> T:
    """Call `function` on one chunk's NanoEvents, made as coffea's Runner makes them."""
    item, (start, stop) = file.input, span
    # The last chunk's NanoEvents hold their arrays in reference cycles.
    gc.collect(2 if stop - start >= _COLLECT_EVENTS else 1)
    place = {"filename": item.path, "treename": file.treename, "entrystart": start, "entrystop": stop}
    # Describing the 1,500 branches of a NanoAOD takes longer than reading the 20 that are needed.
    form = formats.FORMATS[file.format]
    wanted = leaves_named(form.branches + form.selectable * all_branches)
    with open_file(item.path) as directory:
        with reading(item.path, "the list of branches"), warnings.catch_warnings(action="ignore"):
            events = NanoEventsFactory.from_root(
                directory,
                treepath=file.treename,
                entry_start=start,
                entry_stop=stop,
                mode="virtual",
                schemaclass=form.schema,
                metadata={**item.metadata, "dataset": item.dataset, **place},
                iteritems_options={"filter_branch": wanted},
            ).events()
        result = function(events)
        if (directory.file.fUUID, directory.file.fEND) != (file.uuid, file.stamp[0]):
            raise InputError(f"{item.path}: the file was replaced during the job. Run again.")
    return result
