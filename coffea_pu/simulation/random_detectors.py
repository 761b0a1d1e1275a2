"""The range of detectors that pretraining covers: four families, each varied widely, and mixtures of their parts."""

from typing import Any

import numpy as np

from coffea_pu.record.particles import Array
from coffea_pu.simulation.detector import EFFICIENCY, REGIONS, RESPONSE, Detector, Tracker, Vertexing

# Rows: cell, stochastic, noise, constant, least energy, least pT, significance, response, efficiency.
_FAST_VERTEXING = Vertexing(1e-4, 0, 0, 0, 0, fit_end=9, merge=0.01, stolen=0, dz_min_pt=0, split=0.02)
_FAST_TRACKER = Tracker(2.5, 3.8, 0.1, 0.45, 0.86, 0.15, 0, 1, 0.06, 0.22, 1.3e-3, 0, 0)


def _calorimeter(*rows: Any) -> Array:
    return np.array([np.broadcast_to(row, 4) for row in rows], float)


CMS = Detector(
    Tracker(2.5, 3.8, 0.17, 0.58, 0.92, 0.05, 0.15, 0.55, 0.008, 0.025, 2e-4, 1, 0),
    Vertexing(0.008, 0.13, 0.12, 0.85, 0.07, fit_end=2.5, merge=0.03, stolen=0.01, dz_min_pt=0, split=0.04),
    _calorimeter(
        [0.04, 0.08, 0.14, 0.175], [0.06, 0.15, 0.4, 1.3], [0.05, 0.2, 0.7, 1], [0.01, 0.02, 0.04, 0.1],
        [0.23, 0.9, 3.5, 3.5], [0.17, 0.27, 0.3, 0.03], 1, [0.95, 0.95, 0.8, 0.85], [0.42, 0.18, 0.3, 0.9],
    ),
    _calorimeter(
        [0.14, 0.17, 0.28, 0.15], [0.9, 1, 1.2, 1.1], [0.2, 0.3, 0.5, 1], [0.07, 0.06, 0.06, 0.1],
        [0.8, 1.2, 2, 3], [0.4, 0.25, 0.3, 0.07], [0.9, 0.9, 0.7, 0.35], [0.8, 0.9, 1.1, 0.85], [0.4, 0.25, 0.4, 1],
    ),
    5.1, 0.2, 0.5, 0.8, 1,
)  # fmt: skip
"""Matched to the multiplicities, spectra and loose tracks and vertices of CMS's Run 2 particle flow."""

DELPHES_CMS = Detector(
    _FAST_TRACKER, _FAST_VERTEXING,
    _calorimeter(
        [0.0174, 0.0174, 0.0174, 0.2], [0.16, 0.29, 2.08, 2.08], [0.58, 1.05, 0, 0], [0.012, 0.02, 0.107, 0.107],
        0.5, 0, 2, 1, 1,
    ),
    _calorimeter([0.087, 0.15, 0.17, 0.22], [1.5, 1.5, 1.5, 2.7], 0, [0.05, 0.05, 0.05, 0.13], 1, 0, 2, 1, 1),
    4.9, 0.02, 1, 0, 1,
)  # fmt: skip
DELPHES_ATLAS = Detector(
    _FAST_TRACKER._replace(field=2.0, overruled=1), _FAST_VERTEXING,
    _calorimeter([0.13, 0.13, 0.25, 0.27], [0.1, 0.1, 0.1, 0.285], 0, [0.002, 0.002, 0.002, 0.035], 0.5, 0, 1, 1, 1),
    _calorimeter(
        [0.13, 0.13, 0.25, 0.27], [0.52, 0.67, 0.7, 1], [1.59, 0.5, 0, 0], [0.03, 0.05, 0.05, 0.09], 1, 0, 1, 1, 1
    ),
    4.9, 0.02, 1, 0, 1,
)  # fmt: skip
PHASE_2 = Detector(
    Tracker(4.0, 3.8, 0.2, 0.15, 0.92, 0.15, 0.05, 1, 0.007, 0.1, 1.5e-4, 1, 0), _FAST_VERTEXING._replace(merge=0.04),
    _calorimeter(
        [0.0174, 0.0174, 0.0174, 0.175], [0.12, 0.2, 0.24, 1], [0.45, 0, 0, 0], [0.009, 0.007, 0.008, 0.08],
        0.5, 0, 1, 1, 1,
    ),
    _calorimeter([0.087, 0.07, 0.07, 0.18], [1, 1, 1, 2.8], 0, [0.05, 0.05, 0.05, 0.11], 1, 0, 1, 1, 1),
    4.9, 0.02, 1, 0, 1,
)  # fmt: skip
"""These three follow the settings of Delphes' cards."""

