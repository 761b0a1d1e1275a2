"""One function a figure. Each takes the processor's histograms and an `ax`, and returns its artists."""

from collections.abc import Iterator, Sequence
from typing import Any

import hist
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from coffea_pu.particles import Array
from coffea_pu.physics import scores
from coffea_pu.physics.histograms import radius_label
from coffea_pu.plots.style import axes, colours, style, text

MIN_ENTRIES_PER_POINT = 20
_LOGARITHMIC = ("met", "pt", "mass")


def _curves(
    histogram: hist.Hist,
    reference: hist.Hist | None,
    methods: Sequence[str] | None,
    dataset: str | None,
    radius: float | None = None,
) -> Iterator[tuple[hist.Hist, dict[str, Any]]]:
    """Each method's histogram with its line's look; the references come last, dashed."""
    for source, line in ((histogram, "-"), (reference, "--")):
        for name, colour in colours([] if source is None else list(source.axes["method"])).items():
            part = scores.pick(source, name, dataset, None if radius is None else radius_label(radius))
            if part is not None and part.values().any() and (source is reference or methods is None or name in methods):
                yield part, {"label": text(name), "color": colour, "linestyle": line, "linewidth": 1.6}


def _finish(ax: Axes, xlabel: str, ylabel: str, headroom: float = 0.0, legend: Any = "upper right") -> None:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if headroom:
        low, high = ax.get_ylim()
        ax.set_ylim((low, high * (high / low) ** headroom) if ax.get_yscale() == "log" else (0, high * (1 + headroom)))
    if count := len(ax.get_legend_handles_labels()[0]):
        ax.legend(loc=legend, ncols=1 if count <= 3 else 2, columnspacing=1.0, handlelength=1.6)


def _log_x(ax: Axes) -> None:
    """A logarithmic axis with plain numbers on it."""
    ax.set_xscale("log")
    low, high = ax.get_xlim()
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    ax.xaxis.set_minor_formatter(NullFormatter())


def _coarse(parts: Sequence[hist.Hist], low: float, high: float) -> Array:
    """The indices of the edges that show the range in about as many bins as the entries can fill."""
    edges = parts[0].axes[0].edges
    first = max(int(np.searchsorted(edges, low, side="right")) - 1, 0)
    last = min(max(int(np.searchsorted(edges, high)), first + 1), len(edges) - 1)
    bins = np.clip(1.5 * np.sqrt(max(scores.entries(part) for part in parts)), 8, 50)
    step = max(round((last - first) / bins), 1)
    return np.unique(np.minimum(np.arange(first, last + step, step), len(edges) - 1))


def _summed(part: hist.Hist, index: Array) -> Array:
    return np.diff(np.concatenate([[0], np.cumsum(part.values())])[index])


@style()
def distribution(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
) -> list[Artist]:
    """`met`, `jet_pt`, `jet_mass`, `jet_eta` or `jet_count`.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`, drawn dashed.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.distribution(output["met"], reference=output["reference"]["met"])
    """
    ax, variable = axes(ax), histogram.axes[-1]
    curves, artists = list(_curves(histogram, reference, methods, dataset, radius)), list[Artist]()
    if curves:
        parts = [part for part, _ in curves]
        filled = np.flatnonzero(np.any([part.values() != 0 for part in parts], axis=0))
        index = _coarse(parts, variable.edges[filled[0]], variable.edges[filled[-1] + 1])
        edges = variable.edges[index] - (0.5 if variable.name == "jets" else 0)
        artists = [ax.stairs(_summed(part, index), edges, **look) for part, look in curves]
        if variable.name in _LOGARITHMIC:
            ax.set_xlim(edges[0] / 1.2, edges[-1] * 1.2)
            _log_x(ax)
    _finish(ax, variable.label, "Jets / bin" if variable.name == "eta" else "Events / bin", 0.35)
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
) -> list[Artist]:
    """`met_response`, `jet_pt_response` or `jet_mass_response`, or `met_along` or `met_across`, at unit area.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`, drawn dashed.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.response(output["met_response"])
    """
    ax, variable = axes(ax), histogram.axes[-1]
    curves, artists = list(_curves(histogram, reference, methods, dataset, radius)), list[Artist]()
    relative = variable.name == "response"
    if curves:
        # The range follows the narrowest method, so that a much wider one does not flatten the others.
        spans = np.array([scores.quantiles(part, scores.LEVELS) for part, _ in curves])
        widths = np.nan_to_num(spans[:, 2] - spans[:, 0], nan=np.ptp(variable.edges))
        centre = np.nan_to_num(spans[widths.argmin(), 1], nan=float(relative))
        low, high = centre - 3 * widths.min(), centre + 4 * widths.min() if relative else centre + 3 * widths.min()
        low = max(low, centre / 5) if relative else low
        index = _coarse([part for part, _ in curves], low, high)
        edges = variable.edges[index]
        for part, look in curves:
            if relative and np.isfinite(resolution := scores.bias_and_resolution(part)[1].value):
                look["label"] += f": {resolution:.3f}"
            density = _summed(part, index) / np.diff(edges) / (part.sum(flow=True).value or 1)
            artists.append(ax.stairs(density, edges, baseline=None, **look))
        ax.axvline(float(relative), ymax=0.7, color="grey", linewidth=0.8, linestyle=":")
    _finish(ax, variable.label, "Probability density" + ("" if relative else " [1/GeV]"), 0.45)
    if relative and (legend := ax.get_legend()):
        legend.set_title("Resolution")
    return artists


