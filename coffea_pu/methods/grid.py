"""Cells in rapidity and φ that cover an event's acceptance and no more."""

import math

import numpy as np

from coffea_pu.kernels.jit import inlined, kernel
from coffea_pu.record.particles import Array


@inlined
def shape(max_rapidity: float, size: float) -> tuple[int, int]:
    """The numbers of cells along rapidity and φ that come closest to `size`."""
    return max(int(2 * max_rapidity / size + 0.5), 1), max(int(2 * math.pi / size + 0.5), 1)


@kernel
def cell_values(rapidity: Array, phi: Array, values: Array, max_rapidity: float, size: float, add: bool) -> Array:
    """The sum (`add`) or the largest of the values in each cell of one event; 0 in an empty cell."""
    columns, rows = shape(max_rapidity, size)
    cells = np.zeros(columns * rows)
    per_rapidity, per_phi = columns / (2 * max_rapidity), rows / (2 * math.pi)
    for i in range(len(values)):
        inside = abs(rapidity[i]) < max_rapidity
        column = min(max(int((rapidity[i] + max_rapidity) * per_rapidity), 0), columns - 1)
        row = min(int((phi[i] + (2 * math.pi) * (phi[i] < 0)) * per_phi), rows - 1)  # from φ = 0, as in FastJet
        cell, value = np.uint64(column * rows + row), values[i] * inside
        cells[cell] = cells[cell] + value if add else max(cells[cell], value)
    return cells
