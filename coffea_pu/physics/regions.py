"""Where "forward" starts, for every score, histogram and figure."""

import numpy as np

from coffea_pu.record.particles import Array

FORWARD_ETA = 2.5

ETA_SLICES = {"central": slice(0, FORWARD_ETA * 1j, sum), "forward": slice(FORWARD_ETA * 1j, None, sum)}
"""The sum over each region, on a histogram's axis of |η|."""
LABELS = {"central": f"|η| < {FORWARD_ETA}", "forward": f"|η| > {FORWARD_ETA}"}

BY_TRACKER = {"jet_found": "jet_found_by_tracker", "jet_fakes": "jet_fakes_by_tracker"}
"""Releases up to 0.2.0 split two histograms at the tracker's end. They are read under these names of their own."""
TRACKER_AXIS_LABEL = "Inside or beyond the tracker"
TRACKER_LABELS = {"central": "inside the tracker", "forward": "beyond the tracker"}


def is_forward(eta: Array) -> Array:
    """|η| > 2.5, wherever the tracker ends."""
    return np.abs(eta) > FORWARD_ETA


def masks(eta: Array) -> dict[str, Array]:
    """By region, which of these lie in it."""
    forward = is_forward(eta)
    return {"central": ~forward, "forward": forward}


def binned_abs_eta(eta: Array) -> Array:
    """|η| to fill an axis with. A bin includes its lower edge, so the boundary itself moves into the central one."""
    abs_eta = np.abs(eta).astype(np.float64)
    return np.where(is_forward(eta), abs_eta, np.minimum(abs_eta, np.nextafter(FORWARD_ETA, 0)))
