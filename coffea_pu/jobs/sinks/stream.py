"""The sink that hands each chunk's selected events to the driver, in an order that does not depend on the workers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from coffea_pu.chunk_processor import Cuts, FunctionProcessor
from coffea_pu.errors import UserError
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Files, Input, resolve
from coffea_pu.jobs.loop import Loop, Sink, require_positive
from coffea_pu.jobs.selection import all_cuts
from coffea_pu.jobs.sinks.sums import counted
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store
from coffea_pu.scoring.validation.pileup_pool import MAX_EVENTS, PileupPool, prepared

Source = Sequence[Input] | Events


def source_of(files: Files | Events) -> Source:
    return files if isinstance(files, Events) else resolve(files)


def fill_record(events: Events, processor: FunctionProcessor, max_events: int | None) -> dict[str, Any]:
    """The output of an event record, which needs no loop."""
    require_positive(max_events=max_events)
    if any(each is not None for each in (processor.selection, processor.tracker_eta, processor.max_eta)):
        raise UserError("A selection, a golden JSON or an acceptance needs files, and not an event record.")
    return processor.fill(events if max_events is None else events[:max_events])


@dataclass
class _Handed:
    take: Callable[[dict[str, Any]], None]
    spans: list[Span] = field(default_factory=list)

    def add(self, span: Span, output: dict[str, Any]) -> None:
        self.take(output)
        self.spans.append(span)

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class _Handing(Sink[_Handed]):
    ordered = True
    take: Callable[[dict[str, Any]], None]

    def work(self, file: File) -> _Handed:
        return _Handed(self.take)


def _as_part(function: Callable[[Events, str], Any], events: Events, dataset: str, weight: Array, source: str) -> Any:
    return {"parts": [function(events, source)]}  # a list, so that the pieces of a large chunk add up


@dataclass(frozen=True)
class Stream:
    loop: Loop
    selection: Cuts = None
    golden_json: str | Path | None = None
    tracker_eta: float | None = None
    max_eta: float | None = None
    truth: bool = False

    def processor(self, function: Callable[[Events, str, Array, str], dict[str, Any]]) -> FunctionProcessor:
        cuts = all_cuts(self.selection, self.golden_json)
        return FunctionProcessor(function, cuts, None, self.tracker_eta, self.max_eta, self.truth)

    def read[T](
        self, source: Source, prepare: Callable[[Events, str], T], take: Callable[[T], None], max_events: int | None
    ) -> tuple[dict[str, int], dict[str, Any]]:
        """`prepare` each chunk's events on a worker, and `take` the result here. Gives the cutflow and the account."""
        cutflow: Counter[str] = Counter()
        bad: Counter[str] = Counter()

        def take_output(output: dict[str, Any]) -> None:
            for part in output["parts"]:
                take(part)
            for counts in output["cutflow"].values():
                cutflow.update(counts)
            bad.update(output["bad_candidates"])

        processor = self.processor(partial(_as_part, prepare))
        account: dict[str, Any] = {"skipped": []}
        if isinstance(source, Events):
            take_output(fill_record(source, processor, max_events))
        else:
            account = self.loop.run(source, processor, _Handing(take_output), max_events).account
        return dict(cutflow), account | counted({"cutflow": {"": cutflow or {"all": 0}}, "bad_candidates": bad})

    def pool(self, source: Source, store: Store) -> tuple[PileupPool, dict[str, Any]]:
        """Pileup-only events, and their account. They pass no trigger of an analysis, so no selection applies."""
        hardness: list[Array] = []

        def take(part: tuple[Events, Array]) -> None:
            store.add(part[0])
            hardness.append(part[1])

        _, account = replace(self, selection=None, truth=False).read(source, prepared, take, MAX_EVENTS)
        return PileupPool.of(store, hardness), account
