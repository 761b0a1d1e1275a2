"""Scores from per-event values, with errors from resampling the events. All methods share the resamples.

A score is an array of samples: its value on the events as they are, and then on each resample.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pu.record.particles import Array
from coffea_pu.scoring.scores import LEVELS, Value, estimate

MIN_EVENTS = 20
"""A score from fewer is left out, as NaN."""
_RESAMPLES = 300


@dataclass(frozen=True)
class Resamples:
    counts: Array
    """How often each entry (row) is counted in each resample (column)."""
    weight: Array
    least: int = MIN_EVENTS

    @classmethod
    def of(cls, weight: Array, least: int = MIN_EVENTS) -> Self:
        """For events of these weights."""
        size, rng = len(weight), np.random.default_rng(0)
        counts = np.empty((size, _RESAMPLES), np.uint8)
        for column in range(_RESAMPLES if size else 0):
            counts[:, column] = rng.multinomial(size, np.full(size, 1 / size))
        counts[:, 0] = 1
        return cls(counts, weight, least)

    def __getitem__(self, events: Array) -> Self:
        """For the events of a mask; or for entries such as jets, given the event of each."""
        return type(self)(self.counts[events], self.weight[events], self.least)

    @property
    def enough(self) -> bool:
        total = self.weight.sum()
        return bool(total > 0 and total**2 >= (self.least - 1e-6) * np.square(self.weight).sum())

    def total(self, values: Array) -> Array:
        return np.einsum("e,er->r", values * self.weight, self.counts)

    def mean(self, values: Array) -> Array:
        """`values` has one for each entry, or a row of them, one a resample."""
        if not self.enough:
            return np.full(_RESAMPLES, np.nan)
        total = self.total(values) if values.ndim == 1 else np.einsum("e,er,er->r", self.weight, values, self.counts)
        return ratio(total, self.total(np.ones(len(values))))

    def quantiles(self, values: Array, levels: Array = LEVELS) -> Array:
        """One row a level. Without weights, they are numpy's quantiles of each resample."""
        found = np.full((len(levels), _RESAMPLES), np.nan)
        if self.enough:
            order = np.argsort(values)
            values, weight = values[order], self.weight[order] / self.weight.mean()
            for column, counts in enumerate(np.ascontiguousarray(self.counts[order].T)):
                below = np.maximum.accumulate(np.cumsum(counts * weight))  # negative weights can make the sum dip
                rank, rest = np.divmod(levels * (below[-1] - 1), 1)
                low, high = (values[np.searchsorted(below[:-1], rank + step)] for step in (0.5, 1.5))
                found[:, column] = low + rest * (high - low)
        return found

    def median(self, values: Array) -> Array:
        return self.quantiles(values)[1]

    def width(self, values: Array) -> Array:
        """Half the central 68% interval."""
        low, _, high = self.quantiles(values)
        return (high - low) / 2

    def resolution(self, response: Array) -> Array:
        low, median, high = self.quantiles(response)
        return ratio((high - low) / 2, median)


def ratio(top: Array, bottom: Array) -> Array:
    """NaN where `bottom` is not positive."""
    return top / np.where(bottom > 0, bottom, np.nan)


def gain(ours: Array, rival: Array) -> Value:
    """In a score where lower is better."""
    return estimate(1 - ratio(ours, rival))
