"""Active jet areas (arXiv:0802.1188), from the history of anti-kt.

Ghosts do not change that history, so they need not take part in it. Each pseudojet would have taken the ghosts that
were nearer to it than the step that ended it. A ghost goes to the one that would have taken it first.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from coffea_pu.kernels.jit import inlined, kernel
from coffea_pu.physics.antikt import rapidity_of, squared_distance
from coffea_pu.record.particles import Array

GOLDEN_ANGLE = math.pi * (3 - math.sqrt(5))
"""A lattice that turns by it is even, and lines up with no detector's."""

_GHOST_AREA, _GHOSTS_PER_CONE, _RAPIDITY = 0.01, 100, 10.0
_BAND = 89  # ghosts in a band of rapidity. Those of a Fibonacci number lie nearly evenly in φ
_MARGIN = 1.2  # in places: how far from its even place one of them may lie


class Lattice(NamedTuple):
    area: float
    rapidity: Array
    phi: Array
    """One row a band, by rising φ."""


@cache
def _lattice(area: float) -> Lattice:
    step = area / (2 * math.pi)
    number = np.arange(int(2 * _RAPIDITY / step / _BAND) * _BAND).reshape(-1, _BAND)
    phi = number * GOLDEN_ANGLE % (2 * math.pi) - math.pi
    order = phi.argsort(axis=1)
    return Lattice(area, *(np.take_along_axis(each, order, 1) for each in (number * step - _RAPIDITY, phi)))


def active_areas(offsets: Array, vectors: Array, history: Array, jet: Array, jets: int, radius: float) -> Array:
    """Of each of the `jets` that `anti_kt` found in these vectors."""
    lattice, areas = _lattice(min(_GHOST_AREA, math.pi * radius**2 / _GHOSTS_PER_CONE)), np.zeros(jets)
    places = np.stack([rapidity_of(*vectors), np.arctan2(vectors[1], vectors[0])], axis=1)
    _share_out(offsets, vectors.T.copy(), places, history, jet, radius, lattice, areas)
    return areas


@kernel
def _share_out(
    offsets: Array, momentum: Array, place: Array, history: Array, jet: Array, radius: float, lattice: Lattice,
    areas: Array,
) -> None:  # fmt: skip
    """Replay each event's history in `momentum` and `place`. The time is the largest distance of any step so far."""
    taken_at, owner = np.empty(lattice.phi.shape), np.empty(lattice.phi.shape, np.int64)
    born_at = np.zeros(len(jet))
    for event in range(len(offsets) - 1):
        if offsets[event] == offsets[event + 1]:
            continue
        low, high = math.inf, -math.inf
        for i in range(offsets[event], offsets[event + 1]):
            low, high = min(low, place[i, 0]), max(high, place[i, 0])
        first, last = _band(lattice, low - radius), _band(lattice, high + radius) + 1
        for band in range(first, last):
            for ghost in range(_BAND):
                taken_at[band, ghost], owner[band, ghost] = math.inf, -1
        now = 0.0
        for step in range(offsets[event], offsets[event + 1]):
            ended, joined = history[step, 0], history[step, 1]
            if joined < 0:
                distance = radius**2 / _pt_squared(momentum, ended)
            else:
                apart = squared_distance(place[ended, 0] - place[joined, 0], place[ended, 1] - place[joined, 1])
                distance = apart / max(_pt_squared(momentum, ended), _pt_squared(momentum, joined))
            now = max(now, distance)
            for side in range(2 if joined >= 0 else 1):
                i = history[step, side]
                pt_squared = _pt_squared(momentum, i)
                reach = min(pt_squared * (now if now > born_at[i] else distance), radius**2)
                _take(lattice, place[i, 0], place[i, 1], reach, 1 / pt_squared, born_at[i], jet[i], taken_at, owner)
            if joined >= 0:
                for component in range(4):
                    momentum[joined, component] += momentum[ended, component]
                px, py, pz, energy = momentum[joined, 0], momentum[joined, 1], momentum[joined, 2], momentum[joined, 3]
                place[joined, 0], place[joined, 1] = rapidity_of(px, py, pz, energy), math.atan2(py, px)
                born_at[joined] = now
        for band in range(first, last):
            for ghost in range(_BAND):
                if owner[band, ghost] >= 0:
                    areas[owner[band, ghost]] += lattice.area


@inlined
def _take(
    lattice: Lattice, rapidity: float, phi: float, reach: float, inverse: float, born_at: float, jet: int,
    taken_at: Array, owner: Array,
) -> None:  # fmt: skip
    """For one pseudojet, the ghosts within the squared distance `reach` that none takes earlier."""
    half = math.sqrt(reach)
    middle, places = (phi + math.pi) * (_BAND / (2 * math.pi)) - 0.5, half * (_BAND / (2 * math.pi)) + _MARGIN
    start = int(middle - places + _BAND + 1) % _BAND
    count = min(int(2 * places) + 1, _BAND)
    for band in range(_band(lattice, rapidity - half), _band(lattice, rapidity + half) + 1):
        for begin, end in ((start, min(start + count, _BAND)), (0, max(start + count - _BAND, 0))):
            for ghost in range(np.uint64(begin), np.uint64(end)):
                squared = squared_distance(lattice.rapidity[band, ghost] - rapidity, lattice.phi[band, ghost] - phi)
                at = max(squared * inverse, born_at)
                if squared < reach and at < taken_at[band, ghost]:
                    taken_at[band, ghost], owner[band, ghost] = at, jet


@inlined
def _band(lattice: Lattice, rapidity: float) -> int:
    return int(min(max((rapidity + _RAPIDITY) * (2 * math.pi / _BAND) / lattice.area, 0.0), len(lattice.phi) - 1.0))


@inlined
def _pt_squared(momentum: Array, i: int) -> float:
    return momentum[i, 0] ** 2 + momentum[i, 1] ** 2
