"""The jets' resolution in data over that in simulation, from the widths of the dijet balance.

A width squared is taken as linear in each jet's scale factor squared. The stretched simulation gives the slopes, so
whatever else widens the balance, such as radiation, needs no model.
"""

import math
from itertools import pairwise
from typing import Any

import hist
import numpy as np

from coffea_pu.calibration.deriving.histograms import BALANCE_ETA, DATA, SIMULATION, Median, by_precision, of_label
from coffea_pu.calibration.deriving.measurements import STRETCH
from coffea_pu.record.particles import Array

MIN_EVENTS = 30
"""In a cell, in data and in simulation."""
MAX_ERROR = 0.15
"""In the barrel. A less certain factor is not used."""

_PRIOR, _STEP = 1.5, 0.4  # on the factor squared: in the barrel, and on its change from one |η| bin to the next
_TAIL = 3.0  # in widths: a larger deviation counts as this one
_BINS = len(BALANCE_ETA) - 1


def _spread(counts: Array, edges: Array, limit: float) -> tuple[float, float]:
    """The mean deviation from the median, and its relative error."""
    centres = (edges[1:] + edges[:-1]) / 2
    deviation = np.minimum(np.abs(centres - Median.of(counts, edges).value), limit)
    mean, square = (counts @ deviation**power / counts.sum() for power in (1, 2))
    return mean, math.sqrt(max(square / mean**2 - 1, 0) / counts.sum())


def scale_factors(widths: hist.Hist) -> list[dict[str, Any]] | None:
    """For each bin of |η|, the factor and its error. None if the dijets are too few."""
    data, simulated = (by_precision(of_label(widths, role)) for role in (DATA, SIMULATION))
    edges, unit = widths.axes[-1].edges, np.eye(_BINS)
    design, targets = [unit[0] / _PRIOR, *(np.diff(unit, axis=0) / _STEP)], [0.0] * _BINS
    for cell in np.ndindex(data.shape[:3]):
        distributions = [data[cell][0], *simulated[cell]]
        if min(each.sum() for each in distributions) < MIN_EVENTS:
            continue
        limit = _TAIL * Median.of(distributions[1], edges).width
        spreads, errors = np.transpose([_spread(each, edges, limit) for each in distributions])
        seen, _, of_barrel, of_others = (spreads / spreads[1]) ** 2 - 1
        slopes = (of_barrel * unit[0] + of_others * unit[cell[0]] * (cell[0] > 0)) / (STRETCH**2 - 1)
        error = 2 * math.hypot(*errors[:2]) * (1 + of_barrel / 2)  # not from `seen`, which would favour low ones
        if np.isfinite([seen, error, *slopes]).all():
            design.append(slopes / error)
            targets.append(seen / error)
    covariance = np.linalg.inv(np.transpose(design) @ design)
    factors = np.sqrt(np.maximum(1 + covariance @ np.transpose(design) @ targets, 0.25))
    factor_errors = np.sqrt(np.diag(covariance)) / (2 * factors)
    if factor_errors[0] > MAX_ERROR:
        return None
    return [
        {"eta": list(eta), "factor": round(float(factor), 4), "error": round(float(error), 4)}
        for eta, factor, error in zip(pairwise(BALANCE_ETA.tolist()), factors, factor_errors, strict=True)
    ]
