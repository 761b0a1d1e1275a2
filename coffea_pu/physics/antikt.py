"""Anti-kt (arXiv:0802.1189) in the E scheme. It gives FastJet's jets, several times faster.

Each pseudojet has a partner, or the beam, and a key that is the distance to it. For every pair, one of the two has a
key no larger than their distance. So the least key is the next step, unless its partner is gone, and only then is that
key found anew. Most particles are taken by a harder one before their turn comes, so a step costs about one search.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from coffea_pu.kernels.jit import inlined, inner, kernel
from coffea_pu.record.particles import Array

_MAX_RAPIDITY, _MIN_CELL = 6.0, 0.3  # the outermost cells reach to infinity
_STEP = 8  # a search runs on to a multiple of this, so that no scalar remainder is left
_NOWHERE, _NO_KEY = 1e100, np.iinfo(np.int64).max
_RAPIDITY, _PHI, _INVERSE = range(3)


class Grid(NamedTuple):
    """Strips in φ that are at least the radius wide, each cut into cells in rapidity."""

    radius: float
    strips: int
    cells: int

    @classmethod
    def of(cls, radius: float) -> Grid:
        size = max(radius * 1.001, _MIN_CELL)
        strips = int(2 * math.pi / size)
        return cls(float(radius), strips if strips >= 3 else 1, math.ceil(4 * _MAX_RAPIDITY / size))


class Slots(NamedTuple):
    """An event's particles, sorted by cell; then, after a gap, room for the pseudojets that are merged from them."""

    place: Array
    """Rows of rapidity, φ and 1 / pT². An empty slot's rapidity is far from all others."""
    momentum: Array
    particle: Array
    """One of those that the slot holds."""
    first: Array
    """Where each cell starts."""


class Clustered(NamedTuple):
    offsets: Array
    """Of the jets, by event."""
    momentum: Array
    """Rows of their px, py, pz and E."""
    jet: Array
    """Of each particle."""
    history: Array
    """One step a particle: a particle of the pseudojet that ended, and one of that which it joined, or −1 − its jet."""


def anti_kt(offsets: Array, vectors: Array, radius: float) -> Clustered:
    """From rows of px, py, pz and E with pT > 0."""
    px, py, pz, energy = vectors
    rapidity, phi = rapidity_of(px, py, pz, energy), np.arctan2(py, px)  # numpy's are vectorised
    jets, jet, history = np.empty((len(phi), 4)), np.empty(len(phi), np.int64), np.empty((len(phi), 2), np.int64)
    jet_offsets = np.zeros(len(offsets), np.int64)
    _cluster(offsets, vectors, rapidity, phi, Grid.of(radius), jet_offsets, jets, jet, history)
    return Clustered(jet_offsets, jets[: jet_offsets[-1]].T, jet, history)


@kernel
def _cluster(
    offsets: Array, vectors: Array, rapidity: Array, phi: Array, grid: Grid,
    jet_offsets: Array, jets: Array, jet: Array, history: Array,
) -> None:  # fmt: skip
    for event in range(len(offsets) - 1):
        start, stop = offsets[event], offsets[event + 1]
        slots = _sorted_by_cell(vectors, rapidity, phi, start, stop, grid)
        jet_offsets[event + 1] = _recombine(slots, grid, jets, jet_offsets[event], history[start:stop])
        for step in range(stop - 1, start - 1, -1):
            joined = history[step, 1]
            jet[history[step, 0]] = jet[joined] if joined >= 0 else -1 - joined


@inner
def _sorted_by_cell(vectors: Array, rapidity: Array, phi: Array, start: int, stop: int, grid: Grid) -> Slots:
    count = stop - start
    size = count + count // 2 + 2 * _STEP
    place, momentum, particle = np.empty((3, size)), np.empty((size, 4)), np.empty(size, np.int64)
    first, cell = np.zeros(grid.strips * grid.cells + 2, np.int64), np.empty(count, np.int64)
    for slot in range(size):
        place[_RAPIDITY, slot], place[_PHI, slot], place[_INVERSE, slot] = _NOWHERE, 0.0, 1.0
    for k in range(count):
        cell[k] = _strip(grid, phi[start + k]) * grid.cells + _cell(grid, rapidity[start + k]) + 1
        first[cell[k] + 1] += 1
    for k in range(1, len(first)):
        first[k] += first[k - 1]
    for k in range(count):
        slot, i = first[cell[k]], start + k
        first[cell[k]] += 1
        for component in range(4):
            momentum[slot, component] = vectors[component, i]
        particle[slot], place[_RAPIDITY, slot], place[_PHI, slot] = i, rapidity[i], phi[i]
        place[_INVERSE, slot] = 1 / (vectors[0, i] ** 2 + vectors[1, i] ** 2)
    return Slots(place, momentum, particle, first)


