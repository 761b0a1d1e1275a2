"""Figures in mplhep's style, and the report."""

from coffea_pu.plots.display import event_display
from coffea_pu.plots.figures import distribution, response, tail
from coffea_pu.plots.particles import profile, roc, weight_map, weights
from coffea_pu.plots.style import colours, style
from coffea_pu.plots.trends import efficiency, every_jet, mean_response, resolution

__all__ = [
    "colours",
    "distribution",
    "efficiency",
    "event_display",
    "every_jet",
    "mean_response",
    "profile",
    "resolution",
    "response",
    "roc",
    "style",
    "tail",
    "weight_map",
    "weights",
]
