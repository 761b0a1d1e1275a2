"""The statistics of every score: how many entries it needs, how events are resampled, and what a gain is.

A score is an array of samples: its value on the events as they are, and then on each resample. All methods share the
resamples, so the error of a gain is paired.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from coffea_pu.physics.quantiles import LEVELS, binned_quantiles
from coffea_pu.record.particles import Array

MIN_ENTRIES = 20
"""Effective ones. With fewer, the ends of a 68% interval rest on one or two entries."""
_RESAMPLES = 300

Samples = Mapping[str, Mapping[str, Array]]
"""By method and score."""
Stored = dict[str, dict[str, float]]
"""By method: `<score>`, `<score>_gain_over_<method>`, and the `_error` of each. What is unknown is left out."""


class Value(NamedTuple):
    """A score and its statistical error."""

    value: float
    error: float


UNKNOWN = Value(math.nan, math.nan)


def effective_entries(sumw: float, sumw2: float) -> float:
    """(Σw)² / Σw²: the number of unweighted entries that would be as precise."""
    return float(sumw**2 / sumw2) if sumw > 0 else 0.0


def effective(weight: Array) -> float:
    """The same, from the weights."""
    weight = weight.astype(np.float64)
    return effective_entries(weight.sum(), np.square(weight).sum())


def enough(entries: float, least: int = MIN_ENTRIES) -> bool:
    return entries >= least - 1e-6  # equal weights give their number only to rounding


def unequal(entries: float, count: int) -> bool:
    """Whether `count` events have weights that make their effective `entries` fewer."""
    return entries < 0.999 * count


def ratio(top: Array, bottom: Array, least_bottom: float = 0.0) -> Array:
    """NaN where `bottom` is not above `least_bottom`."""
    return top / np.where(bottom > least_bottom, bottom, np.nan)


def width(quantiles: Array) -> Array:
    """Half the central 68% interval, from one row for each of `LEVELS`."""
    low, _, high = quantiles
    return (high - low) / 2


def resolution(quantiles: Array, least_median: float = 0.0) -> Array:
    """The width over the median, so that shrinking all weights gains nothing."""
    return ratio(width(quantiles), quantiles[1], least_median)


def estimate(samples: Array) -> Value:
    """From a score on the events as they are, followed by its resamples."""
    finite = samples[np.isfinite(samples)]
    return Value(float(samples[0]), float(finite.std())) if np.isfinite(samples[0]) else UNKNOWN


def gain(ours: Array, rival: Array) -> Value:
    """1 − ours / the rival's, in a score where lower is better."""
    return estimate(1 - ratio(ours, rival))


@dataclass(frozen=True)
class Resamples:
    """Bootstrap resamples of events, or of groups of events. The first column is the events as they are."""

    counts: Array
    """How often each entry (row) is counted in each resample (column)."""
    weight: Array
    least: int = MIN_ENTRIES
    """A score from fewer effective entries is NaN."""

    @classmethod
    def of(cls, weight: Array, least: int = MIN_ENTRIES, resamples: int = _RESAMPLES) -> Self:
        """For events of these weights."""
        size = len(weight)
        rng = np.random.default_rng(0)
        counts = np.empty((size, resamples), np.uint8)
        for column in range(resamples if size else 0):
            counts[:, column] = rng.multinomial(size, np.full(size, 1 / size))
        counts[:, 0] = 1
        return cls(counts, weight, least)

    def __getitem__(self, events: Array) -> Self:
        """For the events of a mask; or for entries such as jets, given the event of each."""
        return type(self)(self.counts[events], self.weight[events], self.least)

    @property
    def enough(self) -> bool:
        return enough(effective(self.weight), self.least)

    def _unknown(self, *rows: int) -> Array:
        return np.full((*rows, self.counts.shape[1]), np.nan)

    def total(self, values: Array) -> Array:
        return np.einsum("e,er->r", values * self.weight, self.counts)

    def mean(self, values: Array) -> Array:
        """`values` has one for each entry, or a row of them, one a resample."""
        if not self.enough:
            return self._unknown()
        total = self.total(values) if values.ndim == 1 else np.einsum("e,er,er->r", self.weight, values, self.counts)
        return ratio(total, self.total(np.ones(len(values))))

    def quantiles(self, values: Array, levels: Array = LEVELS) -> Array:
        """One row a level. Without weights, they are numpy's quantiles of each resample."""
        found = self._unknown(len(levels))
        if not self.enough:
            return found
        order = np.argsort(values)
        values = values[order]
        weight = self.weight[order] / self.weight.mean()
        for column, counts in enumerate(np.ascontiguousarray(self.counts[order].T)):
            below = np.maximum.accumulate(np.cumsum(counts * weight))  # negative weights can make the sum dip
            rank, rest = np.divmod(levels * (below[-1] - 1), 1)
            low, high = (values[np.searchsorted(below[:-1], rank + step)] for step in (0.5, 1.5))
            found[:, column] = low + rest * (high - low)
        return found

    def binned_quantiles(self, histograms: Array, edges: Array) -> Array:
        """As `quantiles`, where each entry is a row of `histograms`: a group of events, binned with its flow bins."""
        if not self.enough:
            return self._unknown(len(LEVELS))
        return binned_quantiles((self.counts.T * self.weight) @ histograms, edges, LEVELS).T

    def median(self, values: Array) -> Array:
        return self.quantiles(values)[1]

    def width(self, values: Array) -> Array:
        return width(self.quantiles(values))

    def resolution(self, response: Array) -> Array:
        return resolution(self.quantiles(response))


def plain(scores: Mapping[str, Value]) -> dict[str, float]:
    """The known scores, with `<name>_error` beside each.

    They have six digits, so that the order in which chunks were added leaves no trace.
    """
    found = {}
    for name, score in scores.items():
        if math.isfinite(score.value):
            found[name] = float(f"{score.value:.6g}")
            found[f"{name}_error"] = float(f"{score.error:.6g}")
    return found


def gain_key(score: str, rival: str) -> str:
    return f"{score}_gain_over_{rival}"


def stored(samples: Samples, pairs: Iterable[tuple[str, str]], compared: Collection[str]) -> Stored:
    """Every method's scores and, in those that are `compared`, the gain of the first of each pair over the second."""
    found = {
        method: plain({score: estimate(ours) for score, ours in scores.items()}) for method, scores in samples.items()
    }
    for method, rival in pairs:
        if method != rival:
            ours, theirs = samples[method], samples[rival]
            shared = (score for score in ours if score in compared and score in theirs)
            found[method] |= plain({gain_key(score, rival): gain(ours[score], theirs[score]) for score in shared})
    return found
