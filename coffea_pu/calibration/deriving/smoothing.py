"""A smooth quantile against |η|, pT and ρ, from cells that may hold one jet or a million.

The quantile is a Gaussian process. Its posterior mode minimises the pinball loss of all jets plus the prior's
penalty. So a full cell keeps its own quantile, a sparse one borrows from its neighbours, and where there are no jets
the value returns to the average while its error grows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import brentq

from coffea_pu.calibration.deriving.histograms import ETA
from coffea_pu.record.particles import Array

_STEPS = 12


class Points(NamedTuple):
    eta_bin: Array
    pt: Array
    rho: Array


def _matern(a: Array, b: Array, length: float) -> Array:
    distance = np.sqrt(3) / length * np.abs(a[:, None] - b)
    return (1 + distance) * np.exp(-distance)


def _covariance(a: Points, b: Points) -> Array:
    """A detector's effects fade as 1/√pT, so that is the coordinate, and the finer structure shrinks with it.

    Beyond a tracker the response varies more. The numbers are from cross-validation on Delphes' CMS card.
    """
    soft_a, soft_b = np.sqrt(30 / a.pt), np.sqrt(30 / b.pt)
    bins, region = np.arange(len(ETA) - 1), np.interp(ETA[:-1], [2.15, 2.65], [0.7, 2.5])
    by_bin = (np.outer(region, region) * _matern(bins, bins, length) for length in (6.0, 1.5))
    broad, fine = (each[a.eta_bin][:, b.eta_bin] for each in by_bin)
    size = np.outer(0.25 + soft_a, 0.25 + soft_b)
    pileup = _matern(np.sqrt(a.rho), np.sqrt(b.rho), 8.0)
    shape = 0.1**2 * broad + size * (0.04**2 * fine + pileup * (0.05**2 * broad + 0.02**2 * fine))
    return 0.5**2 + _matern(soft_a, soft_b, 0.6) * (0.1**2 + shape)


@dataclass(frozen=True)
class Smooth:
    points: Points
    start: float
    scale: float
    coefficients: Array
    factor: Array
    values: Array
    """At the cells."""

    def __call__(self, points: Points) -> Array:
        return self.start + self.scale**2 * _covariance(points, self.points) @ self.coefficients

    def error(self, points: Points) -> Array:
        explained = solve_triangular(self.factor, self.scale**2 * _covariance(self.points, points), lower=True)
        prior = self.scale**2 * np.diag(_covariance(points, points))
        return np.sqrt(np.maximum(prior - (explained**2).sum(axis=0), 0))


def fit(
    points: Points,
    below: Callable[[Array], Array],
    level: float,
    entries: Array,
    density: Array | float,
    start: float,
    scale: float = 1.0,
) -> Smooth:
    """The values at which each cell's share `below` them is `level`.

    Args:
        points: Where the cells lie.
        below: From one value a cell to the share of its entries below that value.
        level: The quantile.
        entries: Each cell's effective number of entries.
        density: Roughly, the slope of `below` at the quantile. It sets a cell's precision.
        start: The prior's mean.
        scale: The prior's width, relative to that for a response.
    """
    covariance = scale**2 * _covariance(points, points)
    variance = level * (1 - level) / (entries * density**2)
    factor = cho_factor(covariance + np.diag(variance), lower=True)
    coefficients, values = np.zeros(len(entries)), np.full(len(entries), start)

    def pull(values: Array) -> Array:
        return (level - below(values)) / density

    def slope(length: float, step: Array, shift: Array) -> float:
        return float(shift @ (coefficients + length * step - pull(values + length * shift) / variance))

    for _ in range(_STEPS):  # Fisher scoring; the loss is convex, so each step can go to its minimum
        step = cho_solve(factor, values - start + pull(values), check_finite=False) - coefficients
        shift = covariance @ step
        if slope(0, step, shift) > -1e-3:
            break
        length = 4.0 if slope(4, step, shift) < 0 else brentq(slope, 0, 4, (step, shift), xtol=0.01)
        coefficients, values = coefficients + length * step, values + length * shift
    return Smooth(points, start, scale, coefficients, factor[0], values)
