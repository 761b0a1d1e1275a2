"""A fast parametrised detector with particle flow, for pretraining: tracks, vertex labels, and two calorimeters."""

import math
from typing import NamedTuple

import numpy as np

from coffea_pu.kernels.jit import kernel
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import NEUTRAL_HADRON, PHOTON, Array

REGIONS = (0.0, 1.5, 2.5, 3.0, 5.2)
"""Barrel, endcap, endcap beyond the tracker, and forward."""

CELL, STOCHASTIC, NOISE, CONSTANT, MIN_ENERGY, MIN_PT, SIGNIFICANCE, RESPONSE, EFFICIENCY = range(9)
"""The rows of a calorimeter's settings, which have a column for each region. σ² = stochastic² E + noise² + (c E)²."""

_RADIUS, _HALF_LENGTH = 1.29, 3.0  # m, of the calorimeters' face
COLUMNS = ("pt", "eta", "phi", "charge", "pdgId", "label", "dz", "dxy", "fromPV", "pvAssocQuality")
"""Of the rows that `reconstruct` gives."""

_SPLIT_DZ = (0.03, 0.1, 0.35)  # cm: the least distance of a split vertex, the mean beyond that, and the most
_SPLIT_CONE, _SPLIT_IN_CONE, _SPLIT_ELSEWHERE = 0.5, 0.9, 0.15  # ΔR about a track, and the shares of tracks that move
_COMPATIBLE, _OTHER, _IN_FIT = 5, 1, 7  # pvAssocQuality
_MAX_CANDIDATES = 3  # from one particle: a track and two towers


class Tracker(NamedTuple):
    end: float
    field: float
    """Tesla."""
    min_pt: float
    soft_efficiency: float
    efficiency: float
    """At `min_pt`, and from 1 GeV on, at η = 0; `edge_loss` of it is lost towards the end."""
    edge_loss: float
    dense_loss: float
    """The share of hadrons lost at 100 GeV, as in the cores of jets."""
    displaced_efficiency: float
    resolution: float
    edge_resolution: float
    """Relative, in pT: at η = 0, and what adds to it towards the end."""
    slope: float
    """What adds to it per GeV."""
    looper_efficiency: float
    """For a particle that bends beyond the tracker's end before it meets a calorimeter."""
    overruled: float
    """1 gives the tracks of a tower without an excess that tower's energy, as Delphes' ATLAS card does."""


class Vertexing(NamedTuple):
    dz_resolution: float
    """cm, at 1 GeV and η = 0."""
    loose: float
    """The share of prompt tracks that are in no vertex's fit."""
    lost_vertices: float
    displaced_loose: float
    secondaries: float
    """The share of particles that are seen as a displaced track: conversions and nuclear interactions."""
    fit_end: float
    """Beyond this |η| every track is loose."""
    merge: float
    """cm: a pileup track or vertex this near the leading vertex becomes a part of it."""
    stolen: float
    """The share of the leading vertex's tracks that go to another."""
    dz_min_pt: float
    split: float
    """The share of the events in which a part of the hard collision gets a vertex of its own."""


class Detector(NamedTuple):
    tracker: Tracker
    vertexing: Vertexing
    ecal: Array
    hcal: Array
    end: float
    """Of the calorimeters, in |η|."""
    hadron_ecal_share: float
    """The mean share of an untracked hadron's energy that is seen as a photon's."""
    forward_photon_share: float
    """The share of a forward photon's energy that is seen as a photon's."""
    centroid: float
    """1 puts a tower at its deposits' centre, as clustering does, and 0 anywhere in its cell."""
    layers: int
    """Collisions are dealt into this many readouts whose towers do not merge, as in events that are overlaid."""


