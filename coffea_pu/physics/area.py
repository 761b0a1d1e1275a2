"""Jet areas, the pileup density ρ, and the subtraction of their product (arXiv:0707.1378)."""

import math

import awkward as ak
import numpy as np

from coffea_pu.kernels.jit import kernel
from coffea_pu.methods import grid
from coffea_pu.methods.calling import Method
from coffea_pu.methods.chs import CHS
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering, FoundJets, Jets, clustered
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, momenta

RHO_CELL, RHO_RAPIDITY = 0.55, 5.0
"""The grid of CMS's `fixedGridRhoFastjetAll`."""

_GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))  # a lattice that turns by it is even, and lines up with no detector's
_GHOST_PT, _GHOST_AREA, _GHOSTS_PER_CONE, _GHOST_RAPIDITY = 1e-30, 0.01, 100, 10.0
_GHOST_REACH = 1.6  # in radii: the two cones of a jet with two equal prongs reach 1.5
_CONE_POINTS, _SUBTRACTED_PT = 48, 5.0


def needs_subtraction(method: Method) -> bool:
    """Whether a method leaves the neutral pileup in its jets by design."""
    return isinstance(method, CHS)


def rho(events: Events) -> Array:
    """Each event's median pT per unit area, of all its particles."""
    flat = events.flat
    edge = np.minimum(events.max_eta, RHO_RAPIDITY)
    return events.memo("rho", lambda: _rho(flat.offsets, flat.rapidity, flat.phi, flat.pt, edge))


def active(clustering: Clustering, jets: Jets, radius: float) -> Array:
    """The active areas of any of this clustering's uncorrected jets: FastJet clusters them again, among ghosts.

    Anti-kt finishes every real jet before it merges two ghosts, so ghosts far from these jets can be left out.
    """
    if not len(jets.pt):
        return np.empty(0)
    ghost_area = min(_GHOST_AREA, math.pi * radius**2 / _GHOSTS_PER_CONE)
    offsets, y, phi = _ghosts(jets.offsets, _rapidity(jets), jets.phi, _GHOST_REACH * radius, ghost_area)
    columns = {"px": np.cos(phi), "py": np.sin(phi), "pz": np.sinh(y), "E": np.cosh(y)}
    ghosts = momenta({name: _GHOST_PT * values for name, values in columns.items()}, offsets)
    both = {name: ak.concatenate([clustering.inputs[name], ghosts[name]], axis=1) for name in columns}
    real = ak.num(clustering.inputs).to_numpy()
    inputs = momenta(
        {name: ak.flatten(values).to_numpy() for name, values in both.items()}, offsets + np.r_[0, np.cumsum(real)]
    )
    ghosted, index, sizes = clustered(inputs, radius, 0.999 * jets.pt.min())
    jet = np.repeat(np.arange(len(sizes)), sizes)
    areas = ghost_area * np.bincount(jet, index >= real[ghosted.event[jet]], len(sizes))
    return areas[matching.same(jets, np.arange(len(jets.pt)), ghosted)]


def offsets(events: Events, weights: Array, jets: Jets, radius: float) -> tuple[Array, Array]:
    """Each jet's area, and the pT that the weighted pileup leaves in it, at a hundredth of the cost of ghosts.

    A point within the radius of several jets goes to that of least ΔR/pT, which is anti-kt's boundary between two
    hard jets. The density is the median of the cells at the point's |rapidity|: CHS leaves more beyond the tracker.
    """
    flat, edge = events.flat, np.minimum(events.max_eta, RHO_RAPIDITY)
    particles = (flat.offsets, flat.rapidity, flat.phi, flat.pt * weights)
    return _offsets(*particles, edge, jets.offsets, jets.pt, _rapidity(jets), jets.phi, radius)


def subtracted(events: Events, weights: Array, clustering: Clustering, radius: float, min_pt: float) -> FoundJets:
    """The jets with their four-vectors scaled to pT − ρA, as CMS does; those with nothing left are dropped."""
    found = FoundJets.of(clustering, radius, _SUBTRACTED_PT)
    offset = offsets(events, weights, found.raw, radius)[1]
    return found.scaled(1 - offset / found.raw.pt, max(min_pt, 1e-3))[0]


def _rapidity(jets: Jets) -> Array:
    return np.arcsinh(np.sinh(jets.eta) * jets.pt / np.hypot(jets.pt, jets.mass))


