"""Response, resolution, efficiency and purity against pT, |η| or pileup."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import hist
import numpy as np
from matplotlib.axes import Axes

from coffea_pu.physics.quantiles import LEVELS
from coffea_pu.physics.regions import ETA_SLICES
from coffea_pu.plots.curves import LOGARITHMIC, Curve, Look, finish, fit_x_range, parts, points, ratios
from coffea_pu.plots.style import axes, style
from coffea_pu.scoring import scores
from coffea_pu.scoring.paired import UNKNOWN, Value

_WIDEST = 3.0
_OFF_SCALE = 9.0  # the length of a bar whose end lies beyond the histogram's axis
_Score = Callable[[hist.Hist], Sequence[float]]


def _trend(
    ax: Axes, found: Iterable[tuple[str, hist.Hist, Look]], variable: Any, score: _Score
) -> tuple[list[Curve], list[Any]]:
    """Draw a score and its error, or its errors down and up, in the bins that have enough entries."""
    curves, logarithmic = [], variable.name in LOGARITHMIC
    for name, part, look in found:
        bins = [part[number, :] for number in range(variable.size)]
        values, *errors = np.transpose([score(each) for each in bins])
        values[[not scores.enough(each) for each in bins]] = np.nan
        curves.append(Curve(name, look, variable.edges, values, errors[0] if len(errors) == 1 else np.array(errors)))
    artists = points(ax, curves, logarithmic)
    fit_x_range(ax, curves, logarithmic)
    return curves, artists


def _resolution(response: hist.Hist) -> Value:
    """Where about half of the jets are lost, the median may be 0, and a width relative to it means nothing."""
    found = scores.bias_and_resolution(response)[1]
    return found if found.error < found.value < _WIDEST else UNKNOWN


@style()
def resolution(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """Any `…_response_vs_…` histogram, as the resolution against pileup, jet pT or jet |η|.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.resolution(output["met_response_vs_vertices"])
    """
    ax, found = axes(ax), parts(histogram, reference, methods, dataset, radius)
    curves, artists = _trend(ax, found, histogram.axes[-2], _resolution)
    finish(ax, histogram.axes[-2].label, histogram.axes[-1].label.partition(",")[0] + " resolution", 0.35)
    ratios(ax, ratio, curves)
    return artists


@style()
def mean_response(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    against: str = "pt",
    region: str = "central",
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """`jet_every`: the mean response of the truth jets that were found. Or that of any `…_response_vs_…` histogram.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        against: For `jet_every`: `"pt"`, or `"eta"` for the jets above 30 GeV.
        region: Against pT: `"central"` or `"forward"`, within or beyond |η| = 2.5.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.mean_response(output["jet_every"], against="eta")
    """
    if {"pt", "eta"} <= set(histogram.axes.name):
        histogram = histogram[{"eta": ETA_SLICES[region]} if against == "pt" else {"pt": scores.COUNTED_JETS}]
    ax, variable = axes(ax), histogram.axes[-2]
    curves, artists = _trend(ax, parts(histogram, None, methods, dataset, radius), variable, scores.mean_response)
    ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    finish(ax, variable.label, "Mean response", 0.4, zero=False)
    ratios(ax, ratio, curves)
    return artists


@style()
def efficiency(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    region: str = "central",
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """`jet_efficiency` or `jet_purity`, against pT: the share of truth jets that are found, or of jets that are true.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        region: `"central"` or `"forward"`, within or beyond |η| = 2.5.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.efficiency(output["jet_purity"], region="forward")
    """
    ax, histogram = axes(ax), histogram[{"region": region}]
    curves, artists = _trend(ax, parts(histogram, None, methods, dataset, radius), histogram.axes[-2], scores.share)
    ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    finish(ax, histogram.axes[-2].label, histogram.axes[-1].label, 0.4, zero=False)
    ax.set_yticks([tick for tick in ax.get_yticks() if max(ax.get_ylim()[0], 0) <= tick < 1.001])
    ratios(ax, ratio, curves)
    return artists


def _median_and_interval(response: hist.Hist) -> tuple[float, float, float]:
    """The median, and how far the central 68% reach down and up."""
    low, median, high = scores.quantiles(response, LEVELS)
    return median, median - low, np.nan_to_num(high - median, nan=_OFF_SCALE)


@style()
def every_jet(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    against: str = "pt",
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
) -> list[Any]:
    """`jet_every`: the median response of all truth jets, with bars for the central 68%. A lost jet counts as 0.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        against: `"pt"`, or `"eta"` for the jets above 30 GeV.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.every_jet(output["jet_every"], against="eta")
    """
    ax = axes(ax)
    histogram = histogram[{"eta": sum} if against == "pt" else {"pt": scores.COUNTED_JETS}]
    found = parts(histogram, None, methods, dataset, radius)
    _, artists = _trend(ax, found, histogram.axes[against], _median_and_interval)
    ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    ax.set_ylim(0, min(max(ax.get_ylim()[1], 1.2), 3))
    label = histogram.axes[against].label + ("" if against == "pt" else ", above 30 GeV")
    finish(ax, label, "Response: median and 68%", 0.35)
    return artists
