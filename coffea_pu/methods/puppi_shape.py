"""PUPPI's local shape α, and its distribution on pileup tracks."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import erfinv

from coffea_pu.errors import EventError
from coffea_pu.kernels import order, simd, tiles
from coffea_pu.kernels.jit import inner, kernel
from coffea_pu.kernels.simd import LANES, load, store
from coffea_pu.record.particles import Array, Particles

_MIN_DELTA_R_SQUARED = 1e-4


class ConeSums(NamedTuple):
    """Σ (pT / ΔR)^exponent around some particles, of which event i owns `offsets[i]:offsets[i + 1]`."""

    particle: Array
    offsets: Array
    sums: Array
    """The second column has the leptons' terms, and the first all others."""

    def alpha(self, with_leptons: bool) -> Array:
        """The sums' logarithm, or 0 with no neighbour."""
        total = self.sums[:, 0] + self.sums[:, 1] if with_leptons else self.sums[:, 0]
        return np.log(total + (total == 0))


def cone_sums(
    flat: Particles, sources: Array, leptons: Array, probes: Array, candidates: Array, cone: float, exponent: int
) -> tuple[ConeSums, ConeSums]:
    """The sums over `sources` around the `probes`, and around the `candidates`. All are masks.

    As in CMS, the cone is in (rapidity, φ) and ΔR is in (η, φ).
    """
    indices = [tiles.where(mask) for mask in (probes, candidates)]
    bounds = flat.offsets.astype(np.uint32)
    around = [ConeSums(index, index.searchsorted(bounds), np.zeros((len(index), 2), np.float32)) for index in indices]
    kinematics = (flat.pt, flat.eta, flat.phi, flat.rapidity)
    too_dense = _add_up(flat.offsets, *kinematics, sources, leptons, float(cone), exponent == 2, around[0], around[1])
    if too_dense >= 0:
        raise EventError(tiles.TOO_DENSE, too_dense)
    return around[0], around[1]


@kernel
def _add_up(
    offsets: Array,
    pts: Array,
    etas: Array,
    phis: Array,
    rapidities: Array,
    sources: Array,
    leptons: Array,
    cone: float,
    squared: bool,
    probes: ConeSums,
    candidates: ConeSums,
) -> int:
    """Fill in the sums. Returns the first event that is too dense, or −1."""
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        if candidates.offsets[event] == candidates.offsets[event + 1]:
            continue
        pt, eta, phi, rapidity = pts[start:stop], etas[start:stop], phis[start:stop], rapidities[start:stop]
        targets, count = np.empty(stop - start, np.uint32), 0
        for around in (probes, candidates):
            for k in range(around.offsets[event], around.offsets[event + 1]):
                targets[count] = around.particle[k] - start
                count += 1
        placed = tiles.tile(rapidity, phi, targets[:count])
        near = tiles.nearby(placed, rapidity, phi, tiles.where(sources[start:stop]), cone)
        if near.too_dense:
            return event
        sums = _in_cones(placed.slots, near, pt, eta, phi, rapidity, leptons[start:stop], cone, squared)
        for slot in range(len(placed.slots)):
            targets[placed.slots[slot]] = slot
        for around in (probes, candidates):
            for k in range(around.offsets[event], around.offsets[event + 1]):
                slot = targets[np.uint64(around.particle[k] - start)]
                around.sums[k, 0], around.sums[k, 1] = sums[0, slot], sums[1, slot]
    return -1


@inner
def _in_cones(
    slots: Array,
    near: tiles.Nearby,
    pt: Array,
    eta: Array,
    phi: Array,
    rapidity: Array,
    leptons: Array,
    cone: float,
    squared: bool,
) -> Array:
    sums = np.empty((2, len(slots)), np.float32)
    slot_eta, slot_phi, slot_y = tiles.gather(eta, slots), tiles.gather(phi, slots), tiles.gather(rapidity, slots)
    for t in range(len(near.starts)):
        at, of_others, of_leptons = t * LANES, simd.full(0), simd.full(0)
        tile_eta, tile_phi, tile_y = load(slot_eta, at), load(slot_phi, at), load(slot_y, at)
        for k in range(np.uint64(near.starts[t]), np.uint64(near.stops[t])):
            j = near.members[k]
            d_eta, d_phi, d_y = tile_eta - eta[j], tiles.delta_phi(tile_phi, phi[j]), tile_y - rapidity[j]
            distance = d_eta * d_eta + d_phi * d_phi
            term = pt[j] * pt[j] / distance if squared else pt[j] / simd.sqrt(distance)
            term = simd.if_less(distance, _MIN_DELTA_R_SQUARED, 0.0, term)
            term = simd.if_less(d_y * d_y + d_phi * d_phi, cone * cone, term, 0.0)
            if leptons[j]:
                of_leptons += term
            else:
                of_others += term
        store(sums, (0, at), of_others)
        store(sums, (1, at), of_leptons)
    return sums


def reference(values: Array, is_pileup: Array, offsets: Array) -> tuple[Array, Array]:
    """Each event's median and RMS of α on its pileup tracks, corrected for low pileup; NaN without such tracks.

    `values` holds α of the reference tracks, pileup and leading-vertex alike, grouped into events by `offsets`.
    """
    median, rms, share = _moments(values, is_pileup, offsets)
    shift = np.sqrt(2 * erfinv(share) ** 2 * rms)  # 2 erfinv² is the quantile of χ² with one degree of freedom
    return median - shift, rms - shift


@kernel
def _moments(values: Array, is_pileup: Array, offsets: Array) -> tuple[Array, Array, Array]:
    events = len(offsets) - 1
    medians, rms, share = np.empty(events), np.empty(events), np.empty(events)
    others = np.empty(len(values) + 1, values.dtype)
    for event in range(events):
        # Most values are exactly zero. They are counted, and only the others are ordered.
        total = count = negative = 0
        for k in range(offsets[event], offsets[event + 1]):
            others[count] = values[k]
            total += is_pileup[k]
            count += is_pileup[k] & (values[k] != 0)
            negative += is_pileup[k] & (values[k] < 0)
        if total == 0:
            medians[event], rms[event], share[event] = np.nan, 0.0, 0.0
            continue
        zeros = total - count
        last_zero = negative + zeros - 1 if zeros else 0
        place = last_zero + (total - last_zero) // 2
        median = 0.0 if zeros and place == last_zero else order.select(others[:count], place - zeros)
        below, squares, soft_lv = 0, 0.0, 0
        for value in others[:count]:
            below += value <= median
            squares += min(value - median, 0.0) ** 2
        for k in range(offsets[event], offsets[event + 1]):
            soft_lv += ~is_pileup[k] & (values[k] <= median)
        spread = math.sqrt(squares / max(below, 1))
        medians[event], rms[event], share[event] = median, max(spread, 1e-5), soft_lv / (soft_lv + total / 2)
    return medians, rms, share