def resolution_points(histogram: hist.Hist) -> Array:
    """Rows of (low edge, high edge, resolution, error), for the bins of one method that have enough entries."""
    edges, rows = histogram.axes[0].edges, []
    for number in range(len(edges) - 1):
        if scores.entries(part := histogram[number, :]) >= MIN_ENTRIES_PER_POINT:
            rows.append([edges[number], edges[number + 1], *scores.bias_and_resolution(part)[1]])
    return np.reshape(rows, (-1, 4))


@style()
def resolution(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
) -> list[Any]:
    """Any `…_response_vs_…` histogram, as the resolution against pileup, jet pT or jet |η|.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        reference: The same histogram of `output["reference"]`, drawn dashed.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.resolution(output["met_response_vs_vertices"])
    """
    ax, artists = axes(ax), []
    for part, look in _curves(histogram, reference, methods, dataset, radius):
        low, high, value, error = resolution_points(part).T
        look |= {"linestyle": "none", "marker": "o", "markersize": 4}
        artists.append(ax.errorbar((low + high) / 2, value, error, (high - low) / 2, **look))
    if histogram.axes[-2].name in _LOGARITHMIC and ax.get_xlim()[0] > 0:
        _log_x(ax)
    _finish(ax, histogram.axes[-2].label, histogram.axes[-1].label.partition(",")[0] + " resolution", 0.35)
    return artists


def every_jet_points(histogram: hist.Hist, against: str) -> Array:
    """Rows of (low edge, high edge, the 16, 50 and 84% quantiles), for one method's bins that have enough entries."""
    table = histogram[:, ::sum, :] if against == "pt" else histogram[30j::sum, :, :]
    edges, rows = table.axes[0].edges, []
    for number in range(len(edges) - 1):
        if scores.entries(part := table[number, :]) >= MIN_ENTRIES_PER_POINT:
            rows.append([edges[number], edges[number + 1], *scores.quantiles(part, scores.LEVELS)])
    return np.reshape(rows, (-1, 5))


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
    ax, artists = axes(ax), []
    curves = list(_curves(histogram, None, methods, dataset, radius))
    for number, (part, look) in enumerate(curves):
        left, right, low, median, high = every_jet_points(part, against).T
        place = 0.3 + 0.4 * (number + 0.5) / len(curves)  # side by side in each bin
        x = left * (right / left) ** place if against == "pt" else left + (right - left) * place
        look |= {"linestyle": "none", "marker": "o", "markersize": 4}
        artists.append(ax.errorbar(x, median, [median - low, np.nan_to_num(high - median, nan=9)], **look))
    ax.axhline(1, color="grey", linewidth=0.8, linestyle=":")
    ax.set_ylim(0, min(max(ax.get_ylim()[1], 1.2), 3))
    if against == "pt" and ax.get_xlim()[0] > 0:
        _log_x(ax)
    label = histogram.axes[against].label + ("" if against == "pt" else ", above 30 GeV")
    _finish(ax, label, "Response: median and 68%", 0.3)
    return artists


