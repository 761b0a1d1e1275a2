"""The variance of one component of the MET: a·(the jets' variance) + b + c·ρ + d·sumEt."""

import hist
import numpy as np
from scipy.optimize import nnls

TERMS = ("jets", "rho", "sum_et", "constant")
_OUTLIER = 4.0  # in σ; a larger error counts as this one, so that a few lost jets do not set the width
_STEPS, _LEAST_VARIANCE = 30, 0.25


def fit(noise: hist.Hist, sums: hist.Hist) -> dict[str, float]:
    """The coefficients of greatest Gaussian likelihood, none of them negative."""
    moments = sums.values().sum(axis=(0, 1))
    filled = moments[..., 0] > 0
    counts, entries = noise.values().sum(axis=(0, 1))[filled], moments[filled][:, 0]
    design = np.roll(moments[filled], -1, axis=1) / entries[:, None]
    squares = noise.axes[-1].centers ** 2
    coefficients = np.array([1.0, 1.0, 0.3, 25.0])
    for _ in range(_STEPS):
        variance = design @ coefficients
        seen = (counts * np.minimum(squares, _OUTLIER**2 * variance[:, None])).sum(axis=1) / entries
        weight = np.sqrt(entries) / variance
        coefficients = (coefficients + nnls(design * weight[:, None], seen * weight)[0]) / 2
        coefficients[-1] = max(coefficients[-1], _LEAST_VARIANCE)
    return {name: float(f"{value:.4g}") for name, value in zip(TERMS, coefficients, strict=True)}
