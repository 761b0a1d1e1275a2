"""An endless supply of events for pretraining: each has fresh pileup, and a detector of its own."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import FIELDS, NEUTRAL_HADRON, PHOTON, Array, Particles, wrap_phi
from coffea_pu.simulation import random_detectors
from coffea_pu.simulation.detector import COLUMNS, NOISE, Detector
from coffea_pu.simulation.detector_level import OF_TRACKING, Collision, detected, flat, together

MAX_ETA = 5.5
"""Of the collisions that go in: a little beyond any calorimeter, since charged particles bend."""

# Shares of the events.
_NO_DETECTOR, _PT_CUT, _NO_PDG_ID = 0.17, 0.15, 0.07
_BOOSTED, _LONE, _TRACKLESS = 0.25, 0.06, 0.02
_LONE_PARTICLES = (  # pdgId, charge, and the ranges of pT and |η|
    (13, -1, (10, 150), (0, 2.4)),
    (NEUTRAL_HADRON, 0, (70, 300), (0, 2.5)),
    (NEUTRAL_HADRON, 0, (60, 200), (2.5, 4.5)),
)
_LONE_PHOTON = (PHOTON, 0, (15, 150), (0, 2.5))
# In a noisy calorimeter with log-normal smearing, as Delphes' CMS cards have, soft deposits fluctuate up to look like
# isolated photons. The rate of true ones sets the balance between keeping those and making fake jets.
_PHOTONS, _PHOTONS_IF_NOISY, _NOISY = 0.2, 0.02, 0.25  # shares of the events, and GeV
_DISPLACED, _BEYOND_THE_TRACKER = 5.0, 150.0  # cm from the beam: a loose track, and none
_ONLY_DZ = 0.1  # the share of the events of a CMS-like detector


@dataclass(frozen=True)
class Pretraining:
    """Events from these `hard` collisions and this `pool` of pileup, both without a cut on pT."""

    hard: Particles
    pool: Particles

    def batches(self, size: int, rng: np.random.Generator) -> Iterator[Events]:
        while True:
            yield joined([self.event(rng) for _ in range(size)])

    def event(
        self, rng: np.random.Generator, detector: Detector | None = None, pileup: float | None = None
    ) -> tuple[Collision, Collision]:
        """One event's reconstructed and true particles."""
        if detector is None and rng.random() >= _NO_DETECTOR:
            detector = random_detectors.draw(rng)
        noisy = detector is not None and detector.ecal[NOISE, 0] > _NOISY
        hard = self._hard(rng, _PHOTONS_IF_NOISY if noisy else _PHOTONS)
        if pileup is None:
            highest = 100 if detector is not None and detector.tracker.end < 3 and rng.random() < 0.75 else 220
            pileup = rng.uniform(0, 12) if rng.random() < 0.08 else rng.uniform(10, highest)
        drawn = rng.integers(len(self.pool), size=rng.poisson(pileup))
        both, collision = together(hard, self.pool.take(*self.pool.locate(drawn)), rng)

        if detector is None:
            seen, hard = _particle_level(both, collision, rng)
        else:
            rows = detected(both, collision, rng.normal(0, rng.uniform(3.3, 6), len(drawn) + 1), detector, rng)
            if rng.random() < _PT_CUT:
                rows = rows[rows[:, 0] > rng.uniform(0.3, 1.1)]
            seen = dict(zip(COLUMNS, rows.T, strict=True))
            seen |= dict.fromkeys(_lacking(detector, rng), np.full(len(rows), np.nan))
        if rng.random() < _NO_PDG_ID:
            seen["pdgId"] = np.full(len(seen["pt"]), NEUTRAL_HADRON)
        return seen, hard

    def _hard(self, rng: np.random.Generator, photons: float) -> Collision:
        """A hard collision, turned and mirrored; sometimes with one lone particle more, or a jet without tracks."""
        index, _ = self.hard.locate(rng.integers(len(self.hard), size=1))
        hard = {name: values[index] for name, values in self.hard.columns.items()}
        hard["phi"] += rng.uniform(0, 2 * np.pi)
        hard["eta"] *= rng.choice([-1, 1])
        if rng.random() < _BOOSTED:  # along the beam, for more forward jets than nature makes
            hard["eta"] += rng.uniform(-2.5, 2.5)
        if rng.random() < _TRACKLESS and hard["pt"].max(initial=0) > 15:
            axis = hard["pt"].argmax()
            delta_r = np.hypot(hard["eta"] - hard["eta"][axis], wrap_phi(hard["phi"] - hard["phi"][axis]))
            hard["rho"][delta_r < 0.4] = _BEYOND_THE_TRACKER
        if (chance := rng.random()) < _LONE + photons:
            pdg_id, charge, pt, eta = (
                _LONE_PHOTON if chance < photons else _LONE_PARTICLES[rng.integers(len(_LONE_PARTICLES))]
            )
            lone = {"pt": math.exp(rng.uniform(*np.log(pt))), "eta": rng.uniform(*eta) * rng.choice([-1, 1])}
            lone |= {"phi": rng.uniform(0, 2 * np.pi), "mass": 0, "charge": charge, "pdgId": pdg_id, "rho": _DISPLACED}
            hard = {name: np.append(values, values.dtype.type(lone[name])) for name, values in hard.items()}
        return hard


def _lacking(detector: Detector, rng: np.random.Generator) -> tuple[str, ...]:
    """The columns that a file of this detector would not have."""
    if not detector.vertexing.loose or rng.random() < _ONLY_DZ:
        return OF_TRACKING[1:]
    return ("fromPV",) if detector.vertexing.dz_min_pt else ()  # as in stock PFNano


def _particle_level(both: Collision, collision: Array, rng: np.random.Generator) -> tuple[Collision, Collision]:
    """No detector: an acceptance and a cut, which the truth shares, and now and then some wrong labels."""
    usual = rng.random() < 0.7
    min_pt, max_eta = (0.5, 4.0) if usual else (rng.uniform(0, 1), rng.uniform(2.5, 5))
    tracker_eta = max_eta if usual or rng.random() < 0.5 else 2.5
    kept = np.flatnonzero((both["pt"] > min_pt) & (np.abs(both["eta"]) < max_eta))
    seen, is_hard = {name: both[name][kept] for name in FIELDS}, collision[kept] == 0
    truth = {name: values[is_hard] for name, values in seen.items()}
    wrong = rng.random(len(kept)) < (rng.uniform(0, 0.02) if rng.random() < 0.1 else 0)
    seen["charge"] = seen["charge"] * (np.abs(seen["eta"]) < tracker_eta)
    seen["label"] = np.where(seen["charge"] == 0, UNLABELLED, np.where(is_hard != wrong, LV, PU))
    return seen | dict.fromkeys(OF_TRACKING, np.full(len(kept), np.nan)), truth


def joined(events: list[tuple[Collision, Collision]]) -> Events:
    seen, hard = zip(*events, strict=True)
    label, truth = np.concatenate([part["label"] for part in seen]), flat(hard)
    return Events.assemble(flat(seen, *OF_TRACKING), label, "the simulation", is_data=False, load_truth=lambda: truth)
