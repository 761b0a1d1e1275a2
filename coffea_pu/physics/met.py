"""Missing transverse momentum."""

import awkward as ak
import numpy as np
import vector.backends.awkward

from coffea_pu.events import Events
from coffea_pu.formats import as_events
from coffea_pu.particles import Array, Particles


def missing(flat: Particles, weights: Array | float = 1.0) -> Array:
    """−Σ w · pT of each event, as rows of (px, py)."""
    return -np.stack([flat.total(component * weights) for component in flat.transverse], axis=1)


def parallel_and_perpendicular(momentum: Array, direction: Array) -> tuple[Array, Array]:
    """The components of rows of (px, py) relative to each row of `direction`."""
    x, y = (direction / np.maximum(np.hypot(*direction.T), 1e-30)[:, None]).T
    return momentum[:, 0] * x + momentum[:, 1] * y, momentum[:, 1] * x - momentum[:, 0] * y


def met(events: Events | ak.Array, weights: ak.Array) -> ak.Array:
    """The negative sum of the weighted transverse momenta: one `vector` an event, with `pt`, `phi`, `px`, `py`.

    Args:
        events: The event record, or NanoEvents.
        weights: One for each particle, as a method gives them.

    Example:
        >>> len(pu.met(events, pu.Puppi.cms_no_lepton()(events)).pt) == len(events)
        True
    """
    events = as_events(events)
    px, py = missing(events.flat, events.flat_weights(weights)).T
    columns = {"pt": np.hypot(px, py), "phi": np.arctan2(py, px)}
    return ak.zip(columns, with_name="Momentum2D", behavior=vector.backends.awkward.behavior)
