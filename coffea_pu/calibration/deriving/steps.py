"""The passes over the events. Each measures all of them with what the one before it found."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from coffea.processor import accumulate

from coffea_pu.calibration import pileup_weights
from coffea_pu.calibration.deriving import measurements, met_shift, noise, pileup_jets, recoil_response
from coffea_pu.calibration.deriving.histograms import DATA, SIMULATION, Labels
from coffea_pu.calibration.met import CalibratedMET
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import TYPE_1, Calibration
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, origin
from coffea_pu.methods.identity import identity
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

OFFSET, RESPONSE, EVENTS = "offset", "response", "MET and balance"
RAW = "raw"
_ACCEPTANCE = ("tracker_eta", "max_eta")
Output = dict[str, Any]


@dataclass(frozen=True)
class Step:
    """One pass over the events. Its fields are all that decides its histograms."""

    title: str
    name: str
    method: Method
    radius: float
    share: tuple[float, ...] = ()
    calibration: Calibration | None = None
    balance: bool = False
    pileup_factors: Mapping[str, list[float]] = field(default_factory=dict)
    """By simulated dataset and number of vertices: what weights its balanced events to the data's pileup."""
    jet_share: float = 1.0
    """Of the simulated events, those whose jets teach `puIdDisc`."""

    def __call__(self, events: Events, dataset: str, weight: Array, source: str, data: bool = False) -> Output:
        """A chunk's histograms, and its events by their role. With `data`, they are data whatever they hold."""
        if not len(events):
            return {"roles": {}, "acceptance": {}, "kinds": {}}
        if not data and events.is_data is None:
            raise UserError(
                f"{source}: nothing tells whether it is data or simulation. "
                "Keep its branch `run`; or, if it is data, name it with --data (data=)."
            )
        role = DATA if data or events.is_data else SIMULATION
        if role == DATA:
            events = replace(events, load_truth=lambda: None)
        output = {
            "roles": {role: {dataset: len(events)}},
            "acceptance": {name: dict.fromkeys(getattr(events, name).tolist(), 1) for name in _ACCEPTANCE},
            "kinds": {events.kind: {dataset: 1}} if events.kind else {},
        }
        reconstruction = Reconstruction.of_method(events, self.name, self.method, source, data=False)
        measure = self._of_events if self.title == EVENTS else self._of_jets
        return accumulate(measure(reconstruction, weight, (dataset, role)), output)

    def _of_jets(self, reconstruction: Reconstruction, weight: Array, labels: Labels) -> Iterator[Output]:
        events, dataset = reconstruction.events, labels[0]
        yield measurements.vertices(events, weight, labels)
        if events.flat_truth is None:
            return
        if self.title == OFFSET:
            yield measurements.offset(events, reconstruction.weights, self.radius, dataset)
            return
        yield measurements.response(
            events, reconstruction.clustering, self.radius, np.array(self.share), weight, dataset
        )
        if reconstruction.by_response:
            yield recoil_response.measure(reconstruction, self.radius, dataset)
        if (inner := origin(self.method(events[:1]))) is not None and inner is not self.method:
            yield {"hands_on": {json.dumps(identity(inner)): 1}}

    def _of_events(self, reconstruction: Reconstruction, weight: Array, labels: Labels) -> Iterator[Output]:
        assert self.calibration is not None
        events, (dataset, role) = reconstruction.events, labels
        mets = [own := reconstruction.calibrated_met(self.calibration)]
        if own.form != TYPE_1:  # which a network's weights for jets get
            mets.append(
                CalibratedMET(
                    missing(events.flat, reconstruction.weights), reconstruction.weights, own.corrected, TYPE_1
                )
            )
        true = np.zeros_like(own.raw) if events.flat_truth is None else missing(events.flat_truth)
        for met in mets:
            yield met_shift.measure(met.before_shift - true, events.n_vertices, role == DATA, (dataset, met.form))
        if events.flat_truth is not None:
            recoil = recoil_response.recoils(reconstruction, self.radius)[1]
            yield noise.measure_error(own.raw - true, recoil, (dataset, RAW))
            for met in mets:
                yield noise.measure(met, true, weight != 0, (dataset, met.form))
                yield noise.measure_error(met.before_shift - true, recoil, (dataset, met.form))
            yield {"pileup_jets": [pileup_jets.rows(own.corrected, self.jet_share)]}
        if self.balance:
            if role == SIMULATION and dataset in self.pileup_factors:
                weight = weight * np.array(self.pileup_factors[dataset])[pileup_weights.place(events.n_vertices)]
            yield measurements.balance(events, reconstruction.weights, self.calibration, weight, labels)
