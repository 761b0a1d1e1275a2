"""One event's targets in tiles of 16 that lie close together on the η–φ cylinder, and the sources near each tile.

A kernel compares one source with a whole tile at once (`simd`), and adds up as it goes. No list of edges is made, so
memory grows only with the particles. Indices are unsigned, to spare numba's care for negative ones.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from coffea_pu.kernels import simd
from coffea_pu.kernels.jit import inlined, inner, kernel
from coffea_pu.kernels.neighbours import SLACK, Array, too_dense
from coffea_pu.kernels.simd import LANES

MAX_PAIRS = 1_000_000_000
"""The most pairs that one sum compares: 30,000 particles in one place, which take about a second."""

TOO_DENSE = too_dense(MAX_PAIRS)

_CELLS, _MAX_STRIPS = 128, 32
_PI = np.float32(math.pi)


class Tiles(NamedTuple):
    slots: Array
    """The targets, by strip of φ and then by η. A strip fills its last tile by repeating its last target."""
    strips: Array
    """Strip s owns `slots[strips[s]:strips[s + 1]]`."""


class Nearby(NamedTuple):
    """All the sources in reach of tile t, and some more, are `members[starts[t]:stops[t]]`."""

    members: Array
    starts: Array
    stops: Array
    too_dense: bool


@inlined
def delta_phi(a: Any, b: Any) -> Any:
    """|Δφ|, in lanes."""
    difference = simd.absolute(a - b)
    return simd.minimum(difference, 2 * math.pi - difference)


@inlined
def _cell(eta: Any) -> Any:
    """Cells are 1/12 wide, but the outermost reach to infinity."""
    place = eta * np.float32(12) + np.float32(_CELLS / 2)
    return np.uint32(min(max(np.float32(0), place), np.float32(_CELLS - 1)))  # in this order, NaN gives 0


@inner
def _by_eta(eta: Array, particles: Array) -> tuple[Array, Array]:
    """A counting sort, and where each cell starts in it."""
    first, cells = np.zeros(_CELLS + 2, np.uint32), np.empty(len(particles), np.uint32)
    for k in range(len(particles)):
        cells[k] = _cell(eta[particles[k]]) + 1
        first[cells[k] + np.uint32(1)] += 1
    for cell in range(1, len(first)):
        first[cell] += first[cell - 1]
    ordered = np.empty(len(particles), np.uint32)
    for k in range(len(particles)):
        ordered[first[cells[k]]] = particles[k]
        first[cells[k]] += 1
    return ordered, first


@inner
def tile(eta: Array, phi: Array, targets: Array) -> Tiles:
    """`targets` are uint32, and not none. There are as many strips as make the tiles about square."""
    ordered, _ = _by_eta(eta, targets)
    span = max(1.0, eta[ordered[-1]] - eta[ordered[0]])
    count = min(int(math.sqrt(len(targets) / LANES * 2 * math.pi / span)) + 1, _MAX_STRIPS)
    strip, filled = np.empty(len(targets), np.uint32), np.zeros(count, np.uint32)
    for k in range(len(ordered)):
        strip[k] = min(np.uint32((phi[ordered[k]] + _PI) * np.float32(count / (2 * math.pi))), np.uint32(count - 1))
        filled[strip[k]] += 1
    strips = np.zeros(count + 1, np.uint32)
    for s in range(count):
        strips[s + 1] = strips[s] + (filled[s] + LANES - 1) // LANES * LANES
        filled[s] = strips[s]
    slots = np.empty(np.int64(strips[count]), np.uint32)
    for k in range(len(ordered)):
        slots[filled[strip[k]]] = ordered[k]
        filled[strip[k]] += 1
    for s in range(count):
        for slot in range(np.int64(filled[s]), np.int64(strips[s + 1])):
            slots[slot] = slots[slot - 1]
    return Tiles(slots, strips)


@inner
def nearby(tiles: Tiles, eta: Array, phi: Array, sources: Array, reach: float) -> Nearby:
    ordered, first = _by_eta(eta, sources)
    count, pairs, found, margin = len(tiles.strips) - 1, np.int64(0), np.uint32(0), np.float32(reach * SLACK)
    members, before = np.empty(count * len(sources) + 1, np.uint32), np.empty(len(sources) + 1, np.uint32)
    starts, stops = np.empty(len(tiles.slots) // LANES, np.uint32), np.empty(len(tiles.slots) // LANES, np.uint32)
    ordered_phi = gather(phi, ordered)
    for s in range(count):
        centre, half = np.float32((2 * s + 1) * math.pi / count - math.pi), np.float32(math.pi / count) + margin
        for k in range(len(ordered)):  # every source is written, and only the count depends on the test
            before[k], members[found] = found, ordered[k]
            found = np.uint32(found + (abs(abs(ordered_phi[k] - centre) - _PI) >= _PI - half))
        before[len(ordered)] = found
        for t in range(np.int64(tiles.strips[s]) // LANES, np.int64(tiles.strips[s + 1]) // LANES):
            low = high = eta[tiles.slots[t * LANES]]
            for slot in range(t * LANES, (t + 1) * LANES):
                low, high = min(low, eta[tiles.slots[slot]]), max(high, eta[tiles.slots[slot]])
            starts[t], stops[t] = before[first[_cell(low - margin)]], before[first[_cell(high + margin) + 1]]
            pairs += LANES * np.int64(stops[t] - starts[t])
    return Nearby(members, starts, stops, bool(pairs > MAX_PAIRS))


@inner
def gather(values: Array, index: Array) -> Array:
    """`values[index]` of float32, without numba's checks."""
    taken = np.empty(len(index), np.float32)
    for k in range(len(index)):
        taken[k] = values[index[k]]
    return taken


@kernel
def where(mask: Array) -> Array:
    """The uint32 indices at which `mask` holds, without a branch."""
    index, count = np.empty(len(mask) + 1, np.uint32), np.uint64(0)
    for k in range(len(mask)):
        index[count] = k
        count += np.uint64(mask[k])
    return index[: np.int64(count)]
