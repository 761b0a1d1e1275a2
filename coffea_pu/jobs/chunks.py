"""A file cut into chunks, and one chunk as NanoEvents. These functions run on the workers."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import awkward as ak
from coffea.nanoevents import NanoEventsFactory

from coffea_pu import formats, private
from coffea_pu.errors import InputError, within_memory
from coffea_pu.io.branches import TreeColumns
from coffea_pu.io.files import find_tree, leaves_named, reading
from coffea_pu.io.garbage import collected
from coffea_pu.io.handles import opened
from coffea_pu.io.pieces import edges
from coffea_pu.jobs.fileset import Input

CHUNK_PARTICLES = 3_600_000
"""Particles in a chunk by default: a basket of 500 events at pileup 200, which fits a 2 GB slot."""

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
    drawn: int | None = None
    """Where a job takes only some events: how many of the first entries."""

    @property
    def entries(self) -> int:
        return self.edges[-1]

    def name(self, span: Span) -> str:
        return f"{self.input.path}, entries {span[0]} to {span[1] - 1}"

    def events_in(self, span: Span) -> int:
        return span[1] - span[0]

    def spans(self, done: Iterable[Span] = ()) -> Iterator[Span]:
        """The chunks, less the ranges of entries that are done."""
        finished = sorted(done)
        end = self.entries if self.drawn is None else self.drawn
        for start, stop in pairwise(sorted({end, *self.edges, *(edge for span in finished for edge in span)})):
            if stop <= end and not any(low <= start < high for low, high in finished):
                yield start, stop


def stamp(item: Input, directory: Any, entries: int) -> tuple[int, ...]:
    return directory.file.fEND, entries, 0 if "://" in item.path else Path(item.path).stat().st_mtime_ns


def inspect(item: Input, chunksize: int | None, particles: int = CHUNK_PARTICLES) -> File:
    """Open a file, check that it holds usable particles, and cut it into chunks."""
    with opened(item.address) as directory:
        treename, tree = find_tree(directory, item.path, item.treename)
        form, sizes, basket_ends = formats.survey(tree, item.path)
        starts = range(0, len(sizes), chunksize) if chunksize else edges(sizes, basket_ends, particles)[:-1]
        version = stamp(item, directory, len(sizes))
        sumw = None if len(sizes) else formats.generated_sumw(TreeColumns(tree, item.path, 0, 0))
        return File(item, treename, form, directory.file.fUUID, version, (*starts, len(sizes)), sumw or 0.0)


def process[T](file: File, span: Span, function: Callable[[ak.Array], T], all_branches: bool = False) -> T:
    """Call `function` on one chunk's NanoEvents, made as coffea's Runner makes them."""
    item, (start, stop) = file.input, span
    place = {"filename": item.path, "treename": file.treename, "entrystart": start, "entrystop": stop}
    # Describing the 1,500 branches of a NanoAOD takes longer than reading the 20 that are needed.
    form = formats.FORMATS[file.format]
    wanted = leaves_named(form.branches + form.selectable * all_branches)
    with opened(item.address) as directory, within_memory(lambda: file.name(span)):
        if (directory.file.fUUID, directory.file.fEND) != (file.uuid, file.stamp[0]):
            raise InputError(f"{item.path}: the file was replaced during the job. Run again.")
        # coffea would ask every branch for its type, which is slow, and which no schema here uses.
        private.hide_typenames(find_tree(directory, item.path, file.treename)[1])
        with collected():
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
            del events
    return result
