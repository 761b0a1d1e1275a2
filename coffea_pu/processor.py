"""One chunk of NanoEvents to histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pu.chunk_processor import DEFAULT_DATASET, ChunkProcessor, PerEvent
from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.methods.calling import Method, apply, devices
from coffea_pu.methods.puppi import Puppi
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.particles import Array
from coffea_pu.physics.histograms import Book, Truth
from coffea_pu.physics.jets import DEFAULT_RADIUS, check_radius


@dataclass(frozen=True)
class PileupProcessor(ChunkProcessor):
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