@style()
def roc(
    histogram: hist.Hist, ax: Axes | None = None, *, methods: Sequence[str] | None = None, dataset: str | None = None
) -> list[Artist]:
    """`roc`: the ROC curves on neutral particles, with the corner of few false positives in a logarithmic inset.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.

    Example:
        >>> artists = pu.plots.roc(output["roc"])
    """
    ax, artists = axes(ax), list[Artist]()
    inset = ax.inset_axes((0.62, 0.09, 0.35, 0.35), xscale="log", yscale="log", xlim=(1e-4, 0.1), ylim=(0.02, 1))
    inset.tick_params(labelsize=9)
    for part, look in _curves(histogram, None, methods, dataset):
        look["label"] += f": {scores.auc(part).value:.3f}"
        artists += ax.plot(*scores.roc(part), **look)
        inset.plot(*scores.roc(part), **look)
    ax.set(xlim=(0, 1), ylim=(0, 1.3), yticks=np.linspace(0, 1, 6))
    _finish(ax, "Share of pileup neutrals kept", "Share of LV neutrals kept", legend="upper left")
    if legend := ax.get_legend():
        legend.set_title("AUC")
    return artists


@style()
def profile(
    histogram: hist.Hist,
    ax: Axes | None = None,
    *,
    origin: str = "PU",
    reference: hist.Hist | None = None,
    methods: Sequence[str] | None = None,
    dataset: str | None = None,
    radius: float | None = None,
) -> list[Artist]:
    """`jet_profile`: the weighted pT that particles of one `origin`, LV or PU, leave around the truth jet.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        origin: `"LV"` or `"PU"`.
        reference: The same histogram of `output["reference"]`, drawn dashed.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.profile(output["jet_profile"], origin="LV")
    """
    ax, variable = axes(ax), histogram.axes[-1]
    curves = _curves(histogram, reference, methods, dataset, radius)
    artists: list[Artist] = [
        ax.stairs(part[{"origin": origin}].values(), variable.edges, baseline=None, **look) for part, look in curves
    ]
    ax.set(yscale="log", xlim=(0, variable.edges[-1]))
    _finish(ax, variable.label, rf"{origin}: $\Sigma\, w\, p_T\, /\, p_T^\mathrm{{jet}}$ per bin", 0.35)
    return artists


@style()
def weights(
    histogram: hist.Hist, ax: Axes | None = None, *, methods: Sequence[str] | None = None, dataset: str | None = None
) -> list[Artist]:
    """`weight_vs_pt`, as the distribution of the neutral particles' weights, for each true origin.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.

    Example:
        >>> artists = pu.plots.weights(output["weight_vs_pt"])
    """
    ax, artists = axes(ax), list[Artist]()
    for part, look in _curves(histogram, None, methods, dataset):
        for origin, line in (("LV", "-"), ("PU", "--"), ("unknown", "-")):
            counts = part[{"origin": origin, "pt": sum}].values()
            if counts.any():
                label = look["label"] + ("" if origin == "unknown" else f", {origin}")
                options: dict[str, Any] = look | {"label": label, "linestyle": line}
                artists.append(ax.stairs(counts, part.axes[-1].edges, baseline=None, **options))
    ax.set(yscale="log", xlim=(0, 1))
    _finish(ax, histogram.axes[-1].label, "Particles / bin", 0.35)
    return artists


@style()
def weight_map(
    histogram: hist.Hist, ax: Axes | None = None, *, method: str, dataset: str | None = None
) -> list[Artist]:
    """`weight_vs_pt` or `weight_vs_puppi`: one method's weights of neutral particles against pT, or PUPPI's.

    Args:
        histogram: The processor's histogram.
        ax: The axes to draw on; by default new ones.
        method: The method to show.
        dataset: One dataset, instead of their sum.

    Example:
        >>> artists = pu.plots.weight_map(output["weight_vs_puppi"], method="gnn")
    """
    ax = axes(ax)
    [(part, _)] = _curves(histogram, None, [method], dataset)
    part = part.project(*part.axes.name[-2:])
    x, y = part.axes
    mesh = ax.pcolormesh(x.edges, y.edges, np.ma.masked_less_equal(part.values().T, 0), norm=LogNorm(), cmap="viridis")
    ax.figure.colorbar(mesh, ax=ax, label="Neutral particles / bin", fraction=0.12)
    if x.name in _LOGARITHMIC:
        _log_x(ax)
    _finish(ax, x.label, f"Weight: {text(method)}")
    return [mesh]