@inner
def _recombine(slots: Slots, grid: Grid, jets: Array, found: int, history: Array) -> int:
    """Write an event's history, and its jets from row `found` on. Returns where its jets end."""
    place, momentum, particle, first = slots
    count, size, leaves = first[-1], len(particle), 1
    merged = end = count + _STEP
    while leaves < size:
        leaves *= 2
    # A tournament: node n holds the least of nodes 2n and 2n + 1. The leaves are the keys, marked with their slots.
    tree, mask = np.empty(2 * leaves, np.int64), leaves - 1
    for node in range(2 * leaves):
        tree[node] = _NO_KEY
    partner, chosen_at, changed_at = np.empty(size, np.int64), np.zeros(size, np.int64), np.zeros(size, np.int64)
    for slot in range(count):
        tree[leaves + slot], partner[slot] = _nearest(place, slot, first, grid, merged, end, mask)
    for node in range(leaves - 1, 0, -1):
        tree[node] = min(tree[2 * node], tree[2 * node + 1])

    free, freed, step = np.empty(size, np.int64), 0, 0
    while step < count:
        a = tree[1] & mask
        b = partner[a]
        if changed_at[b] <= chosen_at[a]:
            a, b = max(a, b), min(a, b)  # so that a merged pseudojet keeps its slot
            history[step, 0], history[step, 1] = particle[b], particle[a] if a != b else -1 - found
            step += 1
            changed_at[a] = changed_at[b] = step
            _vacate(place, tree, b)
            free[freed] = b
            freed += b >= merged
            if a == b:
                for component in range(4):
                    jets[found, component] = momentum[a, component]
                found += 1
                continue
            slot = a
            if a < merged:
                _vacate(place, tree, a)
                slot, freed, end = (free[freed - 1], freed - 1, end) if freed else (end, 0, end + 1)
            for component in range(4):
                momentum[slot, component] = momentum[a, component] + momentum[b, component]
            particle[slot], changed_at[slot], a = particle[a], step, slot
            _locate(place, momentum, a)
        key, partner[a] = _nearest(place, a, first, grid, merged, end, mask)
        chosen_at[a] = step
        _replay(tree, a, key)
    return found


@inlined
def _nearest(place: Array, slot: int, first: Array, grid: Grid, merged: int, end: int, mask: int) -> tuple[int, int]:
    """A slot's key, and its partner, which for the beam is itself.

    A particle answers only for the pairs in which it is the harder. A merged pseudojet is new to its neighbours, so it
    answers for all of its pairs.
    """
    rapidity, phi, inverse = place[_RAPIDITY, slot], place[_PHI, slot], place[_INVERSE, slot]
    least_inverse, place[_RAPIDITY, slot] = inverse if slot < merged else 0.0, _NOWHERE
    best = _marked(grid.radius * grid.radius * inverse, slot, mask)
    low, high = _cell(grid, rapidity - 1.001 * grid.radius), _cell(grid, rapidity + 1.001 * grid.radius) + 1
    strip = _strip(grid, phi) - 1
    for run in range(min(grid.strips, 3) + (end > merged)):
        start, stop = merged, end
        if run < min(grid.strips, 3):
            row = (strip + run + grid.strips * ((strip + run < 0) - (strip + run >= grid.strips))) * grid.cells
            start, stop = first[row + low], first[row + high]
        for other in range(np.uint64(start), np.uint64(start + (stop - start + _STEP - 1) // _STEP * _STEP)):
            d_rapidity, d_phi = place[_RAPIDITY, other] - rapidity, abs(place[_PHI, other] - phi)
            d_phi = min(d_phi, 2 * math.pi - d_phi)
            scale = min(inverse, max(place[_INVERSE, other], least_inverse))
            best = min(best, _marked((d_rapidity * d_rapidity + d_phi * d_phi) * scale, other, mask))
    place[_RAPIDITY, slot] = rapidity
    return best & ~mask | slot, best & mask


@inlined
def _marked(distance: float, slot: Any, mask: int) -> Any:
    """Positive floats order as their bits do. The last few, a part in 10¹² at 3,000 particles, give way to a slot."""
    return np.float64(distance).view(np.int64) & ~mask | np.int64(slot)


@inlined
def _replay(tree: Array, slot: int, key: int) -> None:
    node = np.uint64(len(tree) // 2 + slot)
    while node:
        tree[node] = key
        key, node = min(key, tree[node ^ np.uint64(1)]), node >> np.uint64(1)


@inlined
def _vacate(place: Array, tree: Array, slot: int) -> None:
    place[_RAPIDITY, slot] = _NOWHERE
    _replay(tree, slot, _NO_KEY)


@inlined
def _locate(place: Array, momentum: Array, slot: int) -> None:
    px, py, pz, energy = momentum[slot, 0], momentum[slot, 1], momentum[slot, 2], momentum[slot, 3]
    place[_RAPIDITY, slot], place[_PHI, slot] = rapidity_of(px, py, pz, energy), math.atan2(py, px)
    place[_INVERSE, slot] = 1 / (px * px + py * py)


@inlined
def rapidity_of(px: Any, py: Any, pz: Any, energy: Any) -> Any:
    """With a mass squared that rounding has made negative taken as zero."""
    mt_squared = np.maximum(px * px + py * py, (energy + pz) * (energy - pz))
    return np.copysign(np.log((energy + np.abs(pz)) ** 2 / mt_squared) / 2, pz)


@inlined
def _strip(grid: Grid, phi: float) -> int:
    return min(int((phi + math.pi) * (grid.strips / (2 * math.pi))), grid.strips - 1)


@inlined
def _cell(grid: Grid, rapidity: float) -> int:
    return int(min(max(0.0, (rapidity + _MAX_RAPIDITY) * (grid.cells / (2 * _MAX_RAPIDITY))), grid.cells - 1.0))


@inlined
def squared_distance(d_rapidity: float, d_phi: float) -> float:
    return d_rapidity**2 + (math.pi - abs(math.pi - abs(d_phi))) ** 2
