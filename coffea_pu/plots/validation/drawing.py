"""How the figures of `validate` are drawn: for one sample, or for data over simulation."""

import numpy as np
from matplotlib.figure import Figure

from coffea_pu.plots import curves
from coffea_pu.plots.curves import Curve
from coffea_pu.plots.style import text
from coffea_pu.plots.validation import bins
from coffea_pu.plots.validation.figures import Plot, Points
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.validation.survey import MAP_PT, Survey

_LEAST_IN_CELL = 12


def draw(figure: Figure, plot: Plot, title: str, names: list[str], points: Points, simulated: Points | None) -> None:
    """With `simulated`, as open markers, a panel gives each method's data over its simulation.

    `names` lists all methods of the report, so that each looks the same in every figure.
    """
    if simulated and not any(np.isfinite(values).any() for values, _ in simulated.values()):
        simulated = None
    ax, panel = figure.subplots(2, height_ratios=(3, 1)) if simulated else (figure.add_subplot(), None)
    by_name = dict(zip(names, curves.looks(names), strict=True))
    measured = [Curve(name, by_name[name], plot.edges, *points[name]) for name in names if name in points]
    if plot.steps:
        curves.steps(ax, measured)
        curves.points(ax, [each._replace(look=each.look | {"label": None}) for each in measured], bars=False)
    else:
        curves.points(ax, measured, plot.log_x, bars=not plot.log, centred=plot.log)
    curves.fit_x_range(ax, measured, plot.log_x)
    expected = [_simulated(curve, simulated) for curve in measured] if simulated else []
    if expected:
        curves.points(ax, expected, plot.log_x, bars=False, centred=plot.log)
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


def _relative(values: Array, variances: Array) -> Array:
    """One ring's cells over their mean. Where jets are rare, neighbours share a value."""
    entries = paired.effective_entries(values.sum(), variances.sum())
    size = bins.grouping(entries, len(values), _LEAST_IN_CELL)
    if entries * size / len(values) < _LEAST_IN_CELL / 2:
        return np.full(len(values), np.nan)
    return np.repeat(values.reshape(-1, size).mean(axis=1) / values.mean(), size)


def jet_map(figure: Figure, survey: Survey, method: str, title: str) -> None:
    """Each cell over the mean of its ring in η, which shows hot and dead regions whatever the spectrum."""
    histogram = survey["jet_map"][method, :, :]
    total = histogram.sum()
    if paired.effective_entries(total.value, total.variance) < _LEAST_IN_CELL * histogram.values().size:
        histogram = histogram[::2j, ::2j]
    rings = [_relative(ring.value, ring.variance) for ring in histogram.view()]
    ax = figure.add_subplot(facecolor="0.85")
    mesh = ax.pcolormesh(*(each.edges for each in histogram.axes), np.transpose(rings), cmap="RdBu_r", vmin=0, vmax=2)
    figure.colorbar(mesh, label=r"Jets / mean of their ring in $\eta$")
    ax.set(xlabel=rf"$\eta$ of jets above {MAP_PT:g} GeV (grey: too few)", ylabel=r"$\phi$")
    ax.set_title(text(f"{title}: {method}"), loc="left", y=1.0)
