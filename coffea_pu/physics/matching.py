"""Reconstructed jets against truth jets."""

import math

import numpy as np

from coffea_pu.kernels.jit import kernel
from coffea_pu.physics.jets import Jets
from coffea_pu.record.particles import Array

SCORED_PT, SCORED_MASS, SCORED_DELTA_R = 20.0, 1.0, 0.1
COUNTED_PT, PARTNER_PT, PARTNER_DELTA_R = 30.0, 10.0, 0.35


def leading(jets: Jets, among: Array | None = None) -> Array:
    """The index of the hardest jet, of those in the mask `among`, in each event that has one."""
    index = np.arange(len(jets.pt)) if among is None else np.flatnonzero(among)
    return index[np.diff(jets.event[index], prepend=-1) > 0]


def scored_jets(truth: Jets, tracker_eta: Array, radius: float) -> Array:
    """Each event's leading truth jet whose cone lies inside the tracker, if it is hard and heavy enough."""
    index = leading(truth, np.abs(truth.eta) + radius < tracker_eta[truth.event])
    return index[(truth.pt[index] > SCORED_PT) & (truth.mass[index] > SCORED_MASS)]


def nearest(jets: Jets, index: Array, candidates: Jets, delta_r: float, min_pt: float = 0.0) -> Array:
    """For the `jets` at `index`, the nearest of `candidates` above `min_pt` and within `delta_r`, or −1."""
    axes = (jets.event[index], jets.eta[index], jets.phi[index])
    return _nearest(*axes, candidates.offsets, candidates.pt, candidates.eta, candidates.phi, delta_r, min_pt)


def same(jets: Jets, index: Array, again: Jets) -> Array:
    """Where the `jets` at `index` lie among those of another clustering of the same particles."""
    return nearest(jets, index, again, 1e-3)


def response(true: Jets, index: Array, jets: Jets, delta_r: float) -> Array:
    """The pT response of the `true` jets at `index`; 0 where no jet lies within `delta_r`."""
    return np.append(jets.pt, 0)[nearest(true, index, jets, delta_r)] / true.pt[index]


def partnered(jets: Jets, candidates: Jets) -> tuple[Array, Array]:
    """The indices of the `jets` above 30 GeV, and whether each has one of `candidates` above 10 GeV within 0.35."""
    index = np.flatnonzero(jets.pt > COUNTED_PT)
    return index, nearest(jets, index, candidates, PARTNER_DELTA_R, PARTNER_PT) >= 0


@kernel
def _nearest(
    event: Array,
    axis_eta: Array,
    axis_phi: Array,
    offsets: Array,
    pt: Array,
    eta: Array,
    phi: Array,
    limit: float,
    cut: float,
) -> Array:
    found = np.full(len(event), -1)
    for i in range(len(event)):
        best = limit
        for j in range(offsets[event[i]], offsets[event[i] + 1]):
            if pt[j] <= cut:
                break
            distance = math.hypot(eta[j] - axis_eta[i], math.pi - abs(math.pi - abs(phi[j] - axis_phi[i])))
            if distance < best:
                best, found[i] = distance, j
    return found
