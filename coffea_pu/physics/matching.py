"""Reconstructed jets against truth jets."""

import math

import numpy as np

from coffea_pu.events import Array
from coffea_pu.jit import kernel
from coffea_pu.physics.jets import Jets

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


def nearest(jets: Jets, index: Array, others: Jets, delta_r: float, min_pt: float = 0.0) -> Array:
    """For the `jets` at `index`, the nearest of `others` above `min_pt` and within `delta_r`, or −1."""
    own = (jets.event[index], jets.eta[index], jets.phi[index])
    return _nearest(*own, others.offsets, others.pt, others.eta, others.phi, delta_r, min_pt)


def partnered(jets: Jets, others: Jets) -> tuple[Array, Array]:
    """The indices of the `jets` above 30 GeV, and whether each has one of `others` above 10 GeV within 0.35."""
    index = np.flatnonzero(jets.pt > COUNTED_PT)
    return index, nearest(jets, index, others, PARTNER_DELTA_R, PARTNER_PT) >= 0


@kernel
def _nearest(
    event: Array,
    own_eta: Array,
    own_phi: Array,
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
            distance = math.hypot(eta[j] - own_eta[i], math.pi - abs(math.pi - abs(phi[j] - own_phi[i])))
            if distance < best:
                best, found[i] = distance, j
    return found
