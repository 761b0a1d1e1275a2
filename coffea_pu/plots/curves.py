"""One curve a method, as steps or as points, with a panel of their ratios."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import hist
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from coffea_pu.plots.style import colours, text
from coffea_pu.record.particles import Array
from coffea_pu.scoring import scores
from coffea_pu.scoring.histograms import radius_label

LOGARITHMIC = ("met", "error", "pt", "mass")
"""The names of the axes that are drawn so."""

Look = dict[str, Any]
# The first is solid and lies lowest, so curves that coincide show through one another.
_DASHES = ("-", (0, (4, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)), (0, (2.5, 2.5)), (0, (8, 3)), (0, (1, 3)))
_MARKERS = "os^vDPX<>"
_DENOMINATORS = ("truth", "stored", "puppi")
_RATIO_LIMITS = (0.0, 2.5)
_KNOWN = 1.9  # a denominator needs this many times its error: four entries


class Curve(NamedTuple):
    name: str
    look: Look
    edges: Array
    values: Array
    """NaN in a bin that has too few entries."""
    errors: Array


def looks(names: Sequence[str]) -> list[Look]:
    """Each method's label, colour, dashes and marker, which are the same in every figure."""
    colour = colours(names)
    return [
        {
            "label": text(name),
            "color": colour[name],
            "linestyle": _DASHES[number % len(_DASHES)],
            "linewidth": 1.8,
            "marker": _MARKERS[number % len(_MARKERS)],
        }
        for number, name in enumerate(names)
    ]


def parts(
    histogram: hist.Hist,
    reference: hist.Hist | None,
    methods: Sequence[str] | None,
    dataset: str | None,
    radius: float | None = None,
) -> Iterator[tuple[str, hist.Hist, Look]]:
    """Each method's name, histogram and look. The references come last, thinner."""
    sources = [histogram] + ([] if reference is None else [reference])
    named = [(source, name) for source in sources for name in source.axes["method"]]
    for (source, name), look in zip(named, looks([name for _, name in named]), strict=True):
        part = scores.pick(source, name, dataset, None if radius is None else radius_label(radius))
        if part is not None and part.values().any() and (source is reference or methods is None or name in methods):
            if source is reference:
                look["linewidth"] = 1.2
            if name == "truth":
                look |= {"linestyle": "-", "linewidth": 1.0, "zorder": 0.9}
            yield name, part, look


def lines(*selection: Any) -> Iterator[tuple[hist.Hist, Look]]:
    """`parts`, with looks for lines that have no markers."""
    return ((part, _without_marker(look)) for _, part, look in parts(*selection))


def _without_marker(look: Look) -> Look:
    return {key: value for key, value in look.items() if key != "marker"}


def steps(ax: Axes, curves: Sequence[Curve]) -> list[Any]:
    for curve in curves:
        if curve.name == "truth":
            ax.stairs(curve.values, curve.edges, fill=True, color="0.92", zorder=0)
    return [ax.stairs(curve.values, curve.edges, baseline=None, **_without_marker(curve.look)) for curve in curves]


def _inside_bins(edges: Array, place: float, logarithmic: bool) -> Array:
    """The point that lies this share of the way through each bin."""
    low, high = edges[:-1], edges[1:]
    return low * (high / low) ** place if logarithmic else low + (high - low) * place


def points(
    ax: Axes, curves: Sequence[Curve], logarithmic: bool = False, bars: bool = True, centred: bool = False
) -> list[Any]:
    """The curves' markers sit side by side in a bin or, if `centred`, in its middle. `bars` span each bin."""
    artists = []
    for number, (_, look, edges, values, errors) in enumerate(curves):
        x = _inside_bins(edges, 0.5 if centred else 0.25 + 0.5 * (number + 0.5) / len(curves), logarithmic)
        shown = np.isfinite(values)
        x_errors = np.array([x - edges[:-1], edges[1:] - x])[:, shown] if bars else None
        look = {"markersize": 4.5 if bars else 3} | look | {"linestyle": "none", "linewidth": 1.0}
        artists.append(ax.errorbar(x[shown], values[shown], errors[..., shown], x_errors, **look))
    return artists


def fit_x_range(ax: Axes, curves: Sequence[Curve], logarithmic: bool = False) -> None:
    """Show the bins from the first to the last that has a value."""
    shown = np.flatnonzero(np.any([np.isfinite(curve.values) for curve in curves], axis=0))
    if len(shown):
        ax.set_xlim(curves[0].edges[shown[0]], curves[0].edges[shown[-1] + 1])
        if logarithmic:
            log_x(ax)


def ratios(ax: Axes, panel: Axes | None, curves: Sequence[Curve]) -> None:
    """In `panel`, the curves over the truth, or else over PUPPI or the last one, whose own error is a band."""
    if panel is None or not curves:
        return
    by_name = {curve.name: curve for curve in curves}
    base = next((by_name[name] for name in _DENOMINATORS if name in by_name), curves[-1])
    scale = 1 / np.where(base.values > _KNOWN * np.atleast_2d(base.errors)[0], base.values, np.nan)
    band = np.nan_to_num(np.atleast_2d(base.errors) * scale)
    panel.stairs(1 + band[-1], base.edges, baseline=1 - band[0], fill=True, color=base.look["color"], alpha=0.15)
    others = [
        each._replace(values=each.values * scale, errors=each.errors * scale) for each in curves if each is not base
    ]
    ratio_panel(ax, panel, others, f"/ {text(base.name[:12])}", base.look["color"])


def ratio_panel(
    ax: Axes, panel: Axes, curves: Sequence[Curve], label: str, colour: str = "grey", centred: bool = False
) -> None:
    """Draw curves that are ratios about a line at 1. The panel takes over the x axis of `ax`."""
    logarithmic = ax.get_xscale() == "log"
    panel.axhline(1, color=colour, linewidth=0.8)
    points(panel, curves, logarithmic, bars=False, centred=centred)
    found = np.concatenate([[1.0], *(each.values[np.isfinite(each.values)] for each in curves)])
    margin = 0.15 * np.ptp(found.clip(*_RATIO_LIMITS)) + 0.02
    panel.set_ylim(np.clip([found.min() - margin, found.max() + margin], *_RATIO_LIMITS))
    panel.yaxis.set_major_locator(MaxNLocator(4, prune="upper"))
    panel.set(xlim=ax.get_xlim(), xlabel=ax.get_xlabel())
    panel.set_ylabel(label, loc="center")
    if logarithmic:
        log_x(panel)
    ax.set_xlabel("")
    ax.tick_params(labelbottom=False)


def finish(
    ax: Axes, xlabel: str, ylabel: str, headroom: float = 0.0, legend: Any = "upper right", zero: bool = True
) -> None:
    """Label the axes, and make room for the legend. With `zero`, a linear axis starts there."""
    ax.set(xlabel=xlabel, ylabel=ylabel)
    count = len(ax.get_legend_handles_labels()[0])
    columns = 1 if count <= 3 else 2
    if headroom:
        (low, high), headroom = ax.get_ylim(), headroom * max(-(-count // columns) / 3, 1)
        if ax.get_yscale() == "log":
            ax.set_ylim(low, high * (high / low) ** headroom)
        else:
            low *= not zero
            ax.set_ylim(low, high + (high - low) * headroom)
    if count:
        ax.legend(loc=legend, ncols=columns, columnspacing=1.0, handlelength=2.0, labelspacing=0.3)


def log_x(ax: Axes) -> None:
    """A logarithmic axis with plain numbers on it."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())