@kernel
def _densities(rapidity: Array, phi: Array, pt: Array, edge: float) -> Array:
    """One event's pT per unit area in cells, with a row for each slice of rapidity."""
    columns, rows = grid.shape(edge, RHO_CELL)
    cells = grid.cell_values(rapidity, phi, pt, pt > 0, edge, RHO_CELL, True)
    return cells.reshape(columns, rows) * (columns * rows / (4 * math.pi * edge))


@kernel
def _median(values: Array) -> float:
    ordered = np.sort(values)
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


@kernel
def _rho(offsets: Array, rapidity: Array, phi: Array, pt: Array, edge: Array) -> Array:
    found = np.zeros(len(edge))
    for event in range(len(edge)):
        a, b = offsets[event], offsets[event + 1]
        found[event] = _median(_densities(rapidity[a:b], phi[a:b], pt[a:b], edge[event]).ravel())
    return found


@kernel
def _distance2(y: float, phi: float, other_y: float, other_phi: float) -> float:
    return (y - other_y) ** 2 + (math.pi - abs(math.pi - abs(phi - other_phi))) ** 2


@kernel
def _offsets(
    offsets: Array,
    rapidity: Array,
    phi: Array,
    pt: Array,
    edge: Array,
    jet_offsets: Array,
    jet_pt: Array,
    jet_y: Array,
    jet_phi: Array,
    radius: float,
) -> tuple[Array, Array]:
    area, offset, near = np.zeros(len(jet_pt)), np.zeros(len(jet_pt)), np.empty(len(jet_pt), np.int64)
    number, point_area = np.arange(_CONE_POINTS), math.pi * radius**2 / _CONE_POINTS
    distance = radius * np.sqrt((number + 0.5) / _CONE_POINTS)
    d_y, d_phi = distance * np.cos(number * _GOLDEN_ANGLE), distance * np.sin(number * _GOLDEN_ANGLE)
    for event in range(len(edge)):
        a, b = offsets[event], offsets[event + 1]
        cells = _densities(rapidity[a:b], phi[a:b], pt[a:b], edge[event])
        density = np.empty(len(cells))
        for i in range((len(cells) + 1) // 2):
            density[i] = density[-1 - i] = _median(np.concatenate((cells[i], cells[-1 - i])))
        for j in range(jet_offsets[event], jet_offsets[event + 1]):
            count = 0
            for k in range(jet_offsets[event], jet_offsets[event + 1]):
                if k != j and _distance2(jet_y[j], jet_phi[j], jet_y[k], jet_phi[k]) < 4 * radius**2:
                    near[count], count = k, count + 1
            for point in range(_CONE_POINTS):
                y, angle, taken = jet_y[j] + d_y[point], jet_phi[j] + d_phi[point], False
                for k in near[:count]:
                    other = _distance2(y, angle, jet_y[k], jet_phi[k])
                    taken |= (other < radius**2) & (other * jet_pt[j] ** 2 < (distance[point] * jet_pt[k]) ** 2)
                if not taken:
                    area[j] += point_area
                    if abs(y) < edge[event]:
                        offset[j] += (
                            point_area * density[min(int((y / edge[event] + 1) / 2 * len(cells)), len(cells) - 1)]
                        )
    return area, offset


@kernel
def _ghosts(offsets: Array, jet_y: Array, jet_phi: Array, reach: float, area: float) -> tuple[Array, Array, Array]:
    """The points of one fixed lattice that lie within `reach` of a jet: their offsets by event, rapidity and φ."""
    step = area / (2 * math.pi)
    number = np.arange(int(2 * _GHOST_RAPIDITY / step))
    y, phi = number * step - _GHOST_RAPIDITY, number * _GOLDEN_ANGLE % (2 * math.pi) - math.pi
    used_in, chosen, ends = np.full(len(y), -1), [0][:0], np.zeros(len(offsets), np.int64)
    for event in range(len(offsets) - 1):
        for j in range(offsets[event], offsets[event + 1]):
            first = max(int((jet_y[j] - reach + _GHOST_RAPIDITY) / step), 0)
            for i in range(first, min(first + int(2 * reach / step) + 2, len(y))):
                if used_in[i] != event and _distance2(y[i], phi[i], jet_y[j], jet_phi[j]) < reach**2:
                    used_in[i] = event
                    chosen.append(i)
        ends[event + 1] = len(chosen)
    index = np.array(chosen)
    return ends, y[index], phi[index]