@kernel
def reconstruct(
    pt: Array, eta: Array, phi: Array, charge: Array, pdg_id: Array, rho: Array, collision: Array, z: Array,
    detector: Detector, seed: int,
) -> Array:  # fmt: skip
    """Rows of `COLUMNS` from one event's particles. Collision 0 is the hard one.

    `rho` is where a particle was made and `z` where each collision was, in cm.
    """
    np.random.seed(seed)  # noqa: NPY002 (numba's own generator)
    tracker, vertexing = detector.tracker, detector.vertexing
    out, count = np.empty((_MAX_CANDIDATES * len(pt), len(COLUMNS)), np.float32), 0
    origin, vertex_dz, found = _vertices(pt, eta, phi, charge, collision, z, vertexing)
    others = np.sort(vertex_dz[found & (np.abs(vertex_dz) >= vertexing.merge)])
    # Each deposit: its calorimeter, layer, η, φ and energy; and its track's row, energy and variance.
    deposits, made = np.empty((2 * len(pt), 8)), 0
    for i in range(len(pt)):
        species, abs_eta, cosh = abs(pdg_id[i]), abs(eta[i]), math.cosh(eta[i])
        electromagnetic = species == PHOTON or species == 11
        bend = charge[i] * tracker.field * (rho[i] < 120)
        at_eta, at_phi = _propagate(pt[i], eta[i], phi[i], bend, (z[collision[i]] - z[0] * detector.centroid) / 100)
        track, track_energy, variance = -1, 0.0, 0.0
        secondary = species != 13 and abs_eta < tracker.end and _uniform() < vertexing.secondaries * (pt[i] < 20)
        if (charge[i] != 0 or secondary) and abs_eta < tracker.end and pt[i] > tracker.min_pt:
            edge, displaced = (abs_eta / tracker.end) ** 2, secondary or rho[i] > 1
            softness = max(1 - pt[i], 0) / (1 - tracker.min_pt)
            efficiency = tracker.efficiency + (tracker.soft_efficiency - tracker.efficiency) * softness
            efficiency *= (1 - tracker.edge_loss * edge) * (
                tracker.looper_efficiency if abs(at_eta) > tracker.end else 1
            )
            efficiency *= (1 - tracker.dense_loss * 2 * pt[i] / (pt[i] + 100)) if species > 13 else 1
            efficiency *= tracker.displaced_efficiency if displaced else 1
            if _uniform() < (0.99 if species == 13 and pt[i] > 3 else efficiency) and rho[i] < 120:
                width = tracker.resolution + tracker.edge_resolution * edge
                width = math.hypot(width, tracker.slope * pt[i] * (1 + 1.5 * edge)) * (0.2 if species == 13 else 1)
                seen = _log_normal(pt[i], min(width, 1) * pt[i])
                sign = 1 if charge[i] > 0 else -1
                code = pdg_id[i] if species == 11 or species == 13 else 211 * sign
                _write(out[count], seen, eta[i], phi[i], sign, code)
                _associate(out[count], pt[i], vertex_dz[origin[i]], found[origin[i]], others, displaced, vertexing)
                track, track_energy, variance, count = count, seen * cosh, (width * seen * cosh) ** 2, count + 1
        if species == 13 or abs(at_eta) >= detector.end:
            continue
        share = 0.0
        if electromagnetic:
            share = detector.forward_photon_share if abs(at_eta) > REGIONS[3] else 1.0
        elif track < 0:
            share = min(2 * detector.hadron_ecal_share * _uniform(), 1.0)
        for calorimeter, part in enumerate((share, 1 - share)):
            if part > 0:
                place = (float(calorimeter), float(collision[i] % detector.layers), at_eta, at_phi)
                for column, value in enumerate(
                    (*place, part * pt[i] * cosh, float(track), part * track_energy, variance)
                ):
                    deposits[made, column] = value
                made += 1
    out = out[: _towers(deposits[:made], detector, out, count)]
    return out[out[:, 0] > 0]


@kernel
def _uniform() -> float:
    return np.random.random()  # noqa: NPY002


@kernel
def _normal() -> float:
    return np.random.standard_normal()  # noqa: NPY002


@kernel
def _log_normal(mean: float, width: float) -> float:
    variance = math.log1p((width / mean) ** 2)
    return mean * math.exp(math.sqrt(variance) * _normal() - variance / 2)


@kernel
def _write(row: Array, pt: float, eta: float, phi: float, charge: int, pdg_id: int) -> None:
    """As a neutral, until `_associate` has given it a vertex."""
    row[0], row[1], row[2] = pt, eta, (phi + math.pi) % (2 * math.pi) - math.pi
    row[3], row[4], row[5] = charge, pdg_id, UNLABELLED
    row[6], row[7], row[8], row[9] = math.nan, math.nan, -1, -1


