"""The error of a recoil, or of a MET, at equal response in bins of the true one. Momenta are in GeV.

With one scale for all events, an estimator that shrinks soft recoils more than hard ones would seem to gain.
"""

import math
from collections.abc import Sequence

import numpy as np

from coffea_pu.physics.met import parallel_and_perpendicular
from coffea_pu.record.particles import Array
from coffea_pu.scoring.paired import Resamples, effective, enough, ratio

EDGES = (12.0, 25.0, 50.0, 100.0)
"""Between the bins of the true recoil."""
_LEAST_EVENTS = 10
_LEAST_RESAMPLED = 0.5
"""Of the response. One resample in which it is near 0 would otherwise be all of the error."""
_LEAST_OF_ALL = 0.1
"""Of the response of all events. In a noisy detector, that of a soft bin can come out as 0 or less."""
_LEAST_SIGNAL = 5.0
"""Of a bin's mean pT times √events, over the resolution. Its response is then known to a fifth."""


def error_at_equal_response(
    seen: Array, true: Array, events: Resamples, edges: Sequence[float] = EDGES, resolution: float = 10.0
) -> Array:
    """The mean of |seen / R − true|, on the events as they are and then on each resample.

    R = Σ seen∥ / Σ |true| is the response in the event's bin of |true|, and is resampled with the events.

    Args:
        seen: Rows of (px, py), one an event.
        true: Likewise.
        events: Their resamples.
        edges: Between the bins, rising. The first bin starts at 0 and the last has no end. A bin that is too small to
            measure a response in is merged with a neighbour.
        resolution: Roughly that of one component, which decides what is too small. Give all methods the same.
    """
    true_pt = np.hypot(*true.T)
    parallel = parallel_and_perpendicular(seen, true)[0]
    distance = np.empty(events.counts.shape, np.float32)
    least = _LEAST_OF_ALL * ratio(events.total(parallel), events.total(true_pt))[0]
    for in_bin in _bins(true_pt, events.weight, edges, _LEAST_SIGNAL * resolution):
        among = events[in_bin]
        response = ratio(among.total(parallel[in_bin]), among.total(true_pt[in_bin]))
        response = np.maximum(response, max(_LEAST_RESAMPLED * response[0], least))
        scale = ratio(np.ones_like(response), response).astype(np.float32)
        dx, dy = (seen[in_bin, k, None].astype(np.float32) * scale - true[in_bin, k, None] for k in (0, 1))
        distance[in_bin] = np.hypot(dx, dy)
    return events.mean(distance)


def _bins(true_pt: Array, weight: Array, edges: Sequence[float], signal: float) -> list[Array]:
    """Masks of the events. They depend on the truth alone, so all methods share them."""
    bins, low = [], 0.0
    for edge in edges:
        below = (true_pt >= low) & (true_pt < edge)
        if all(_measurable(true_pt[part], weight[part], signal) for part in (below, true_pt >= edge)):
            bins.append(below)
            low = edge
    return [*bins, true_pt >= low]


def _measurable(true_pt: Array, weight: Array, signal: float) -> bool:
    entries = effective(weight)
    return enough(entries, _LEAST_EVENTS) and np.average(true_pt, weights=weight) * math.sqrt(entries) >= signal
