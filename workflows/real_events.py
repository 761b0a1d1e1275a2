"""Scores of CMS's events against a reference of jets and recoil: the truth, or the event before pileup was added."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import coffea_pu as pu
from coffea_pu.particles import Array, Particles
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from workflows import paired
from workflows.markdown import table

RADIUS, DELTA_R = 0.4, 0.3
JET_PT, SCORED_PT, FAKE_PT, PARTNER_PT = 18.0, 25.0, 20.0, 10.0
CENTRAL, FORWARD = 2.4, 2.6


class Reference(NamedTuple):
    jets: Jets
    recoil: Array
    """Rows of (px, py)."""

    @classmethod
    def of(cls, flat: Particles, weights: Array | None = None) -> "Reference":
        jets = Clustering(flat, weights).jets(RADIUS, PARTNER_PT)
        return cls(jets, -missing(flat, 1.0 if weights is None else weights))

    @property
    def jet_sum(self) -> Array:
        """Of the jets above 18 GeV, as rows of (px, py)."""
        pt = self.jets.pt * (self.jets.pt > JET_PT)
        components = (pt * np.cos(self.jets.phi), pt * np.sin(self.jets.phi))
        return np.stack([np.bincount(self.jets.event, part, len(self.recoil)) for part in components], 1)


class Outcome(NamedTuple):
    """One method's, against the reference."""

    recoil: Array
    response: Array
    """Of each reference jet; 0 if it was not found."""
    fakes: Array
    """Per event."""

    @classmethod
    def of(cls, weights: Array, met_weights: Array, events: pu.Events, reference: Reference) -> "Outcome":
        jets = Clustering(events.flat, weights).jets(RADIUS, 3.0)
        hard = np.flatnonzero(jets.pt > FAKE_PT)
        fake = hard[matching.nearest(jets, hard, reference.jets, DELTA_R, PARTNER_PT) < 0]
        response = matching.response(reference.jets, np.arange(len(reference.jets.pt)), jets, DELTA_R)
        return cls(-missing(events.flat, met_weights), response, np.bincount(jets.event[fake], minlength=len(events)))


def scores(
    weights: Mapping[str, Any], events: pu.Events, reference: Reference, rescaled: bool
) -> dict[str, dict[str, Array]]:
    """By score and method, its resamples, from each method's flat `weights` for jets and for MET.

    With `rescaled`, the recoil is divided by its response along the jets.
    """
    outcomes = {name: Outcome.of(jets, met, events, reference) for name, (jets, met) in weights.items()}
    jets, axis = reference.jets, reference.jet_sum
    central, forward = ((jets.pt > SCORED_PT) & region for region in (abs(jets.eta) < CENTRAL, abs(jets.eta) > FORWARD))
    used = np.hypot(*axis.T) > SCORED_PT if rescaled else np.ones(len(events), bool)
    expected = parallel_and_perpendicular(reference.recoil, axis)[0] * used

    def recoil(outcome: Outcome, counts: Array) -> float:
        seen = parallel_and_perpendicular(outcome.recoil, axis)[0] * used
        response = (counts @ seen) / (counts @ expected) if rescaled else 1
        return np.average(np.hypot(*(outcome.recoil / response - reference.recoil).T), weights=counts * used)

    def responses(outcome: Outcome, counts: Array, among: Array) -> Array:
        return np.repeat(outcome.response[among], counts[jets.event[among]])

    def found(outcome: Outcome, counts: Array) -> float:
        response = responses(outcome, counts, forward)
        return float(np.mean(response > 0.5)) if len(response) else np.nan

    definitions: dict[str, paired.Score] = {
        "recoil": recoil,
        "jet_pt": lambda outcome, counts: paired.resolution(responses(outcome, counts, central)),
        "forward": found,
        "fakes": lambda outcome, counts: counts @ outcome.fakes,
    }
    return {name: paired.resampled(score, outcomes, len(events)) for name, score in definitions.items()}


def compare(title: str, found: Mapping[str, Mapping[str, Array]], rival: str, recoil: str) -> str:
    """`scores` as a table, with each method set against the rival."""
    digits = {"recoil": 1, "jet_pt": 3, "forward": 2, "fakes": 0}

    def cell(score: str, method: str) -> str:
        theirs = None if method == rival else found[score][rival]
        return paired.compared(found[score][method], theirs, digits[score], score in ("recoil", "jet_pt"))

    header = [title, f"{recoil} error, GeV", "Jet pT resolution", "Forward jets found", "Fakes"]
    return table(header, ([method, *(cell(score, method) for score in digits)] for method in found["recoil"]))
