"""The selected events of many files, chunk by chunk and in a fixed order, for work that the driver does itself."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu import formats
from coffea_pu.chunk_processor import PerEvent, select
from coffea_pu.errors import UserError
from coffea_pu.executors import Pool
from coffea_pu.io.branches import NanoColumns
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.golden_json import GoldenJson
from coffea_pu.jobs.ledger import Ledger
from coffea_pu.record.events import Events
from coffea_pu.record.store import Store
from coffea_pu.scoring.validation.pileup_pool import MAX_EVENTS, PileupPool, prepared

_FILES_AT_ONCE = 20
_GOLDEN = "golden JSON"


@dataclass(frozen=True)
class Selection:
    """Which events are read, and how."""

    cuts: Mapping[str, PerEvent] = field(default_factory=dict)
    all_branches: bool = False
    truth: bool = False
    tracker_eta: float | None = None
    max_eta: float | None = None

    @classmethod
    def of(
        cls,
        selection: PerEvent | Mapping[str, PerEvent] | None,
        golden_json: str | Path | None,
        keep_simulation: bool = False,
        **rest: Any,
    ) -> Selection:
        cuts: dict[str, PerEvent] = (
            {} if golden_json is None else {_GOLDEN: GoldenJson.load(golden_json, keep_simulation)}
        )
        if selection is not None:
            cuts |= selection if isinstance(selection, Mapping) else {"selection": selection}
        return cls(cuts, selection is not None, **rest)

    def for_pileup(self) -> Selection:
        """Pileup-only events pass no trigger of an analysis."""
        return replace(
            self, cuts={n: cut for n, cut in self.cuts.items() if n == _GOLDEN}, all_branches=False, truth=False
        )

    def apply[T](
        self, function: Callable[[Events, str], T], most: int | None, nano: ak.Array
    ) -> tuple[T, dict[str, int]]:
        """`function` of a chunk's selected events and their file; and the cutflow up to the last of `most` events."""
        keep, cutflow = select(nano, self.cuts)
        if most is not None and keep.sum() > most:
            last = np.flatnonzero(keep)[most]
            keep[last:], cutflow = False, select(nano[:last], self.cuts)[1]
        columns = NanoColumns(nano).masked(keep)
        events = formats.from_columns(columns, truth=self.truth, tracker_eta=self.tracker_eta, max_eta=self.max_eta)
        return function(events, columns.source), cutflow


@dataclass(frozen=True)
class Stream:
    """The same files give the same chunks in the same order, however many workers read them."""

    pool: Pool
    selection: Selection
    progress: bool

    def map[T](
        self, function: Callable[[Events, str], T], inputs: Sequence[Input] | Events, max_events: int | None = None
    ) -> Iterator[tuple[T, dict[str, int]]]:
        """`function` of each chunk, and its cutflow. With `max_events`, chunks are drawn from across the files."""
        if max_events is not None and max_events < 1:
            raise UserError(f"max_events must be at least 1, got {max_events}")
        if isinstance(inputs, Events):
            if self.selection.cuts or (self.selection.tracker_eta, self.selection.max_eta) != (None, None):
                raise UserError("A selection, a golden JSON or an acceptance needs files, and not an event record.")
            events = inputs if max_events is None else inputs[:max_events]
            yield function(events, "the events"), {"all": len(events)}
            return
        left = max_events
        for tasks in self._rounds(inputs, max_events):
            for task, (result, cutflow) in self._in_order(function, tasks, None):
                if left is not None and [*cutflow.values()][-1] > left:
                    ((_, (result, cutflow)),) = self._in_order(function, [task], left)
                yield result, cutflow
                if left is not None and (left := left - [*cutflow.values()][-1]) == 0:
                    return

    def _rounds(self, inputs: Sequence[Input], max_events: int | None) -> Iterator[list[tuple[File, Span]]]:
        """With a limit, a few files are opened at a time and take turns, so that the rest are never touched."""
        ledger = Ledger(self.pool, progress=self.progress)
        if max_events is None:
            yield [(file, span) for file in ledger.open(inputs, None) for span in file.spans()]
            return
        order = np.random.default_rng(0).permutation(len(inputs))
        for part in np.array_split(order, math.ceil(len(order) / _FILES_AT_ONCE)):
            files, share = ledger.open([inputs[index] for index in part], None), math.ceil(max_events / len(part))
            turns = [(turn, file, span) for file in files for turn, span in enumerate(_growing(file, share))]
            yield [(file, span) for _, file, span in sorted(turns, key=lambda item: item[0])]

    def _in_order[T](
        self, function: Callable[[Events, str], T], tasks: list[tuple[File, Span]], most: int | None
    ) -> Iterator[tuple[tuple[File, Span], tuple[T, dict[str, int]]]]:
        ledger = Ledger(self.pool, progress=self.progress and most is None)
        results = ledger.process(tasks, partial(self.selection.apply, function, most), self.selection.all_branches)
        early: dict[tuple[Input, Span], Any] = {}
        for file, span in tasks:
            while (file.input, span) not in early:
                done, its_span, early_result = next(results)
                early[done.input, its_span] = early_result
            yield (file, span), early.pop((file.input, span))
        next(results, None)  # which closes the progress bar


def _growing(file: File, size: int) -> Iterator[Span]:
    """Its chunks in pieces that double from this size, since a selection may pass few events."""
    for start, stop in file.spans():
        while start < stop:
            yield start, min(start + size, stop)
            start, size = start + size, min(2 * size, file.entries)


def read_pool(stream: Stream, inputs: Sequence[Input] | Events, store: Store) -> PileupPool:
    chunks = replace(stream, selection=stream.selection.for_pileup()).map(prepared, inputs, MAX_EVENTS)
    return PileupPool.of((chunk for chunk, _ in chunks), store)
