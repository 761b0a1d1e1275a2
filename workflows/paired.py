"""Scores of few events, from their per-event values, with errors from resampling the events together."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from coffea_pu.particles import Array
from coffea_pu.physics.scores import LEVELS, Value

Score = Callable[[Any, Array], float]
"""From one method's values, and how often each event is counted."""

_RESAMPLES = 300


def resolution(response: Array) -> float:
    low, median, high = np.quantile(response, LEVELS)
    return (high - low) / 2 / median


def resampled(score: Score, values: Mapping[str, Any], events: int) -> dict[str, Array]:
    """Each method's score on the events as they are, and then on the same resamples."""
    counts = np.random.default_rng(0).multinomial(events, np.full(events, 1 / events), _RESAMPLES)
    counts[0] = 1
    return {name: np.array([score(of_method, row) for row in counts]) for name, of_method in values.items()}


def value(samples: Array) -> Value:
    return Value(float(samples[0]), float(np.nanstd(samples)))


def compared(ours: Array, rival: Array | None, digits: int, lower_is_better: bool) -> str:
    """A score and, in brackets, its gain over the rival's or its difference from it."""
    text = f"{ours[0]:.{digits}f}"
    if rival is None:
        return text
    if lower_is_better:
        return "{} ({:+.1f} ± {:.1f}%)".format(text, *value(100 * (1 - ours / rival)))
    return "{} ({:+.{digits}f} ± {:.{digits}f})".format(text, *value(ours - rival), digits=digits)
