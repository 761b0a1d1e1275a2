"""Bins that a sample can fill."""

from collections.abc import Sequence

import numpy as np

from coffea_pu.record.particles import Array
from coffea_pu.scoring.paired import effective, enough

LEAST_ENTRIES = 10
"""Effective ones, behind a point."""
_WANTED_ENTRIES, _FEWEST_BINS = 40, 3


def merged(edges: Sequence[float], values: Array, weight: Array, finest: bool = False) -> Array:
    """Some of these edges, so that each bin has 40 entries; or down to 10, to have three bins or the `finest`.

    Bins are merged from the top down, where entries are the rarest. The outer edges close in on the entries.
    """
    known = (values >= edges[0]) & (values < edges[-1])
    values, weight = values[known], weight[known]
    if not len(values):
        return np.empty(0)
    first, last = np.searchsorted(edges, [values.min(), values.max()], side="right") - [1, 0]
    for least in (_WANTED_ENTRIES, 2 * LEAST_ENTRIES, LEAST_ENTRIES)[2 * finest :]:
        kept = [edges[last]]
        for edge in reversed(edges[first + 1 : last]):
            parts = (weight[(values >= edge) & (values < kept[-1])], weight[values < edge])
            if all(enough(effective(part), least) for part in parts):
                kept.append(edge)
        if len(kept) >= _FEWEST_BINS:
            break
    return np.array([edges[first], *reversed(kept)], float)


def grouping(entries: float, bins: int, least: float) -> int:
    """How many neighbours of so many equal bins to join, so that each has about `least` entries. Four bins are left."""
    divisors = [size for size in range(1, bins // 4 + 1) if bins % size == 0]
    return next((size for size in divisors if entries * size / bins >= least), divisors[-1])
