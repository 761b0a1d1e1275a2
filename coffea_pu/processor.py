"""One chunk of NanoEvents to histograms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from coffea_pu import formats
from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.formats.branches import NanoColumns
from coffea_pu.methods.calling import Method, apply, devices
from coffea_pu.methods.puppi import Puppi
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.particles import Array
from coffea_pu.physics.histograms import Book, Truth
from coffea_pu.physics.jets import DEFAULT_RADIUS, check_radius

PerEvent = Callable[[ak.Array], Any]
DEFAULT_DATASET = "events"


@dataclass(frozen=True)
class PileupProcessor(ProcessorABC):
    """A coffea processor that fills jet and MET histograms for each pileup method.

    The output adds up across chunks. It holds `hist.Hist` objects with `dataset` and `method` axes, and:

    - `reference`: the same histograms for the truth, and for the MET that the experiment stored;
    - `cutflow`: by dataset, the number of events before the selection (`all`) and after each cut;
    - `sumw` and `generator_sumw`: by dataset, the sums of the event and generator weights before the selection. The
      second comes from a NanoAOD's `Runs` tree where there is one, and so includes what a skim removed;
    - `track_labels`, `devices` and `notes`: the number of events by source of the labels, by device, and by remark.

    Args:
        methods: By name, any callables from the event record to one weight a particle. `Puppi` and `StoredPuppi`
            give MET with their tune for MET.
        selection: From NanoEvents to a mask; or several such cuts by name, applied in order.
        weight: From NanoEvents, before the selection, to the whole event weight. By default, the generator weight.
        radii: The anti-kt radii.
        per_particle: Also fill the histograms of particles' weights, which the AUC needs.
        tracker_eta: Where the tracker ends in |η|, in place of what the file shows.
        max_eta: Where the acceptance ends in |η|.
        stored: Add `StoredPuppi()` as the method `stored` wherever the input has such weights.

    Example:
        >>> output = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()}, radii=[0.4]).fill(events)
        >>> list(output["met"].axes["method"])
        ['gnn', 'puppi']
    """

    methods: Mapping[str, Method]
    selection: PerEvent | Mapping[str, PerEvent] | None = None
    weight: PerEvent | None = None
    radii: Sequence[float] = (DEFAULT_RADIUS,)
    per_particle: bool = False
    tracker_eta: float | None = None
    max_eta: float | None = None
    stored: bool = False

    def __post_init__(self) -> None:
        named = isinstance(self.methods, Mapping) and all(isinstance(name, str) for name in self.methods)
        if not (named and self.methods and all(callable(m) and not isinstance(m, type) for m in self.methods.values())):
            raise UserError('Give the methods by name, such as {"gnn": GNN(), "puppi": Puppi()}')
        object.__setattr__(self, "radii", tuple(dict.fromkeys(map(float, np.atleast_1d(self.radii)))))
        for radius in self.radii or [0]:
            check_radius(radius)
        if isinstance(self.selection, Mapping) and "all" in self.selection:
            raise UserError('A cut cannot be named "all": the cutflow uses that name for the events before the cuts')

    def process(self, events: ak.Array) -> dict[str, Any]:
        columns = NanoColumns(events)
        dataset = (events.metadata or {}).get("dataset", DEFAULT_DATASET)
        if not (present := columns.present).all() or events.layout.is_option:
            events = ak.drop_none(events[present], axis=0)
            columns = columns.masked(present)
        generator, before_skim = formats.generator_weights(columns), formats.generated_sumw(columns)
        weight = generator if self.weight is None else _event_weights(self.weight(events), columns, len(events))
        keep, cutflow = select(events, self.selection)
        columns = columns.masked(keep)
        record = formats.from_columns(columns, tracker_eta=self.tracker_eta, max_eta=self.max_eta)
        return self.fill(record, dataset, weight[keep], source=columns.source) | {
            "cutflow": {dataset: cutflow},
            "sumw": {dataset: float(weight.sum())},
            "generator_sumw": {dataset: float(generator.sum()) if before_skim is None else before_skim},
        }

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        """The same output from an event record that is already selected, as in a processor of your own."""
        weight = events.weight if weight is None else np.asarray(weight, np.float64)
        book, reference = (Book(events, weight, dataset, self.radii) for _ in range(2))
        truth = None if events.flat_truth is None else Truth(events, self.radii)
        puppi = events.flat_weights(Puppi()(events)) if self.per_particle else None
        methods = dict(self.methods)
        if self.stored and StoredPuppi().column in events.flat.further:
            methods.setdefault("stored", StoredPuppi())
        for name, method in methods.items():
            weights, met_weights = apply(name, method, events, source)
            book.method(name, weights, met_weights, truth)
            if puppi is not None:
                book.neutrals(name, weights, puppi)
                if truth is not None:
                    book.profile(name, weights, truth)
        for name, met in events.stored_met.items():
            reference.met(name, met, truth)
        if truth is not None:
            reference.met("truth", truth.met, None)
            for radius, jets in truth.jets.items():
                reference.jets("truth", radius, jets, None)
            if self.per_particle:
                reference.profile("all particles", np.ones(len(events.label)), truth)
        return book.hists | {
            "reference": reference.hists,
            "cutflow": {dataset: {"all": len(events)}},
            "sumw": {dataset: float(weight.sum())},
            "generator_sumw": {dataset: float(events.weight.sum())},
            "track_labels": {events.label_source: len(events)},
            "devices": dict.fromkeys(devices(self.methods), len(events)),
            "notes": {f"No truth: {events.why_no_truth}": len(events)} if events.why_no_truth else {},
        }

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def select(events: ak.Array, selection: PerEvent | Mapping[str, PerEvent] | None) -> tuple[Array, dict[str, int]]:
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