@kernel
def _vertices(
    pt: Array, eta: Array, phi: Array, charge: Array, collision: Array, z: Array, vertexing: Vertexing
) -> tuple[Array, Array, Array]:
    """Each particle's vertex; each vertex's dz; and whether it is found. The last is what the hard one splits into."""
    least, mean, most = _SPLIT_DZ
    apart = math.copysign(min(max(least, vertexing.merge) - mean * math.log(1 - _uniform()), most), _normal())
    dz = np.append(z - z[0], apart)
    found = (np.random.random(len(dz)) >= vertexing.lost_vertices) | (np.abs(dz) < vertexing.merge)  # noqa: NPY002
    origin, tracks = collision.copy(), np.flatnonzero((collision == 0) & (charge != 0) & (np.abs(eta) < REGIONS[2]))
    found[-1] = len(tracks) > 0 and _uniform() < vertexing.split
    if found[-1]:  # about a track that is picked by its pT, and so mostly a jet's
        summed = np.cumsum(pt[tracks])
        axis = tracks[min(np.searchsorted(summed, summed[-1] * _uniform()), len(tracks) - 1)]
        for i in tracks:
            d_phi = abs((phi[i] - phi[axis] + math.pi) % (2 * math.pi) - math.pi)
            in_cone = math.hypot(eta[i] - eta[axis], d_phi) < _SPLIT_CONE
            if _uniform() < (_SPLIT_IN_CONE if in_cone else _SPLIT_ELSEWHERE):
                origin[i] = len(z)
    return origin, dz, found


@kernel
def _associate(
    row: Array, pt: float, vertex_dz: float, found: bool, others: Array, displaced: bool, vertexing: Vertexing
) -> None:
    """Write a track's label, dz, dxy, `fromPV` and quality. `others` has the sorted dz of the other vertices."""
    cosh = math.cosh(row[1])
    loose = _uniform() < (vertexing.displaced_loose if displaced else vertexing.loose * (1 + 0.1 / pt))
    resolution = vertexing.dz_resolution
    if loose:  # most are loose for being badly measured
        resolution *= math.exp(0.5 + 0.8 * _normal())
    width = resolution * math.hypot(0.3, cosh**1.5 / pt)
    displacement = (loose and displaced) * 0.6 * math.exp(1.5 * _normal()) / math.sqrt(1 + pt)
    dz = vertex_dz + (width + displacement) * _normal()
    dxy = (resolution * math.hypot(0.3, cosh**0.5 / pt) + displacement) * _normal()

    merged = abs(vertex_dz) < vertexing.merge
    stolen = merged and _uniform() < vertexing.stolen * (pt < 5)
    leading = not stolen and (merged or abs(dz) < vertexing.merge)
    if loose or abs(row[1]) > vertexing.fit_end or not (leading or found):
        place, to_other = np.searchsorted(others, dz), math.inf
        for other in others[max(place - 1, 0) : place + 1]:
            to_other = min(to_other, abs(dz - other))
        compatible = min(abs(dz), to_other) < max(0.1, 3 * width + displacement / 2)
        row[5], row[8], row[9] = UNLABELLED, 1 + (abs(dz) < to_other), _COMPATIBLE if compatible else _OTHER
    else:
        row[5], row[8], row[9] = LV if leading else PU, 3 * leading, _IN_FIT
    if pt > vertexing.dz_min_pt:
        row[6], row[7] = dz, dxy


@kernel
def _propagate(pt: float, eta: float, phi: float, bend: float, z: float) -> tuple[float, float]:
    """Where a helix from `z` meets the calorimeters. `bend` is the charge times the field."""
    slope = math.sinh(eta)
    to_endcap = (math.copysign(_HALF_LENGTH, slope) - z) / slope if slope != 0 else math.inf  # as transverse path
    if bend == 0:
        path = radius = min(_RADIUS, to_endcap)
        return math.asinh((z + slope * path) / radius), phi
    diameter = 2 * pt / (0.3 * abs(bend))
    path = min(diameter * math.asin(_RADIUS / diameter) if diameter > _RADIUS else 1e3, to_endcap)
    half_turn = (path / diameter) % math.pi
    radius = max(diameter * math.sin(half_turn), 1e-3)
    return math.asinh((z + slope * path) / radius), phi - math.copysign(half_turn, bend)


