"""Spectra and response shapes. Each function takes the processor's histograms and an `ax`, and returns its artists."""

from collections.abc import Sequence
from typing import Any

import hist
import numpy as np
from matplotlib.axes import Axes

from coffea_pu.physics.quantiles import LEVELS
from coffea_pu.plots.curves import LOGARITHMIC, Curve, finish, log_x, parts, ratios, steps
from coffea_pu.plots.style import axes, style
from coffea_pu.record.particles import Array
from coffea_pu.scoring import scores


def _coarse(filled: Sequence[hist.Hist], low: float, high: float, even: bool = False) -> Array:
    """The indices of the edges that show the range in about as many bins as the entries can fill.

    With `even` the bins have one width, as far as the axis allows, and otherwise one number of the axis's bins.
    """
    edges = filled[0].axes[0].edges
    first = max(int(np.searchsorted(edges, low, side="right")) - 1, 0)
    last = min(max(int(np.searchsorted(edges, high)), first + 1), len(edges) - 1)
    bins = np.clip(1.1 * np.sqrt(max(scores.entries(part) for part in filled)), 8, 30)
    if even:
        wanted = np.linspace(edges[first], edges[last], int(bins) + 1)
        return np.unique(np.abs(edges - wanted[:, None]).argmin(axis=1))
    step = max(round((last - first) / bins), 1)
    return np.unique(np.minimum(np.arange(first, last + step, step), len(edges) - 1))


def _summed(part: hist.Hist, index: Array) -> tuple[Array, Array]:
    """The sums between these edges, and their errors."""
    values, variances = (np.add.reduceat(each[: index[-1]], index[:-1]) for each in (part.values(), part.variances()))
    return values, np.sqrt(variances)


def _filled_range(filled: Sequence[hist.Hist]) -> tuple[float, float]:
    used, edges = np.flatnonzero(np.any([part.values() != 0 for part in filled], axis=0)), filled[0].axes[0].edges
    return edges[used[0]], edges[used[-1] + 1]


@style()
def distribution(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """`met`, `jet_pt`, `jet_mass`, `jet_eta`, `jet_count`, `jet_forward_pt`, `jet_msoftdrop` or `jet_tau…`.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.distribution(output["met"], reference=output["reference"]["met"])
    """
    ax, variable = axes(ax), histogram.axes[-1]
    found, curves = list(parts(histogram, reference, methods, dataset, radius)), []
    if filled := [part for _, part, _ in found]:
        index = _coarse(filled, *_filled_range(filled))
        edges = variable.edges[index] - (0.5 if variable.name == "jets" else 0)
        curves = [Curve(name, look, edges, *_summed(part, index)) for name, part, look in found]
        ax.set_xlim(edges[0], edges[-1])
        if variable.name in LOGARITHMIC:
            log_x(ax)
    artists = steps(ax, curves)
    finish(ax, variable.label, "Events / bin" if "jets " not in variable.label else "Jets / bin", 0.35)
    ratios(ax, ratio, curves)
    return artists


@style()
def tail(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """`met` or `met_error`: the share of the events above each value, on a logarithmic scale.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.tail(output["met_error"])
    """
    ax, variable = axes(ax), histogram.axes[-1]
    found, curves = list(parts(histogram, reference, methods, dataset, radius)), []
    if filled := [part for _, part, _ in found]:
        edges = np.linspace(0, _filled_range(filled)[1], 31)
        for name, part, look in found:
            values, variances = (
                np.interp(edges[:-1], np.r_[0, variable.edges], np.cumsum(each[::-1])[::-1])
                for each in (part.values(flow=True), part.variances(flow=True))
            )
            share = np.where(values > 0, values, np.nan) / values[0]
            curves.append(Curve(name, look, edges, share, np.sqrt(variances * np.abs(1 - share)) / abs(values[0])))
        ax.set(xlim=(0, edges[-1]), yscale="log", ylim=(0.5 / max(*map(scores.entries, filled), 1), 1.2))
    artists = steps(ax, curves)
    finish(ax, variable.label, "Share of events above", 0.25)
    ax.set_yticks([tick for tick in ax.get_yticks() if ax.get_ylim()[0] <= tick <= 1])
    ratios(ax, ratio, curves)
    return artists


@style()
def response(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
    ratio: Axes | None = None,
) -> list[Any]:
    """`met_response`, `jet_pt_response` or `jet_mass_response`, or `met_along` or `met_across`, at unit area.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.
        ratio: Axes below `ax`, for the ratio to the truth or else to PUPPI.

    Example:
        >>> artists = pu.plots.response(output["met_response"])
    """
    ax, variable = axes(ax), histogram.axes[-1]
    found, curves = list(parts(histogram, reference, methods, dataset, radius)), []
    relative = variable.name == "response"
    if filled := [part for _, part, _ in found]:
        # The range follows the narrowest method, so that a much wider one does not flatten the others.
        spans = np.array([scores.quantiles(part, LEVELS) for part in filled])
        widths = np.nan_to_num(spans[:, 2] - spans[:, 0], nan=np.ptp(variable.edges))
        widths[widths < 1e-4] = np.ptp(variable.edges)  # as when nearly every jet was lost
        centre = np.nan_to_num(spans[widths.argmin(), 1], nan=float(relative))
        low, high = centre - 3 * widths.min(), centre + 4 * widths.min() if relative else centre + 3 * widths.min()
        index = _coarse(filled, max(low, centre / 5, 0.05) if relative else low, high, even=relative)
        edges = variable.edges[index]
        for name, part, look in found:
            if relative and np.isfinite(resolution := scores.bias_and_resolution(part)[1].value):
                look["label"] += f": {resolution:.3f}"
            area = np.diff(edges) * (part.sum(flow=True).value or 1)
            values, errors = _summed(part, index)
            curves.append(Curve(name, look, edges, values / area, errors / abs(area)))
        ax.axvline(float(relative), ymax=0.65, color="grey", linewidth=0.8, linestyle=":")
    artists = steps(ax, curves)
    finish(ax, variable.label, "Probability density" + ("" if relative else " [1/GeV]"), 0.45)
    if relative and any(map(scores.enough, filled)):
        ax.get_legend().set_title("Resolution")  # type: ignore[union-attr]
    ratios(ax, ratio, curves)
    return artists
