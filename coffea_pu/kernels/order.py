"""Medians inside kernels. numba's own sort is slow on short arrays, and takes seconds to compile."""

import numpy as np

from coffea_pu.kernels.jit import inlined, inner
from coffea_pu.kernels.neighbours import Array


@inner
def select(values: Array, place: int) -> float:
    """`sorted(values)[place]`, by quickselect without branches."""
    count, left, lower = len(values), np.empty(len(values)), np.empty(len(values))
    for k in range(count):
        left[k] = values[k]
    while True:
        pivot, below, above = left[count // 2], 0, 0
        for k in range(count):
            lower[below] = left[above] = left[k]
            below, above = below + (lower[below] < pivot), above + (left[above] > pivot)
        if place < below:
            left, lower, count = lower, left, below
        elif place >= count - above:
            place, count = place - (count - above), above
        else:
            return pivot


@inlined
def median(values: Array) -> float:
    return (select(values, len(values) // 2) + select(values, (len(values) - 1) // 2)) / 2
