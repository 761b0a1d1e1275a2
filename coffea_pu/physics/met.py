"""Missing transverse momentum."""

import numpy as np

from coffea_pu.record.particles import Array, Particles


def missing(flat: Particles, weights: Array | float = 1.0) -> Array:
    """−Σ w · pT of each event, as rows of (px, py)."""
    return -np.stack([flat.total(component * weights) for component in flat.transverse], axis=1)


def parallel_and_perpendicular(momentum: Array, direction: Array) -> tuple[Array, Array]:
    """The components of rows of (px, py) relative to each row of `direction`."""
    x, y = (direction / np.maximum(np.hypot(*direction.T), 1e-30)[:, None]).T
    return momentum[:, 0] * x + momentum[:, 1] * y, momentum[:, 1] * x - momentum[:, 0] * y
