"""Jets and recoil against a reference: the event before pileup was added to it, or the truth."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.particles import Array, Particles
from coffea_pu.scoring.paired import Resamples, ratio
from coffea_pu.scoring.recoil import error_at_equal_response

RADIUS = 0.4
DELTA_R = 0.3
"""Within which two jets match."""
JET_PT = 18.0
"""From which a reference jet enters the axis of the recoil."""
SCORED_PT = 25.0
FAKE_PT = 20.0
PARTNER_PT = 10.0
"""A jet above `FAKE_PT` is a fake unless it matches a reference jet above this."""
_RECOIL_EDGES = (50.0, 100.0)
"""None is lower: a softer reference recoil is largely the event's own pileup, to which no method should respond."""


class Reference(NamedTuple):
    jets: Jets
    recoil: Array
    """Rows of (px, py)."""

    @classmethod
    def of(cls, flat: Particles, weights: Array | None = None) -> Self:
        """Of these particles as they are, or with exactly these weights."""
        return cls(
            Clustering(flat, weights).jets(RADIUS, PARTNER_PT), -missing(flat, 1.0 if weights is None else weights)
        )

    @classmethod
    def of_method(cls, found: Reconstruction) -> Self:
        return cls(found.jets(RADIUS, PARTNER_PT).jets, -found.met)

    @property
    def jet_sum(self) -> Array:
        """Of the jets above 18 GeV, as rows of (px, py)."""
        return self.jets.vector_sum(self.jets.pt * (self.jets.pt > JET_PT))


@dataclass(frozen=True)
class Outcome:
    """One method's. The first five have a row an event, and the others one for each reference jet above 25 GeV."""

    recoil: Array
    reference_recoil: Array
    jet_sum: Array
    fakes: Array
    n_jets: Array
    pt: Array
    abs_eta: Array
    response: Array
    mass_response: Array
    """A jet that was not found has no pT and no mass."""

    @classmethod
    def of(cls, found: Reconstruction, reference: Reference) -> Self:
        flat, jets = found.events.flat, found.jets(RADIUS, 3.0).jets
        hard, scored = np.flatnonzero(jets.pt > FAKE_PT), np.flatnonzero(reference.jets.pt > SCORED_PT)
        fake = hard[matching.nearest(jets, hard, reference.jets, DELTA_R, PARTNER_PT) < 0]
        mass = np.append(jets.mass, 0)[matching.nearest(reference.jets, scored, jets, DELTA_R)]
        return cls(
            -found.met,
            reference.recoil,
            reference.jet_sum,
            np.bincount(jets.event[fake], minlength=len(flat)),
            np.bincount(reference.jets.event[scored], minlength=len(flat)),
            reference.jets.pt[scored],
            np.abs(reference.jets.eta[scored]),
            matching.response(reference.jets, scored, jets, DELTA_R),
            np.hypot(mass, 1) / np.hypot(reference.jets.mass[scored], 1),  # a jet of one particle has no mass
        )

    def recoil_scores(self, events: Resamples, rescaled: bool = True) -> dict[str, Array]:
        """With `rescaled`: at equal response, in the events whose jets exceed 25 GeV in sum. Otherwise as it is."""
        if not rescaled:
            return {"recoil": events.mean(np.hypot(*(self.recoil - self.reference_recoil).T))}
        used = np.hypot(*self.jet_sum.T) > SCORED_PT
        seen, expected = self.recoil[used], self.reference_recoil[used]
        among = events[used]
        seen_mean, expected_mean = (
            among.mean(parallel_and_perpendicular(u, self.jet_sum[used])[0]) for u in (seen, expected)
        )
        return {
            "recoil": error_at_equal_response(seen, expected, among, _RECOIL_EDGES),
            "recoil_response": ratio(seen_mean, expected_mean),
        }

    def of_jets(self, events: Resamples) -> Resamples:
        return events[np.repeat(np.arange(len(self.n_jets)), self.n_jets)]

    def scores(self, events: Resamples, rescaled: bool = True) -> dict[str, Array]:
        jets = self.of_jets(events)
        forward = is_forward(self.abs_eta)
        central = ~forward
        return {
            **self.recoil_scores(events, rescaled),
            "jet_pt": jets[central].resolution(self.response[central]),
            "jet_mass": jets[central].resolution(self.mass_response[central]),
            "jet_response": jets[central].median(self.response[central]),
            "forward": jets[forward].mean(self.response[forward] > 0.5),
            "fakes": events.mean(self.fakes),
        }
