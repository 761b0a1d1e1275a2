"""The figures of `validate`: scores in bins, for one sample or for data over simulation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import cycle, pairwise

import numpy as np
from matplotlib.figure import Figure

from coffea_pu.physics.balanced import HARD_Z
from coffea_pu.plots.style import colours, text
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples, estimate
from coffea_pu.scoring.validation.balance import BARREL, Imbalance
from coffea_pu.scoring.validation.comparison import Comparison

Points = dict[str, Array]
"""By method: a row of values and a row of errors, one column a bin."""


@dataclass(frozen=True)
class Axis:
    label: str
    edges: tuple[float, ...]
    values: Callable[[Imbalance], Array]
    """Per event; NaN for one that takes no part."""


_VERTICES = (0, 5, 10, 15, 20, 30, 40, 50, 65, 85, 120, 160, 250)
_OF_Z = {
    "z_pt": Axis("Z $p_T$ [GeV]", (10, 30, 50, 75, 100, 150, 250, 500), lambda rows: rows.z_pt),
    "vertices": Axis(
        f"Vertices, for a Z above {HARD_Z:g} GeV", _VERTICES, lambda r: np.where(r.z_pt > HARD_Z, r.vertices, np.nan)
    ),
}
_DIJET_PT = Axis("Mean $p_T$ of the PUPPI jets [GeV]", (40, 60, 85, 120, 180, 300, 600), lambda r: r.axis_pt.mean(1))
_DIJET_VERTICES = Axis("Vertices", _VERTICES, lambda rows: np.where(rows.dijet, rows.vertices, np.nan))
_PROBE_ETA = Axis(
    rf"$|\eta|$ of the probe, with a tag inside {BARREL:g}",
    (0, 0.8, 1.3, 1.9, 2.5, 3.0, 3.5, 5.0),
    lambda rows: np.where(rows.dijet & (np.abs(rows.axis_eta[:, 0]) < BARREL), np.abs(rows.axis_eta[:, 1]), np.nan),
)
_RECOIL = {
    "response": "Recoil response",
    "parallel": r"$\sigma(u_\parallel)$ / response [GeV]",
    "perpendicular": r"$\sigma(u_\perp)$ / response [GeV]",
}
_TAIL_EDGES = np.arange(0.0, 201, 10)
_LEAST_IN_TAIL = 3


@dataclass(frozen=True)
class Plot:
    section: str
    name: str
    x_label: str
    y_label: str
    edges: Array
    points: Callable[[Comparison], Points]
    log: bool = False


def _binned(measure: Callable[..., Mapping[str, Array]], score: str, axis: Axis, sample: Comparison) -> Points:
    rows, x = sample.imbalance, axis.values(sample.imbalance)
    bins = [(x >= low) & (x < high) for low, high in pairwise(axis.edges)]
    return {
        method: np.array([estimate(measure(rows, method, sample.balanced, among)[score]) for among in bins]).T
        for method in (rows.hadronic_met if measure is Imbalance.recoil else rows.jet_pt)
    }


def _tail(sample: Comparison) -> Points:
    def share(events: Resamples, above: Array) -> tuple[float, float]:
        return estimate(events.mean(above)) if above.sum() >= _LEAST_IN_TAIL else (np.nan, np.nan)

    rows, middles = sample.imbalance, _TAIL_EDGES[:-1] + np.diff(_TAIL_EDGES) / 2
    return {m: np.array([share(sample.balanced, rows.met(m) > x) for x in middles]).T for m in rows.hadronic_met}


def plots() -> Iterator[Plot]:
    def binned(
        section: str, name: str, label: str, axis: Axis, measure: Callable[..., Mapping[str, Array]], score: str
    ) -> Plot:
        return Plot(section, name, axis.label, label, np.array(axis.edges), partial(_binned, measure, score, axis))

    for against, axis in _OF_Z.items():
        for score, label in _RECOIL.items():
            yield binned("Z recoil", f"z_{score}_vs_{against}", label, axis, Imbalance.recoil, score)
    yield Plot("MET tails", "met_tail", "MET in Z and dijet events [GeV]", "Share above", _TAIL_EDGES, _tail, log=True)
    for against, axis in {"pt": _DIJET_PT, "vertices": _DIJET_VERTICES}.items():
        yield binned(
            "Dijet balance", f"dijet_asymmetry_vs_{against}", "$p_T$ asymmetry", axis, Imbalance.dijets, "asymmetry"
        )
    label = "Probe $p_T$ / tag $p_T$"
    yield binned("Dijet balance", "dijet_response_vs_eta", label, _PROBE_ETA, Imbalance.dijets, "relative_response")


def draw(figure: Figure, plot: Plot, title: str, points: Points, simulated: Points | None) -> None:
    """Each method's markers sit side by side in a bin. The simulation's are open."""
    axes = figure.subplots(
        1 + bool(simulated), 1, sharex=True, squeeze=False, height_ratios=[3, 1][: 1 + bool(simulated)]
    )[:, 0]
    widths, filled = np.diff(plot.edges), np.flatnonzero(np.isfinite([*points.values()])[:, 0].any(0))
    looks = zip(colours(list(points)).items(), cycle("osD^vP*X"))
    for place, ((method, colour), marker) in enumerate(looks):
        x = plot.edges[:-1] + widths * (0.5 if plot.log else 0.25 + 0.5 * (place + 0.5) / len(points))
        look = {"color": colour, "marker": marker, "markersize": 5, "linestyle": "-" if plot.log else "none"}
        axes[0].errorbar(x, *points[method], label=text(method), **look)
        if simulated and method in simulated:
            (ours, error), (theirs, their_error) = points[method], simulated[method]
            axes[0].errorbar(x, theirs, their_error, markerfacecolor="white", **look | {"linestyle": "none"})
            over = paired.ratio(ours, theirs)
            axes[1].errorbar(x, over, paired.ratio(np.hypot(error, over * their_error), theirs), **look)
    if simulated:
        axes[0].plot([], [], "o", color="grey", markerfacecolor="white", label="simulation")
        axes[1].axhline(1, color="grey", linewidth=0.8)
        axes[1].set_ylabel("Data / sim.", loc="center")
    for edge in () if plot.log else plot.edges:
        axes[0].axvline(edge, color="0.9", linewidth=0.8, zorder=0)
    axes[0].set(ylabel=plot.y_label, yscale="log" if plot.log else "linear")
    low, high = axes[0].transScale.transform([(1, y) for y in axes[0].get_ylim()])[:, 1]
    top = high + (high - low) * 0.12 * (1 + len(points) // 2)  # room for the legend
    axes[0].set_ylim(top=10**top if plot.log else top)
    axes[0].legend(loc="upper right", ncols=2)
    axes[0].set_title(text(title), loc="left", y=1.0)
    axes[-1].set(xlabel=plot.x_label, xlim=(plot.edges[filled[0]], plot.edges[filled[-1] + 1]))
