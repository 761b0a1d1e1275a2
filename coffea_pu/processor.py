"""One chunk of NanoEvents to histograms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration, Calibrations, assign, load_all, radii_of
from coffea_pu.chunk_processor import DEFAULT_DATASET, ChunkProcessor, Cuts, PerEvent
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, check_named, devices
from coffea_pu.methods.puppi import Puppi
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.physics import area
from coffea_pu.physics.jets import Jets, check_radius
from coffea_pu.pickling import quote_annotations
from coffea_pu.record.events import STORED_RADIUS, Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring.histograms import Book, Truth
from coffea_pu.scoring.run_tables import RAW_MET

CALIBRATED, SUBTRACTED, UNCORRECTED = "calibrated", "ρA subtracted", "uncorrected"
_CALIBRATED_PT = 5.0


@dataclass(frozen=True)
class PileupProcessor(ChunkProcessor):
    """A coffea processor that fills jet and MET histograms for each pileup method.

    The output adds up across chunks. It holds `hist.Hist` objects with `dataset` and `method` axes, and:

    - `reference`: the same histograms for the truth, for the MET and jets that the experiment stored, and for the
      raw MET of each calibrated method;
    - `cutflow`: by dataset, the number of events before the selection (`all`) and after each cut;
    - `sumw` and `generator_sumw`: by dataset, the sums of the event and generator weights before the selection. The
      second comes from a NanoAOD's `Runs` tree where there is one, and so includes what a skim removed;
    - `bad_candidates`: by dataset, the selected events with a candidate that was no number;
    - `corrections`: by method, the number of events by what was done to its jets;
    - `samples`: by dataset, the selected `events`, how many are `simulated` or `data`, and the sum of their `vertices`;
    - `track_labels`, `devices` and `notes`: the number of events by source of the labels, by device, and by remark.

    Args:
        methods: By name, any callables from the event record to one weight a particle. Their jets and MET are
            those that `jets` and `met` give of them, less the jets that hold an isolated lepton.
        selection: From NanoEvents to a mask; or several such cuts by name, applied in order.
        weight: From NanoEvents, before the selection, to the whole event weight. By default, the generator weight.
        radii: The anti-kt radii; by default those of the calibrations, or else 0.7.
        per_particle: Also fill the histograms of particles' weights, which the AUC needs.
        tracker_eta: Where the tracker ends in |η|, in place of what the file shows.
        max_eta: Where the acceptance ends in |η|.
        stored: Add `StoredPuppi()` as the method `stored` wherever the input has such weights.
        substructure: Also fill the leading jet's soft-drop mass, τ21 and τ32.
        calibration: One or more files from `calibrate`. Each corrects the jets of the method and radius that it was
            derived for; that of the first radius also corrects the MET.

    Example:
        >>> output = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()}, radii=[0.4]).fill(events)
        >>> list(output["met"].axes["method"])
        ['gnn', 'puppi']
    """

    methods: Mapping[str, Method]
    selection: Cuts = None
    weight: PerEvent | None = None
    radii: Sequence[float] = ()
    per_particle: bool = False
    tracker_eta: float | None = None
    max_eta: float | None = None
    stored: bool = False
    substructure: bool = False
    calibration: Calibrations = None

    def __post_init__(self) -> None:
        check_named(self.methods)
        object.__setattr__(self, "calibration", load_all(self.calibration))
        radii = tuple(dict.fromkeys(map(float, np.atleast_1d(self.radii))))
        object.__setattr__(self, "radii", radii or radii_of(self.calibration))
        for radius in self.radii:
            check_radius(radius)
        _ = self._calibrations  # which refuses those of other methods
        cuts = self.selection.values() if isinstance(self.selection, Mapping) else [self.selection]
        for function in (*self.methods.values(), *cuts, self.weight):
            quote_annotations(function)  # for coffea's executors, which call cloudpickle themselves
        if isinstance(self.selection, Mapping) and "all" in self.selection:
            raise UserError('A cut cannot be named "all": the cutflow uses that name for the events before the cuts')

    @cached_property
    def _calibrations(self) -> dict[tuple[str, float], Calibration]:
        optional = {"stored": StoredPuppi()} if self.stored else {}
        return assign(load_all(self.calibration), optional | dict(self.methods), self.radii)

    def _fill_method(
        self, book: Book, reference: Book, name: str, reconstruction: Reconstruction, truth: Truth | None
    ) -> str:
        """Fill one method's jets and MET, and say what was done to them."""
        calibrations = self._calibrations
        for radius in self.radii:
            calibration = calibrations.get((name, radius))
            jets = reconstruction.jets(radius, _CALIBRATED_PT if calibration else 0.0, calibration).jets
            jets = book.jets(name, radius, jets, truth)
            if self.substructure:
                book.substructure(name, radius, jets, reconstruction.clustering)
        calibration = calibrations.get((name, self.radii[0]))
        if calibration is not None:
            book.met(name, reconstruction.calibrated_met(calibration).nominal, truth)
            reference.met(name + RAW_MET, reconstruction.met, truth)
            return CALIBRATED
        book.met(name, reconstruction.met, truth)
        return SUBTRACTED if reconstruction.subtracts else UNCORRECTED

    def _notes(self, events: Events) -> dict[str, int]:
        notes = {f"No truth: {events.why_no_truth}": len(events)} if events.why_no_truth else {}
        if events.stored_jets and STORED_RADIUS not in self.radii:
            notes[f"The file's stored jets are shown only at their own radius {STORED_RADIUS}"] = len(events)
        calibrated = {name for name, _ in self._calibrations}
        if calibrated and (others := [name for name in self.methods if name not in calibrated]):
            notes[f"No calibration for {', '.join(others)}: a fair comparison needs one for each method"] = len(events)
        for calibration in load_all(self.calibration):
            if outside := int(calibration.outside(area.rho(events)).sum()):
                notes[f"Some events have a pileup beyond that which {calibration.source} was derived for"] = outside
        return notes

    def fill(
        self, events: Events, dataset: str = DEFAULT_DATASET, weight: Array | None = None, source: str = "events"
    ) -> dict[str, Any]:
        """The same output from an event record that is already selected, as in a processor of your own."""
        weight = events.weight if weight is None else np.asarray(weight, np.float64)
        book, reference = (Book(events, weight, dataset, self.radii) for _ in range(2))
        truth = None if events.flat_truth is None else Truth(events, self.radii)
        puppi = events.flat_weights(Puppi()(events)) if self.per_particle else None
        methods, corrections = dict(self.methods), {}
        if self.stored and StoredPuppi().holds_for(events):
            methods.setdefault("stored", StoredPuppi())
        for name, method in methods.items():
            reconstruction = Reconstruction.of_method(events, name, method, source)
            weights = reconstruction.weights
            corrections[name] = {self._fill_method(book, reference, name, reconstruction, truth): len(events)}
            if puppi is not None:
                book.neutrals(name, weights, puppi)
                if truth is not None:
                    book.profile(name, weights, truth)
        for name, met in events.stored_met.items():
            reference.met(name, met, truth)
        if STORED_RADIUS in self.radii:
            for name, stored in events.stored_jets.items():
                reference.jets(name, STORED_RADIUS, Jets.of_stored(stored), truth)
        if truth is not None:
            reference.met("truth", truth.met, None)
            for radius, jets in truth.jets.items():
                reference.distributions("truth", radius, jets)
                if self.substructure:
                    reference.substructure("truth", radius, jets, truth.clustering)
            if self.per_particle:
                reference.profile("all particles", np.ones(len(events.label)), truth)
        return book.hists | {
            "reference": reference.hists,
            "cutflow": {dataset: {"all": len(events)}},
            "sumw": {dataset: float(weight.sum())},
            "generator_sumw": {dataset: float(events.weight.sum())},
            "bad_candidates": {dataset: int(np.count_nonzero(events.n_bad))},
            "track_labels": {events.label_source: len(events)},
            "devices": dict.fromkeys(devices(self.methods), len(events)),
            "notes": self._notes(events),
            "corrections": corrections,
            "samples": {
                dataset: {
                    "events": len(events),
                    "simulated": len(events) if events.is_data is False else 0,
                    "data": len(events) if events.is_data else 0,
                    "vertices": float(events.n_vertices.sum()),
                }
            },
        }
