"""The MET's modulation in φ. True MET has no direction, so the mean of each component is the detector's.

As in CMS, each mean is a line against the vertices.
"""

from typing import Any

import hist
import numpy as np

from coffea_pu.calibration import tables
from coffea_pu.calibration.deriving.histograms import Hists, Labels, of_label, sums
from coffea_pu.record.particles import Array

_LIMIT = 150.0  # GeV: a larger MET would add only noise
_MIN_EVENTS = 100
_SIGNIFICANT = 18.5  # the χ² of four numbers that chance exceeds once in a thousand times
_RANGE = 3.0  # in standard deviations of the vertices


def measure(met: Array, vertices: Array, data: bool, labels: Labels) -> Hists:
    """`met` has rows of (px, py). Simulation gives it less the true MET."""
    used = np.hypot(*met.T) < _LIMIT
    value, vertices = met[used].T.ravel(), np.tile(vertices[used], 2)
    cell = (np.full(len(value), int(data)), np.repeat([0, 1], used.sum()))
    summed = (np.ones(len(value)), vertices, vertices**2, value, value * vertices, value**2)
    return sums("met_shift_sums", labels, cell, *summed)


def fit(shift_sums: hist.Hist, form: str, data: bool) -> tuple[tables.Node, dict[str, Any] | None]:
    """The correction, and what it is at the mean pileup. It is zero, and the second None, unless it is significant."""
    moments = of_label(shift_sums, form).value.sum(axis=0)[int(data)]
    none = tables.met_shift(np.zeros((2, 2)), (0, 0)), None
    if (events := moments[0, 0]) < _MIN_EVENTS:
        return none
    _, vertices, vertices_squared, mean, product, square = moments.T / events
    spread = np.maximum(vertices_squared - vertices**2, 1.0)
    slope = (product - mean * vertices) / spread
    variance = np.maximum(square - mean**2 - slope**2 * spread, 1e-6) / events
    if ((mean**2 + slope**2 * spread) / variance).sum() < _SIGNIFICANT:
        return none
    reach = _RANGE * np.sqrt(spread[0])
    node = tables.met_shift(np.stack([mean - slope * vertices, slope], 1), (vertices[0] - reach, vertices[0] + reach))
    found = {"mean": mean, "error": np.sqrt(variance), "per_vertex": slope, "vertices": vertices[0]}
    return node, {name: np.round(values, 3).tolist() for name, values in found.items()}