@kernel
def _towers(deposits: Array, detector: Detector, out: Array, count: int) -> int:
    """Sum the deposits in cells. A tower's excess over its tracks becomes a neutral; otherwise it refits them."""
    slots = 1 << int(math.log2(2 * len(deposits) + 1) + 1)
    keys, places = np.full(slots, -1), np.empty(slots, np.int64)
    tower_of, made = np.empty(len(deposits), np.int64), 0
    # Calorimeter, region, the cell's η and φ; energy, its moments in η and φ; its tracks' energy, variance, factor.
    towers = np.zeros((len(deposits), 10))
    settings = np.stack((detector.ecal, detector.hcal))
    spans = np.diff(np.array(REGIONS))
    in_eta = spans / np.maximum(np.rint(spans / settings[:, CELL]), 1)
    in_phi = 2 * math.pi / np.rint(2 * math.pi / settings[:, CELL])
    for number in range(len(deposits)):
        hcal, layer, eta = int(deposits[number, 0]), int(deposits[number, 1]), deposits[number, 2]
        phi, energy = (
            deposits[number, 3] - 2 * math.pi * math.floor(deposits[number, 3] / (2 * math.pi)),
            deposits[number, 4],
        )
        region = (abs(eta) >= REGIONS[1]) + (abs(eta) >= REGIONS[2]) + (abs(eta) >= REGIONS[3])
        d_eta, d_phi = in_eta[hcal, region], in_phi[hcal, region]
        column, row = int((abs(eta) - REGIONS[region]) / d_eta), int(phi / d_phi)
        key = ((((layer * 2 + hcal) * 4 + region) * 2 + (eta > 0)) * 1021 + column) * 2039 + row
        slot = (key * 2654435761 >> 12) & (slots - 1)
        while keys[slot] != -1 and keys[slot] != key:
            slot = (slot + 1) & (slots - 1)
        if keys[slot] < 0:
            towers[made, 0], towers[made, 1], towers[made, 3] = hcal, region, (row + _uniform()) * d_phi
            towers[made, 2] = math.copysign(REGIONS[region] + (column + _uniform()) * d_eta, eta)
            keys[slot], places[slot], made = key, made, made + 1
        tower_of[number] = places[slot]
        for place, value in enumerate((energy, energy * eta, energy * phi, deposits[number, 6], deposits[number, 7])):
            towers[places[slot], 4 + place] += value

    overruled = detector.tracker.overruled
    for t in range(made):
        hcal, region, true, tracked = int(towers[t, 0]), int(towers[t, 1]), towers[t, 4], towers[t, 7]
        terms = (settings[hcal, STOCHASTIC, region], settings[hcal, NOISE, region], settings[hcal, CONSTANT, region])
        least, significance = settings[hcal, MIN_ENERGY, region], settings[hcal, SIGNIFICANCE, region]
        energy, track_variance = _log_normal(true, _resolution(terms, true)), towers[t, 8] * (1 - overruled)
        width, excess, towers[t, 9] = _resolution(terms, energy), energy - tracked, 1.0
        if energy < max(least, significance * width):
            towers[t, 9] = 1 - overruled
        elif excess > max(least, significance * math.sqrt(track_variance + width**2)):
            eta = towers[t, 2] + detector.centroid * (towers[t, 5] / true - towers[t, 2])
            phi = towers[t, 3] + detector.centroid * (towers[t, 6] / true - towers[t, 3])
            pt, response, efficiency = (
                excess / math.cosh(eta),
                settings[hcal, RESPONSE, region],
                settings[hcal, EFFICIENCY, region],
            )
            pt *= response + (1 - response) * pt / (pt + 20)
            if pt > settings[hcal, MIN_PT, region] and _uniform() < efficiency + (1 - efficiency) * pt / 5:
                _write(out[count], pt, eta, phi, 0, NEUTRAL_HADRON if hcal else PHOTON)
                count += 1
        elif tracked > 0:
            towers[t, 9] = 1 + excess / tracked * max(overruled, track_variance / (track_variance + width**2))
    for number in range(len(deposits)):
        if deposits[number, 5] >= 0:
            out[int(deposits[number, 5]), 0] *= towers[tower_of[number], 9]
    return count


@kernel
def _resolution(terms: tuple[float, float, float], energy: float) -> float:
    stochastic, noise, constant = terms
    return math.sqrt(stochastic**2 * energy + noise**2 + (constant * energy) ** 2)
