"""Quantiles of binned values."""

import numpy as np

from coffea_pu.record.particles import Array

LEVELS = np.array([0.16, 0.5, 0.84])
"""The median, and the ends of the central 68% interval."""


def binned_quantiles(counts: Array, edges: Array, levels: Array) -> Array:
    """Of `counts` with their flow bins, or of each row of them."""
    rows, wanted = np.atleast_2d(counts), np.ravel(levels)
    total, row = rows.sum(axis=1, keepdims=True), np.arange(len(rows))[:, None]
    # Negative weights can make the sum dip.
    below = np.maximum.accumulate(np.cumsum(rows[:, :-1], axis=1), axis=1) / np.where(total > 0, total, np.inf)
    apart = (np.clip(below, -1, 2) + 4 * row).ravel()  # so that one search serves all rows
    upper = np.clip(np.searchsorted(apart, wanted + 4 * row) - len(edges) * row, 1, len(edges) - 1)
    start = below[row, upper - 1]
    step = np.maximum(below[row, upper] - start, 1e-300)
    found = edges[upper - 1] + np.clip(wanted - start, 0, step) / step * np.diff(edges)[upper - 1]
    inside = (wanted > below[:, :1]) & (wanted <= below[:, -1:])
    return np.where(inside, found, np.nan).reshape(counts.shape[:-1] + np.shape(levels))
