"""Jet areas, the pileup density ρ, and the subtraction of their product (arXiv:0707.1378)."""

import math

import numpy as np

from coffea_pu.kernels.jit import inner, kernel
from coffea_pu.kernels.order import median
from coffea_pu.methods import grid
from coffea_pu.methods.calling import Method
from coffea_pu.methods.chs import CHS
from coffea_pu.physics.antikt import squared_distance
from coffea_pu.physics.ghosts import GOLDEN_ANGLE
from coffea_pu.physics.jets import Clustering, FoundJets, Jets
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

RHO_CELL, RHO_RAPIDITY = 0.55, 5.0
"""The grid of CMS's `fixedGridRhoFastjetAll`."""

_CONE_POINTS, _SUBTRACTED_PT = 48, 5.0


def needs_subtraction(method: Method) -> bool:
    """Whether a method leaves the neutral pileup in its jets by design."""
    return isinstance(method, CHS)


def rho(events: Events) -> Array:
    """Each event's median pT per unit area, of all its particles."""
    flat = events.flat
    edge = np.minimum(events.max_eta, RHO_RAPIDITY)
    return events.memo("rho", lambda: _rho(flat.offsets, flat.rapidity, flat.phi, flat.pt, edge))


def offsets(events: Events, weights: Array, jets: Jets, radius: float) -> tuple[Array, Array]:
    """Each jet's area, and the pT that the weighted pileup leaves in it, for jets that have no calibration.

    A point within the radius of several jets goes to that of least ΔR/pT, which is anti-kt's boundary between two
    hard jets. The density is the median of the cells at the point's |rapidity|: CHS leaves more beyond the tracker.
    """
    flat, edge = events.flat, np.minimum(events.max_eta, RHO_RAPIDITY)
    particles = (flat.offsets, flat.rapidity, flat.phi, flat.pt * weights)
    number, (area, offset) = np.arange(_CONE_POINTS), np.zeros((2, len(jets.pt)))
    distance = radius * np.sqrt((number + 0.5) / _CONE_POINTS)
    points = distance * [np.ones(_CONE_POINTS), np.cos(number * GOLDEN_ANGLE), np.sin(number * GOLDEN_ANGLE)]
    _offsets(*particles, edge, jets.offsets, jets.pt, _rapidity(jets), jets.phi, radius, points, area, offset)
    return area, offset


def subtracted(events: Events, weights: Array, clustering: Clustering, radius: float, min_pt: float) -> FoundJets:
    """The jets with their four-vectors scaled to pT − ρA, as CMS does; those with nothing left are dropped."""
    found = FoundJets.of(clustering, radius, _SUBTRACTED_PT)
    offset = offsets(events, weights, found.raw, radius)[1]
    return found.scaled(1 - offset / found.raw.pt, max(min_pt, 1e-3))[0]


def _rapidity(jets: Jets) -> Array:
    return np.arcsinh(np.sinh(jets.eta) * jets.pt / np.hypot(jets.pt, jets.mass))


@inner
def _densities(rapidity: Array, phi: Array, pt: Array, edge: float) -> Array:
    """One event's pT per unit area in cells, one slice of rapidity after another."""
    cells = grid.cell_values(rapidity, phi, pt, edge, RHO_CELL, True)
    for cell in range(len(cells)):
        cells[cell] *= len(cells) / (4 * math.pi * edge)
    return cells


@kernel
def _rho(offsets: Array, rapidity: Array, phi: Array, pt: Array, edge: Array) -> Array:
    found = np.empty(len(edge))
    for event in range(len(edge)):
        a, b = offsets[event], offsets[event + 1]
        found[event] = median(_densities(rapidity[a:b], phi[a:b], pt[a:b], edge[event]))
    return found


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
    points: Array,
    area: Array,
    offset: Array,
) -> None:
    near, point_area = np.empty(len(jet_pt), np.int64), math.pi * radius**2 / _CONE_POINTS
    distance, d_y, d_phi = points[0], points[1], points[2]
    for event in range(len(edge)):
        a, b = offsets[event], offsets[event + 1]
        cells, (slices, size) = (
            _densities(rapidity[a:b], phi[a:b], pt[a:b], edge[event]),
            grid.shape(edge[event], RHO_CELL),
        )
        density, both_sides = np.empty(slices), np.empty(2 * size)
        for i in range((slices + 1) // 2):
            for k in range(size):
                both_sides[k], both_sides[size + k] = cells[i * size + k], cells[(slices - 1 - i) * size + k]
            density[i] = density[-1 - i] = median(both_sides)
        for j in range(jet_offsets[event], jet_offsets[event + 1]):
            count = 0
            for k in range(jet_offsets[event], jet_offsets[event + 1]):
                if k != j and squared_distance(jet_y[j] - jet_y[k], jet_phi[j] - jet_phi[k]) < 4 * radius**2:
                    near[count], count = k, count + 1
            for point in range(_CONE_POINTS):
                y, angle, taken = jet_y[j] + d_y[point], jet_phi[j] + d_phi[point], False
                for k in near[:count]:
                    other = squared_distance(y - jet_y[k], angle - jet_phi[k])
                    taken |= (other < radius**2) & (other * jet_pt[j] ** 2 < (distance[point] * jet_pt[k]) ** 2)
                if not taken:
                    area[j] += point_area
                    if abs(y) < edge[event]:
                        offset[j] += point_area * density[min(int((y / edge[event] + 1) / 2 * slices), slices - 1)]
