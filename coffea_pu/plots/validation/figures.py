"""The figures of `validate`: scores in bins, for one sample or for data over simulation."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.figure import Figure

from coffea_pu.physics.balanced import HARD_Z
from coffea_pu.plots import curves
from coffea_pu.plots.curves import Curve
from coffea_pu.plots.style import text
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
    """For a tail: the scale is logarithmic, and each point belongs to the middle of its bin."""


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
    """With `simulated`, as open markers, a panel gives each method's data over its simulation."""
    ax, panel = figure.subplots(2, height_ratios=(3, 1)) if simulated else (figure.add_subplot(), None)
    looks = curves.looks(list(points))
    measured = [Curve(name, look, plot.edges, *points[name]) for name, look in zip(points, looks, strict=True)]
    curves.points(ax, measured, bars=not plot.log, centred=plot.log)
    curves.fit_x_range(ax, measured)
    expected = [_simulated(curve, simulated) for curve in measured] if simulated else []
    if expected:
        curves.points(ax, expected, bars=False, centred=plot.log)
        ax.plot([], [], "o", color="grey", markerfacecolor="none", label="simulation")
    ax.set_yscale("log" if plot.log else "linear")
    ax.set_title(text(title), loc="left", y=1.0)
    curves.finish(ax, plot.x_label, plot.y_label, headroom=0.4, zero=False)
    if panel is not None:
        curves.ratio_panel(
            ax, panel, list(map(_over, measured, expected, strict=True)), "Data / sim.", centred=plot.log
        )


def _simulated(measured: Curve, simulated: Points) -> Curve:
    """The same method's curve in the simulation; empty if it has none there."""
    values, errors = simulated.get(measured.name, np.full((2, len(measured.values)), np.nan))
    look = measured.look | {"label": None, "markerfacecolor": "none", "markersize": 7}
    return measured._replace(look=look, values=values, errors=errors)


def _over(measured: Curve, expected: Curve) -> Curve:
    """The two samples share no event, so their errors are independent."""
    values = paired.ratio(measured.values, expected.values)
    errors = paired.ratio(np.hypot(measured.errors, values * expected.errors), expected.values)
    return measured._replace(values=values, errors=errors)
