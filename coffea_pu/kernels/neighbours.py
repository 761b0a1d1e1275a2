"""Radius search on the η–φ cylinder, as a list of edges: for the networks and constituent subtraction."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from coffea_pu.errors import InputError
from coffea_pu.kernels.jit import kernel

Array = NDArray[Any]

MAX_PAIRS = 64_000_000
"""The most pairs that one search compares: 8,000 particles in one place, which take the paper's network 1 GB."""

_ROWS, _COLUMNS = 46, 104  # cells of 0.137 in φ by 0.1 in η
_ETA_EDGE = np.float32(5.2)  # the outermost columns reach to infinity
_LANES = 32  # short loops run on to a multiple of this, so that no scalar remainder is left
_PI = np.float32(np.pi)
_TWO_PI = np.float32(2 * np.pi)
SLACK = 1.001
"""So that rounding never hides a neighbour in the next cell."""


class Neighbours(NamedTuple):
    """Edges sorted by target: target i owns `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    source: Array
    target: Array
    delta_r: Array
    seam: Array
    """The few edges that cross φ = ±π, in order. On all others, Δφ is the plain difference."""


def too_dense(limit: int) -> str:
    return f"the event is too dense: it has over {limit:,} pairs of nearby particles"


def search(
    eta: Array, phi: Array, event: Array, tier: Array, radii: Sequence[float], targets: Array, limit: int = MAX_PAIRS
) -> Neighbours:
    """Find, for each particle in `targets`, every other particle j of its event with ΔR < `radii[tier[j]]`.

    A particle with a negative tier is nobody's neighbour. `eta` and `phi` are float32 with |φ| ≤ π; `event` and
    `targets` are int32 and `tier` is int8. Sources are indices of particles, and targets are places in `targets`.
    """
    radius = np.asarray(radii, np.float32)
    first, *members = _strips(eta, phi, event, tier, radius)
    starts, stops = _runs(eta, phi, event, radius, targets, first)
    pairs = int(stops.sum(dtype=np.int64) - starts.sum(dtype=np.int64))
    if pairs > limit:
        raise InputError(too_dense(limit))
    # One spare edge, which the last rejected candidate is written to. What is not touched takes no memory.
    offsets, delta_r = np.empty(len(targets) + 1, np.int32), np.empty(pairs + 1, np.float32)
    source, target, seam = (np.empty(pairs + _LANES, np.int32) for _ in range(3))
    found = Neighbours(offsets, source, target, delta_r, seam)
    edges, crossings = _compare(eta, phi, targets, radius, *members, starts, stops, *found)
    return Neighbours(offsets, source[:edges], target[:edges], delta_r[:edges], seam[:crossings])


def batches(costs: Array, budget: float) -> Iterator[tuple[int, int]]:
    """Ranges of consecutive events whose costs add up to at most `budget`, or that are one event."""
    total = np.concatenate([[0], np.cumsum(costs, dtype=np.float64)])
    start = 0
    while start < len(costs):
        stop = max(int(np.searchsorted(total, total[start] + budget, side="right")) - 1, start + 1)
        yield start, stop
        start = stop


@numba.njit(inline="always")
def _row(phi: Any) -> Any:
    return min(np.int32((phi + _PI) * np.float32(_ROWS / _TWO_PI)), np.int32(_ROWS - 1))


@numba.njit(inline="always")
def _column(eta: Any) -> Any:
    place = (eta + _ETA_EDGE) * np.float32(_COLUMNS / (2 * _ETA_EDGE))
    return np.int32(min(max(np.float32(0), place), np.float32(_COLUMNS - 1)))  # in this order, NaN gives 0


@numba.njit(inline="always")
def _padded(count: Any) -> Any:
    return (count + np.uint64(_LANES - 1)) // np.uint64(_LANES) * np.uint64(_LANES)


@kernel
def _strips(eta: Array, phi: Array, event: Array, tier: Array, radius: Array) -> tuple[Array, Array, Array, Array]:
    """Copy each source into every strip of φ that it reaches, and sort the copies by tier, event, strip and η.

    A target then finds all its candidates of a tier in one run, with φ already carried across ±π. Returns where
    each cell starts, and the copies' index, η and φ. Indices are unsigned, to spare numba's care for negative ones.
    """
    events = event.max() + 1 if len(event) else 0
    reach = np.ceil(radius * np.float32(SLACK * _ROWS / _TWO_PI)).astype(np.int64)
    first = np.zeros(len(radius) * events * _ROWS * _COLUMNS + 2, np.uint32)
    sources, bounds = np.empty(len(eta) + 1, np.uint32), np.zeros(len(radius) + 1, np.uint64)
    for t in range(len(radius)):
        count = bounds[t]
        for j in range(len(eta)):
            sources[count] = j
            count += np.uint64(tier[j] == t)
        bounds[t + 1] = count

    # A counting sort. A strip holds what the rows within reach of it hold.
    cell, counts = np.empty(len(eta), np.uint32), np.zeros(len(first) - 2, np.uint32)
    for t in range(len(radius)):
        for j in sources[bounds[t] : bounds[t + 1]]:
            cell[j] = ((t * events + event[j]) * _ROWS + _row(phi[j])) * _COLUMNS + _column(eta[j])
            counts[cell[j]] += 1
    for strip in range(len(radius) * events * _ROWS):
        t, row = strip // (events * _ROWS), strip % _ROWS
        for step in range(-reach[t], reach[t] + 1):
            to, of = np.uint64(strip * _COLUMNS + 2), np.uint64((strip - row + (row + step) % _ROWS) * _COLUMNS)
            for column in range(np.uint64(_COLUMNS)):
                first[to + column] += counts[of + column]
    total = np.uint32(0)
    for c in range(len(first)):
        total += first[c]
        first[c] = total
    members = np.zeros(total + _LANES, np.int32)
    member_eta, member_phi = np.zeros(len(members), np.float32), np.zeros(len(members), np.float32)
    for t in range(len(radius)):
        steps = reach[t]
        for j in sources[bounds[t] : bounds[t + 1]]:
            source_eta, source_phi, row, home = eta[j], phi[j], _row(phi[j]), cell[j] + 1
            for step in range(-steps, steps + 1):
                turns = (row + step < 0) - (row + step >= _ROWS)
                place = np.uint64(home + (step + turns * _ROWS) * _COLUMNS)
                slot = first[place]
                first[place] = slot + 1
                members[slot], member_eta[slot], member_phi[slot] = (
                    j,
                    source_eta,
                    source_phi + np.float32(turns) * _TWO_PI,
                )
    return first, members, member_eta, member_phi


@kernel
def _runs(eta: Array, phi: Array, event: Array, radius: Array, targets: Array, first: Array) -> tuple[Array, Array]:
    """For each target and tier, where the sources that can be in reach start and stop."""
    starts, stops = np.empty((len(targets), len(radius)), np.uint32), np.empty((len(targets), len(radius)), np.uint32)
    for t in range(len(radius)):
        reach, cells = radius[t] * np.float32(SLACK), first[t * (len(first) - 2) // len(radius) :]
        for k in range(len(targets)):
            i = np.uint32(targets[k])
            strip = (event[i] * _ROWS + _row(phi[i])) * _COLUMNS
            starts[k, t] = cells[np.uint64(strip + _column(eta[i] - reach))]
            stops[k, t] = cells[np.uint64(strip + _column(eta[i] + reach) + 1)]
    return starts, stops


@kernel
def _compare(
    eta: Array,
    phi: Array,
    targets: Array,
    radius: Array,
    members: Array,
    member_eta: Array,
    member_phi: Array,
    starts: Array,
    stops: Array,
    offsets: Array,
    source: Array,
    target: Array,
    delta_r: Array,
    seam: Array,
) -> tuple[int, int]:
    edge, crossings, near_seam = np.uint64(0), np.uint64(0), _PI - radius.max() * SLACK
    squared = np.empty(len(members), np.float32)
    offsets[0] = 0
    for k in range(len(targets)):
        i, start = targets[k], edge
        target_eta, target_phi = eta[i], phi[i]
        for t in range(len(radius)):
            run, count, limit = np.uint64(starts[k, t]), np.uint64(stops[k, t] - starts[k, t]), radius[t] * radius[t]
            for j in range(_padded(count)):
                d_eta, d_phi = member_eta[run + j] - target_eta, member_phi[run + j] - target_phi
                squared[j] = d_eta * d_eta + d_phi * d_phi if members[run + j] != i else limit
            # Every candidate is written and only the count depends on the test: a branch would be unpredictable.
            for j in range(count):
                value = squared[j]
                source[edge], delta_r[edge] = members[run + j], value
                edge += np.uint64(value < limit)
        for e in range(_padded(edge - start)):
            target[start + e] = k
        offsets[k + 1] = edge
        if abs(target_phi) > near_seam:
            for e in range(start, edge):
                seam[crossings] = e
                crossings += np.uint64(abs(phi[np.uint32(source[e])] - target_phi) > _PI)
    for e in range(np.int64(edge)):
        delta_r[e] = np.sqrt(delta_r[e])
    return int(edge), int(crossings)
