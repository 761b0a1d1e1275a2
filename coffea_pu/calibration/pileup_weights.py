"""Weights that give simulation the data's distribution of vertices."""

import numpy as np

from coffea_pu.record.particles import Array

MOST_VERTICES = 400
_LEAST_EVENTS = 10  # in a bin, of data and of simulation


def place(vertices: Array) -> Array:
    """In a table by the number of vertices."""
    return np.clip(np.rint(vertices), 0, MOST_VERTICES).astype(np.intp)


def counts(vertices: Array, weight: Array | None = None) -> Array:
    return np.bincount(place(vertices), weight, MOST_VERTICES + 1).astype(np.float64)


def table(data: Array, simulated: Array, simulated_weight: Array) -> Array | None:
    """The factor by number of vertices, from the `counts` of data and simulation, and of the latter with its weights.

    Simulation beyond the data's range gets 0. None if too little of it lies inside.
    """
    seen = np.flatnonzero(data)
    inside = slice(seen[0], seen[-1] + 1) if len(seen) else slice(0)
    fewer = np.array([data[inside], simulated[inside]])
    if fewer.sum(axis=1).min() < 2 * _LEAST_EVENTS:
        return None
    starts = [0]
    for stop in range(1, fewer.shape[1]):
        if min(fewer[:, starts[-1] : stop].sum(axis=1).min(), fewer[:, stop:].sum(axis=1).min()) >= _LEAST_EVENTS:
            starts.append(stop)
    wanted, found = (np.add.reduceat(each[inside], starts) for each in (data, simulated_weight))
    ratio = np.where(found > 0, wanted, 0) / np.where(found > 0, found, 1)
    factors = np.zeros(len(data))
    factors[inside] = np.repeat(ratio, np.diff([*starts, fewer.shape[1]])) * simulated_weight.sum() / wanted.sum()
    return factors
