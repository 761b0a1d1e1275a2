"""PUPPI's local shape α, and its distribution on pileup tracks."""

import math

import numpy as np
from scipy.special import erfinv

from coffea_pu import neighbours
from coffea_pu.jit import kernel
from coffea_pu.particles import Array, Particles

_MIN_DELTA_R_SQUARED = 1e-4
_BATCH_EDGES = 200_000


def alpha(sums: Array, with_leptons: bool) -> Array:
    """The logarithm of `cone_sums`, or 0 with no neighbour."""
    total = sums[:, 0] + sums[:, 1] if with_leptons else sums[:, 0]
    return np.log(np.where(total > 0, total, 1))


def cone_sums(flat: Particles, sources: Array, leptons: Array, targets: Array, cone: float, exponent: int) -> Array:
    """Σ (pT / ΔR)^exponent over the `sources` (a mask) around each of the `targets` (sorted indices).

    As in CMS, the cone is in (rapidity, φ) and ΔR is in (η, φ). The second column has the `leptons`' terms.
    """
    tier = sources.view(np.int8) - np.int8(1)
    bounds = np.searchsorted(targets, flat.offsets)
    wanted = np.diff(bounds)
    sums = np.zeros((len(targets), 2))
    costs = 2000 + wanted * (10 + flat.total(sources) * cone**2 / 16)
    for start, stop in neighbours.batches(costs, _BATCH_EDGES):
        span, wanted_span = slice(flat.offsets[start], flat.offsets[stop]), slice(bounds[start], bounds[stop])
        if wanted_span.stop > wanted_span.start:
            local = (targets[wanted_span] - span.start).astype(np.int32)
            event = flat.event[span] - np.int32(start)
            found = neighbours.search(flat.rapidity[span], flat.phi[span], event, tier[span], [cone], local)
            kinematics = (flat.pt[span], flat.eta[span], flat.phi[span], leptons[span].view(np.uint8))
            _add_up(kinematics, local, found.offsets, found.source, exponent, sums[wanted_span])
    return sums


@kernel
def _add_up(
    kinematics: tuple[Array, ...], targets: Array, offsets: Array, source: Array, exponent: int, sums: Array
) -> None:
    pt, eta, phi, is_lepton = kinematics
    for k, i in enumerate(targets):
        for j in source[offsets[k] : offsets[k + 1]]:
            d_phi = abs(np.float64(phi[j]) - phi[i])
            squared = (np.float64(eta[j]) - eta[i]) ** 2 + min(d_phi, 2 * math.pi - d_phi) ** 2
            if squared >= _MIN_DELTA_R_SQUARED:
                term = np.float64(pt[j]) ** 2 / squared
                sums[k, is_lepton[j]] += term if exponent == 2 else math.sqrt(term)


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
    medians, rms, share = np.full(events, np.nan), np.zeros(events), np.zeros(events)
    for event in range(events):
        alphas, pileup = values[offsets[event] : offsets[event + 1]], is_pileup[offsets[event] : offsets[event + 1]]
        total = pileup.sum()
        if total == 0:
            continue
        # Most values are exactly zero. They are counted, and only the others are ordered.
        others = alphas[pileup & (alphas != 0)]
        zeros, negative = total - len(others), (others < 0).sum()
        last_zero = negative + zeros - 1 if zeros else 0
        place = last_zero + (total - last_zero) // 2
        median = 0.0 if zeros and place == last_zero else np.partition(others, place - zeros)[place - zeros]
        below = others[others <= median]
        spread = math.sqrt(np.mean((below - median) ** 2)) if len(below) else 0.0
        soft_lv = (~pileup & (alphas <= median)).sum()
        medians[event], rms[event], share[event] = median, max(spread, 1e-5), soft_lv / (soft_lv + total / 2)
    return medians, rms, share
