"""`puIdDisc`: how likely a jet is the leading vertex's, from what lies in its cone.

It reads nothing of the rest of the event. A jet's balance would tell much, but would also shape an analysis's MET.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import expit

from coffea_pu.calibration.corrected import Corrected
from coffea_pu.kernels.jit import kernel
from coffea_pu.record.labels import LV, PU
from coffea_pu.record.particles import PHOTON, Array

MAX_PT = 100.0
"""It learns from softer jets, and takes a harder one for one of this pT."""
_SUMS = 12


def features(corrected: Corrected) -> Array:
    """One row a jet. Their order is part of the file's format."""
    events, jets = corrected.events, corrected.jets
    flat, radius = events.flat, corrected.calibration.radius
    particles = (flat.offsets, flat.pt, flat.eta, flat.phi, flat.pdg_id, events.label, corrected.weights)
    lv, pu, free, lv_tracks, count, pt, squares, hardest, photons, girth, spread, core = _cone_sums(
        *particles, jets.event, jets.eta, jets.phi, radius
    )
    pt, squares = np.maximum(pt, 1e-3), np.maximum(squares, 1e-6)
    abs_eta = np.abs(jets.eta)
    place = [np.log(np.minimum(jets.pt, MAX_PT)), abs_eta, np.tanh(4 * (abs_eta - events.tracker_eta[jets.event]))]
    pileup = [np.sqrt(corrected.rho), lv / (lv + pu + 1), pu / (pu + pt), (pt - lv) / (free + 1)]
    counts = [np.log1p(lv_tracks), np.log1p(count)]
    shares = [each / pt for each in (lv, np.sqrt(squares), hardest, photons, girth, core)]
    return np.stack([*place, *pileup, *counts, *shares, spread / squares], axis=1)


def discriminant(network: Mapping[str, Any], rows: Array) -> Array:
    """Of a perceptron with one hidden layer. The features are held within the range that it learnt from."""
    low, high, first, first_bias, second, second_bias = (
        np.array(network[name]) for name in ("low", "high", "first", "first_bias", "second", "second_bias")
    )
    return expit(np.tanh(rows.clip(low, high) @ first + first_bias) @ second + second_bias)


@kernel
def _cone_sums(
    offsets: Array, pt: Array, eta: Array, phi: Array, pdg_id: Array, label: Array, weights: Array,
    jet_event: Array, jet_eta: Array, jet_phi: Array, radius: float,
) -> Array:  # fmt: skip
    sums = np.zeros((len(jet_event), _SUMS))
    for jet in range(len(jet_event)):
        found = sums[jet]
        for i in range(offsets[jet_event[jet]], offsets[jet_event[jet] + 1]):
            if abs(eta[i] - jet_eta[jet]) > radius:
                continue
            distance = math.hypot(eta[i] - jet_eta[jet], math.pi - abs(math.pi - abs(phi[i] - jet_phi[jet]))) / radius
            if distance > 1 or pt[i] == 0:
                continue
            weighted = weights[i] * pt[i]
            found[0 if label[i] == LV else 1 if label[i] == PU else 2] += pt[i]
            found[3] += label[i] == LV
            found[4] += weights[i]
            found[5] += weighted
            found[6] += weighted**2
            found[7] = max(found[7], weighted)
            found[8] += weighted * (pdg_id[i] == PHOTON)
            found[9] += weighted * distance
            found[10] += (weighted * distance) ** 2
            found[11] += weighted * (distance < 0.4)
    return sums.T