BY_NAME = {"cms": CMS, "delphes-cms": DELPHES_CMS, "delphes-atlas": DELPHES_ATLAS, "phase2": PHASE_2}
FAMILIES = tuple(BY_NAME.values())
_SHARES = (0.5, 0.3, 0.1, 0.1)
_MIXED = 0.06  # the chance that a part comes from any family


def draw(rng: np.random.Generator) -> Detector:
    family = FAMILIES[rng.choice(len(FAMILIES), p=_SHARES)]
    spread = rng.uniform(0.15, 0.4) if family is CMS else rng.uniform(0, 0.3)

    def part(name: str) -> Any:
        return getattr(FAMILIES[rng.integers(len(FAMILIES))] if rng.random() < _MIXED else family, name)

    def varied(values: Any, strength: Any = 1.0) -> Array:
        return np.asarray(values, float) * np.exp(spread * np.asarray(strength) * rng.standard_normal(np.shape(values)))

    def calorimeter(name: str) -> Array:
        strength = np.array([0.6, 0.6, 0.6, 0.6, 0.7, 0.7, 0.5, 0.4, 0.7])[:, None]
        settings = varied(part(name), strength) * varied(np.ones((9, 1)), strength / 2)
        settings[RESPONSE], settings[EFFICIENCY] = settings[RESPONSE].clip(0, 1.15), settings[EFFICIENCY].clip(0, 1)
        return settings

    tracker = Tracker(*varied(part("tracker"), [0, 0.3, 1, 0.3, 0.15, 1, 1.5, 0.5, 1, 1, 1, 0, 0]))
    vertexing = Vertexing(*varied(part("vertexing"), [1.5, 1.5, 2, 0.3, 1.5, 0, 2, 2, 0, 2]))
    if vertexing.loose:  # as in CMS, whose tracks reach further since 2017, and whose PFNano lacks dz for soft ones
        if tracker.end < 3:
            tracker = tracker._replace(end=rng.uniform(2.45, 2.95))
        no_dz_below = rng.choice([0, 0.5, 0.95, np.inf], p=[0.55, 0.27, 0.08, 0.1])
        vertexing = vertexing._replace(fit_end=max(2.45, tracker.end - 0.5), dz_min_pt=float(no_dz_below))
    elif rng.random() < 0.1:  # labels from the tracks' starting points alone
        vertexing = vertexing._replace(displaced_loose=1.0)
    if rng.random() < 0.02:
        tracker, vertexing = tracker._replace(end=6.0), vertexing._replace(fit_end=6.0)
    hadrons, forward, centroid = varied(
        [part("hadron_ecal_share"), family.forward_photon_share, part("centroid")], [1.5, 0.3, 0.3]
    ).clip(0, 1)
    end = min(family.end + rng.uniform(-0.2, 0.2), REGIONS[-1])
    layers = int(rng.integers(2, 7)) if family is CMS and rng.random() < 0.3 else 1
    return Detector(
        tracker, vertexing, calorimeter("ecal"), calorimeter("hcal"), end, hadrons, forward, centroid, layers
    )
