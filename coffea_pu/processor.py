"""One chunk of NanoEvents to histograms."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import awkward as ak
import numpy as np
from coffea.processor import ProcessorABC

from coffea_pu import formats
from coffea_pu.errors import InputError, UserError
from coffea_pu.events import Array, Events
from coffea_pu.formats.columns import NanoColumns
from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics.histograms import Book, Truth
from coffea_pu.physics.jets import DEFAULT_RADIUS, check_radius

Method = Callable[[Events], ak.Array]
PerEvent = Callable[[ak.Array], Any]
DEFAULT_DATASET = "events"


@dataclass(frozen=True)
class PileupProcessor(ProcessorABC):
    """A coffea processor that fills jet and MET histograms for each pileup method.

    The output adds up across chunks. It holds `hist.Hist` objects with `dataset` and `method` axes, and:

    - `reference`: the same histograms for the truth, and for the MET that the experiment stored;
    - `cutflow`: by dataset, the number of events before the selection (`all`) and after each cut;
    - `sumw` and `generator_sumw`: by dataset, the sums of the event and generator weights before the selection;
    - `track_labels` and `devices`: the number of events by source of the labels, and by device.
    """

    methods: Mapping[str, Method]
    """By name, any callables from the event record to one weight a particle."""
    selection: PerEvent | Mapping[str, PerEvent] | None = None
    """From NanoEvents to a mask; or several such cuts by name, applied in order."""
    weight: PerEvent | None = None
    """From NanoEvents, before the selection, to the whole event weight. By default, the generator weight."""
    radii: Sequence[float] = (DEFAULT_RADIUS,)
    per_particle: bool = False
    """Also fill the histograms of particles' weights, which the AUC needs."""
    tracker_eta: float | None = None
    max_eta: float | None = None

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
        generator = formats.generator_weights(columns)
        generator = np.ones(len(events)) if generator is None else generator.astype(np.float64)
        weight = generator if self.weight is None else _event_weights(self.weight(events), columns, len(events))
        keep, cutflow = select(events, self.selection)
        columns = columns.masked(keep)
        record = formats.from_columns(columns, tracker_eta=self.tracker_eta, max_eta=self.max_eta)
        return self.fill(record, dataset, weight[keep], source=columns.source) | {
            "cutflow": {dataset: cutflow},
            "sumw": {dataset: float(weight.sum())},
            "generator_sumw": {dataset: float(generator.sum())},
        }

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        """The same output from an event record that is already selected, as in a processor of your own."""
        weight = events.weight if weight is None else np.asarray(weight, np.float64)
        book, reference = (Book(events, weight, dataset, self.radii) for _ in range(2))
        truth = None if events.flat_truth is None else Truth(events, self.radii)
        puppi = events.flat_weights(Puppi()(events)) if self.per_particle else None
        for name, method in self.methods.items():
            weights = apply(name, method, events, source)
            book.method(name, weights, truth)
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
        }

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def apply(name: str, method: Method, events: Events, source: str) -> Array:
    """A method's weights, flat and checked. An error says which method and which file."""
    try:
        return events.flat_weights(method(events))
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except UserError as error:
        raise UserError(f"The method {name!r} on {source}: {error}") from error


def devices(methods: Mapping[str, Method]) -> set[str]:
    """Where these methods' networks run in this process."""
    networks = (getattr(method, "gnn", method) for method in methods.values())
    return {network.device_name() for network in networks if hasattr(network, "device_name")} or {"cpu"}


def select(events: ak.Array, selection: PerEvent | Mapping[str, PerEvent] | None) -> tuple[Array, dict[str, int]]:
    """The mask of the events that pass every cut, and the cutflow. A missing value fails a cut."""
    keep, cutflow = np.ones(len(events), bool), {"all": len(events)}
    cuts = selection if isinstance(selection, Mapping) else {"selected": selection}
    for name, cut in cuts.items():
        if cut is not None:
            mask = _as_array(cut(events))
            passed = np.asarray(ak.fill_none(mask, False)) if mask.ndim == 1 else None
            if passed is None or passed.shape != keep.shape or (len(passed) and passed.dtype != bool):
                raise UserError(f"The cut {name!r} must give one True or False for each event, but gave {_kind(mask)}")
            keep &= passed.astype(bool)
        cutflow[name] = int(keep.sum())
    return keep, cutflow


def _kind(values: ak.Array) -> str:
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
        raise UserError(f"The event weight must be one number for each event, but is {_kind(weights)}")
    flat = np.asarray(ak.fill_none(weights, np.nan), np.float64)
    if not np.isfinite(flat).all():
        raise UserError(f"{columns.where(int(np.isfinite(flat).argmin()))}: the event weight is missing or not finite")
    return flat
