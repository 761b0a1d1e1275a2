"""What every processor does with a chunk of NanoEvents: select, weigh, and make the event record."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC, accumulate

from coffea_pu import formats, private
from coffea_pu.errors import UserError, within_memory
from coffea_pu.io import lazy
from coffea_pu.io.branches import NanoColumns
from coffea_pu.io.pieces import pieces
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

PerEvent = Callable[[ak.Array], Any]
Cuts = PerEvent | Mapping[str, PerEvent] | None
"""One cut, or several by name."""
DEFAULT_DATASET = "events"
_WEIGHT, _SUMMANDS = "event weight", 8


class ChunkProcessor(ProcessorABC):
    """A subclass has these settings, and says in `fill` what it makes of the selected events."""

    selection: Cuts
    weight: PerEvent | None
    tracker_eta: float | None
    max_eta: float | None

    @property
    def reads_truth(self) -> bool:
        """If not, no generator particle and no generator weight is opened."""
        return True

    @abstractmethod
    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        """An output that adds up across chunks."""

    def process(self, events: ak.Array) -> dict[str, Any]:
        """The output of a chunk of any size, in bounded memory. Of dask-awkward events, a `dask.delayed` of it."""
        if lazy.is_lazy(events):
            return self._delayed(events)
        return self._in_pieces(events, self.selection, self.weight)

    def _delayed(self, nano: Any) -> Any:
        """The cuts and the weight are made where dask can see which branches they read, and travel as fields."""
        import dask

        cuts = self.selection if isinstance(self.selection, Mapping) else {"selected": self.selection}
        further = {f"cut {name}": cut for name, cut in cuts.items() if cut is not None}
        selection = {name: itemgetter(f"cut {name}") if f"cut {name}" in further else None for name in cuts}
        if self.weight is not None:
            further[_WEIGHT] = partial(_per_event, self.weight)
        parts = formats.lazy_branches(nano, further, stored=True).to_delayed()
        metadata = private.dask_metadata(nano)
        each = dask.delayed(partial(self._partition, selection, self.weight and itemgetter(_WEIGHT), metadata))
        outputs = list(map(each, parts, lazy.places(nano), strict=True))
        while len(outputs) > 1:
            outputs = [dask.delayed(accumulate)(outputs[n : n + _SUMMANDS]) for n in range(0, len(outputs), _SUMMANDS)]
        return outputs[0]

    def _partition(self, selection: Any, weight: Any, metadata: Any, part: ak.Array, place: Any) -> dict[str, Any]:
        with lazy.in_place(part, metadata, place) as events:
            return self._in_pieces(events, selection, weight)

    def _in_pieces(self, events: ak.Array, selection: Any, weigh: PerEvent | None) -> dict[str, Any]:
        return accumulate(map(partial(self._piece, selection, weigh), pieces(events, formats.measure)))

    def _piece(self, selection: Any, weigh: PerEvent | None, events: ak.Array) -> dict[str, Any]:
        columns = NanoColumns(events)
        dataset = (events.layout.purelist_parameter("metadata") or {}).get("dataset", DEFAULT_DATASET)
        if not (present := columns.present).all() or events.layout.is_option:
            events = ak.drop_none(events[present], axis=0)
            columns = columns.masked(present)
        generator = formats.generator_weights(columns) if self.reads_truth else np.ones(len(events))
        before_skim = formats.generated_sumw(columns) if self.reads_truth else None
        weight = generator if weigh is None else _event_weights(weigh(events), columns, len(events))
        keep, cutflow = select(events, selection)
        columns = columns.masked(keep)
        with within_memory(columns.span):
            record = self.read(columns)
        with within_memory(lambda: f"{columns.span()}, {_largest(record)}"):
            filled = self.fill(record, dataset, weight[keep], source=columns.source)
        return filled | {
            "cutflow": {dataset: cutflow},
            "bad_candidates": {dataset: int(np.count_nonzero(record.n_bad))},
            "sumw": {dataset: float(weight.sum())},
            "generator_sumw": {dataset: float(generator.sum()) if before_skim is None else before_skim},
        }

    def read(self, columns: NanoColumns) -> Events:
        return formats.from_columns(columns, truth=self.reads_truth, tracker_eta=self.tracker_eta, max_eta=self.max_eta)

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


@dataclass(frozen=True)
class FunctionProcessor(ChunkProcessor):
    """A processor whose `fill` is a function of the events, their dataset, their weights and their file."""

    function: Callable[[Events, str, Array, str], dict[str, Any]]
    selection: Cuts = None
    weight: PerEvent | None = None
    tracker_eta: float | None = None
    max_eta: float | None = None
    truth: bool = True

    @property
    def reads_truth(self) -> bool:
        return self.truth

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "the events"
    ) -> dict[str, Any]:
        return self.function(events, dataset, events.weight if weight is None else weight, source) | {
            "cutflow": {dataset: {"all": len(events)}},
            "bad_candidates": {dataset: int(np.count_nonzero(events.n_bad))},
        }


def _per_event(weigh: PerEvent, nano: ak.Array) -> Any:
    values = weigh(nano)
    return ak.full_like(ak.local_index(nano, axis=0), values, dtype=float) if np.isscalar(values) else values


def _largest(events: Events) -> str:
    counts = events.flat.counts
    return f"with up to {counts.max()} particles ({events.where(int(counts.argmax()))})" if len(counts) else "no event"


def select(events: ak.Array, selection: Cuts) -> tuple[Array, dict[str, int]]:
    """The mask of the events that pass every cut, and the cutflow. A missing value fails a cut."""
    keep, cutflow = np.ones(len(events), bool), {"all": len(events)}
    cuts = selection if isinstance(selection, Mapping) else {"selected": selection}
    for name, cut in cuts.items():
        if cut is not None:
            mask = _as_array(cut(events))
            passed = np.asarray(ak.fill_none(mask, False)) if mask.ndim == 1 else None
            if passed is None or passed.shape != keep.shape or (len(passed) and passed.dtype != bool):
                raise UserError(
                    f"The cut {name!r} must give one True or False for each event, but gave {_type_of(mask)}"
                )
            keep &= passed.astype(bool)
        cutflow[name] = int(keep.sum())
    return keep, cutflow


def _type_of(values: ak.Array) -> str:
    """The array's type without its parameters, which hold a branch's whole documentation."""
    return str(ak.without_parameters(values).type)


def _as_array(values: Any) -> ak.Array:
    if not hasattr(values, "__len__"):
        raise UserError(
            f"A cut or a weight must give one value for each event, but gave {values!r}. Is axis=1 missing?"
        )
    return ak.Array(values)


def _event_weights(values: Any, columns: NanoColumns, count: int) -> Array:
    weights = _as_array(np.full(count, values) if np.isscalar(values) else values)
    if weights.ndim != 1 or len(weights) != count:
        raise UserError(f"The event weight must be one number for each event, but is {_type_of(weights)}")
    flat = np.asarray(ak.fill_none(weights, np.nan), np.float64)
    if not np.isfinite(flat).all():
        raise UserError(f"{columns.where(int(np.isfinite(flat).argmin()))}: the event weight is missing or not finite")
    return flat
