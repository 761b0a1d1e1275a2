"""Figures in mplhep's style, and the HTML report."""

from coffea_pu.plots.display import event_display
from coffea_pu.plots.figures import distribution, every_jet, profile, resolution, response, roc, weight_map, weights
from coffea_pu.plots.style import colours, style

__all__ = [
    "colours",
    "distribution",
    "event_display",
    "every_jet",
    "profile",
    "resolution",
    "response",
    "roc",
    "style",
    "weight_map",
    "weights",
]
