"""Whether a fine-tuned network is better than the one it started from, on the same held-out events."""

import math
from collections.abc import Iterable

import numpy as np

from coffea_pu.events import Events
from coffea_pu.methods.calling import Method
from coffea_pu.particles import Array
from coffea_pu.physics.balanced import HARD_Z, recoils
from coffea_pu.physics.met import missing

_LEAST, _ERRORS = 20, 2.0
_SCALE_DRIFT = 0.02


def _shortfall(ours: Array, start: Array, what: str) -> str | None:
    """Why `ours` is not lower than `start` by two paired errors, or None if it is."""
    if len(ours) < _LEAST:
        return f"the {what} was measured only {len(ours)} times, and {_LEAST} are needed to show a gain"
    gain = (start - ours) / start.mean()
    error = gain.std(ddof=1) / math.sqrt(len(gain))
    if gain.mean() > _ERRORS * error:
        return None
    return f"its gain in the {what} is {100 * gain.mean():+.1f} ± {100 * error:.1f}%, short of two errors"


def by_loss(ours: Array, start: Array) -> str | None:
    """Why the network is not better by its loss on each batch, or None if it is."""
    return _shortfall(ours, start, "held-out loss")


def by_balance(network: Method, start: Method, batches: Iterable[Events]) -> str | None:
    """Why the network is not better in Z(μμ) and dijet events, or None if it is.

    Masked tracks cannot tell: a network that weighs them better may weigh a calorimeter's towers worse.
    """
    parts = []
    for events, z_momentum in map(recoils, batches):
        flat, weights = events.flat, [events.flat_weights(method(events)) for method in (network, start)]
        in_jets = weights[1] ** 2  # so that soft particles of small weight count for little
        columns = [column for w in weights for column in (*missing(flat, w).T, flat.total(w * in_jets * flat.pt))]
        parts.append(np.stack([*z_momentum.T, *columns], 1))
    z, ours, our_sum, theirs, their_sum = np.split(np.concatenate(parts), [2, 4, 5, 7], axis=1)
    scale = our_sum.sum() / their_sum.sum() if their_sum.any() else 1.0
    # At the start's scale, so that shrinking the weights gains nothing.
    errors = (np.hypot(*(recoil - z).T) for recoil in (ours / scale, theirs))
    if reason := _shortfall(next(errors), next(errors), "imbalance of Z and dijet events"):
        return reason
    hard = np.hypot(*z.T) > HARD_Z
    if abs(scale - 1) > _SCALE_DRIFT:
        offsets = [abs((recoil * z)[hard].sum() - (z * z)[hard].sum()) for recoil in (ours, theirs)]
        if hard.sum() < _LEAST or offsets[0] > offsets[1]:
            return f"it moves the jets' scale by {100 * (scale - 1):+.1f}%, which no Z recoil supports"
    return None
