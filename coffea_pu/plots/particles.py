"""Figures of the particles' weights."""

from collections.abc import Sequence
from typing import Any

import hist
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from coffea_pu.plots.curves import LOGARITHMIC, finish, lines, log_x
from coffea_pu.plots.style import axes, style, text
from coffea_pu.scoring import scores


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
    for part, look in lines(histogram, None, methods, dataset):
        look["label"] += f": {scores.auc(part).value:.3f}"
        artists += ax.plot(*scores.roc(part), **look)
        inset.plot(*scores.roc(part), **look)
    ax.set(xlim=(0, 1), ylim=(0, 1.3), yticks=np.linspace(0, 1, 6))
    finish(ax, "Share of pileup neutrals kept", "Share of LV neutrals kept", legend="upper left")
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
        reference: The same histogram of `output["reference"]`.
        methods: Only these methods.
        dataset: One dataset, instead of their sum.
        radius: A jet radius other than the first.

    Example:
        >>> artists = pu.plots.profile(output["jet_profile"], origin="LV")
    """
    ax, variable = axes(ax), histogram.axes[-1]
    curves = lines(histogram, reference, methods, dataset, radius)
    artists: list[Artist] = [
        ax.stairs(part[{"origin": origin}].values(), variable.edges, baseline=None, **look) for part, look in curves
    ]
    ax.set(yscale="log", xlim=(0, variable.edges[-1]))
    finish(ax, variable.label, rf"{origin}: $\Sigma\, w\, p_T\, /\, p_T^\mathrm{{jet}}$ per bin", 0.35)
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
    for part, look in lines(histogram, None, methods, dataset):
        for origin, line in (("LV", "-"), ("PU", "--"), ("unknown", "-")):
            counts = part[{"origin": origin, "pt": sum}].values()
            if counts.any():
                label = look["label"] + ("" if origin == "unknown" else f", {origin}")
                options: dict[str, Any] = look | {"label": label, "linestyle": line}
                artists.append(ax.stairs(counts, part.axes[-1].edges, baseline=None, **options))
    ax.set(yscale="log", xlim=(0, 1))
    finish(ax, histogram.axes[-1].label, "Particles / bin", 0.35)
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
    [(part, _)] = lines(histogram, None, [method], dataset)
    part = part.project(*part.axes.name[-2:])
    x, y = part.axes
    mesh = ax.pcolormesh(x.edges, y.edges, np.ma.masked_less_equal(part.values().T, 0), norm=LogNorm(), cmap="viridis")
    ax.figure.colorbar(mesh, ax=ax, label="Neutral particles / bin", fraction=0.12)
    if x.name in LOGARITHMIC:
        log_x(ax)
    finish(ax, x.label, f"Weight: {text(method)}")
    return [mesh]
