"""Radius search on the η–φ cylinder, shared by PUPPI, constituent subtraction and the networks."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numba
import numpy as np
from numpy.typing import NDArray

from coffea_pu.errors import InputError
from coffea_pu.jit import kernel

Array = NDArray[Any]

MAX_PAIRS = 100_000_000
"""The most pairs that one search compares. About half become edges: 100 times an event at pileup 200."""

_ETA_EDGE = np.float32(5.2)  # the outermost columns of the grid reach to infinity
_PI = np.float32(np.pi)
_TWO_PI = np.float32(2 * np.pi)
_SLACK = 1.001  # so that rounding never hides a neighbour in the next cell


class Neighbours(NamedTuple):
    """Edges sorted by target: target i owns `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    source: Array
    target: Array
    geometry: Array
    """One row an edge: Δη and Δφ (source minus target), ΔR, and 1, which lets a sum of rows count them."""


def search(eta: Array, phi: Array, event: Array, tier: Array, radii: Sequence[float], targets: Array) -> Neighbours:
    """Find, for each particle in `targets`, every other particle j of its event with ΔR < `radii[tier[j]]`.

    A particle with a negative tier is nobody's neighbour. `eta` and `phi` are float32 with |φ| ≤ π; `event` and
    `targets` are int32 and `tier` is int8. Sources are indices of particles, and targets are places in `targets`.
    """
    radius = np.asarray(radii, np.float32)
    rows = np.array([phi_rows(value) for value in radii], np.int32)
    columns = np.ceil(2 * _ETA_EDGE / np.maximum(radius / 4, 0.1)).astype(np.int32)
    members, starts, stops = _candidates(eta, phi, event, tier, radius, rows, columns, targets)
    pairs = int(stops.sum(dtype=np.int64) - starts.sum(dtype=np.int64))
    check_pairs(pairs)
    # One spare row, which the last rejected candidate is written to. Untouched rows take no memory.
    found = Neighbours(
        np.empty(len(targets) + 1, np.int32),
        np.empty(pairs + 1, np.int32),
        np.empty(pairs + 1, np.int32),
        np.empty((pairs + 1, 4), np.float32),
    )
    edges = _compare(eta, phi, targets, radius, members, eta[members], phi[members], starts, stops, *found)
    return Neighbours(found.offsets, found.source[:edges], found.target[:edges], found.geometry[:edges])


def phi_rows(radius: float) -> int:
    """How many strips in φ are each at least `radius` wide. With fewer than three, one strip serves."""
    rows = int(2 * np.pi / (radius * _SLACK))
    return min(rows, 256) if rows >= 3 else 1


def check_pairs(pairs: int) -> None:
    if pairs > MAX_PAIRS:
        raise InputError(f"an event is too dense: {pairs} pairs of nearby particles, and the limit is {MAX_PAIRS}")


def batches(costs: Array, budget: float) -> Iterator[tuple[int, int]]:
    """Ranges of consecutive events whose costs add up to at most `budget`, or that are one event."""
    total = np.concatenate([[0], np.cumsum(costs, dtype=np.float64)])
    start = 0
    while start < len(costs):
        stop = max(int(np.searchsorted(total, total[start] + budget, side="right")) - 1, start + 1)
        yield start, stop
        start = stop


@numba.njit(inline="always")
def _bin(position: float, bins: int) -> int:
    return min(max(np.int32(position * np.float32(bins)), np.int32(0)), np.int32(bins - 1))  # type: ignore[return-value]


@kernel
def _candidates(
    eta: Array, phi: Array, event: Array, tier: Array, radius: Array, rows: Array, columns: Array, targets: Array
) -> tuple[Array, Array, Array]:
    """Sort the sources into cells, and give each target the three runs of them, per tier, that can be in reach."""
    first_cell = np.zeros(len(radius) + 1, np.int64)
    first_cell[1:] = np.cumsum(rows * columns)
    per_event = first_cell[-1]
    spare = per_event * (event.max() + 1 if len(event) else 0)
    across = (phi + _PI) * (np.float32(1) / _TWO_PI)
    scale = np.float32(0.5) / _ETA_EDGE
    along = (eta + _ETA_EDGE) * scale

    sources = np.empty(len(eta) + 1, np.uint32)
    count = 0
    for i in range(len(eta)):
        sources[count] = i
        count += tier[i] >= 0
    cell = np.empty(count, np.uint64)
    first = np.zeros(spare + 2, np.uint32)
    for k in range(count):
        j = sources[k]
        own = np.uint8(tier[j])
        place = _bin(across[j], rows[own]) * columns[own] + _bin(along[j], columns[own])
        cell[k] = event[j] * per_event + first_cell[own] + place
        first[cell[k] + np.uint64(2)] += 1
    running = np.uint32(0)
    for c in range(len(first)):
        running += first[c]
        first[c] = running
    members = np.empty(count, np.int32)
    for k in range(count):
        slot = cell[k] + np.uint64(1)
        members[first[slot]] = sources[k]
        first[slot] += 1

    starts = np.zeros((len(radius), 3, len(targets)), np.uint32)
    stops = np.zeros((len(radius), 3, len(targets)), np.uint32)
    for t in range(len(radius)):
        reach, n_rows, n_columns = radius[t] * np.float32(_SLACK) * scale, rows[t], columns[t]
        for k in range(len(targets)):
            j = np.uint32(targets[k])
            low, high = _bin(along[j] - reach, n_columns), _bin(along[j] + reach, n_columns)
            row = _bin(across[j], n_rows)
            row = row - 1 if row > 0 else n_rows - 1
            for step in range(min(n_rows, 3)):
                base = event[j] * per_event + first_cell[t] + row * n_columns
                starts[t, step, k] = first[np.uint64(base + low)]
                stops[t, step, k] = first[np.uint64(base + high + 1)]
                row = row + 1 if row + 1 < n_rows else 0
    return members, starts, stops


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
    geometry: Array,
) -> int:
    # Every candidate is written and only the count depends on the test: a branch here would be unpredictable.
    # The indices are unsigned, which spares numba's handling of negative ones.
    edge = np.uint64(0)
    offsets[0] = 0
    for k in range(len(targets)):
        i = targets[k]
        own_eta, own_phi = eta[i], phi[i]
        for t in range(len(radius)):
            limit = radius[t] * radius[t]
            for step in range(3):
                for j in range(np.uint64(starts[t, step, k]), np.uint64(stops[t, step, k])):
                    d_eta = member_eta[j] - own_eta
                    d_phi = member_phi[j] - own_phi
                    d_phi -= _TWO_PI * np.rint(d_phi * (np.float32(1) / _TWO_PI))
                    squared = d_eta * d_eta + d_phi * d_phi
                    source[edge], target[edge] = members[j], k
                    geometry[edge, 0], geometry[edge, 1], geometry[edge, 2] = d_eta, d_phi, squared
                    edge += np.uint64((squared < limit) & (members[j] != i))
        offsets[k + 1] = edge
    for e in range(np.int64(edge)):
        geometry[e, 2], geometry[e, 3] = np.sqrt(geometry[e, 2]), 1
    return int(edge)
