"""One event in η and φ."""

import awkward as ak
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from coffea_pu.errors import UserError
from coffea_pu.plots.style import axes, style
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED


@style()
def event_display(
    events: Events, weights: ak.Array | None = None, ax: Axes | None = None, *, index: int = 0, min_pt: float = 0.1
) -> list[Artist]:
    """One event in η and φ, with marker areas that follow the weighted pT.

    Args:
        events: The event record.
        weights: A method's weights; None shows the truth particles.
        ax: The axes to draw on; by default new ones.
        index: The event's number.
        min_pt: The least weighted pT that is shown.

    Example:
        >>> artists = pu.plots.event_display(events, pu.GNN()(events), index=2)
    """
    ax, event = axes(ax), events[index]
    flat = event.flat_truth if weights is None else event.flat
    if flat is None:
        raise UserError("These events have no truth to display: give weights")
    if weights is None:
        pt, groups = flat.pt, {"LV charged": flat.charge != 0, "LV neutral": flat.charge == 0}
    else:
        pt, unlabelled = flat.pt * event.flat_weights(weights[[index]]), event.label == UNLABELLED
        groups = {"LV charged": event.label == LV, "PU charged": event.label == PU}
        if event.hard_fraction is None:
            groups["Neutral"] = unlabelled
        else:
            groups |= {
                "LV neutral": unlabelled & (event.hard_fraction > 0.5),
                "PU neutral": unlabelled & (event.hard_fraction <= 0.5),
            }
    colours = {"LV charged": "#1b7837", "LV neutral": "#762a83", "Neutral": "#762a83", "PU neutral": "#e08214"}
    artists: list[Artist] = []
    for label, members in groups.items():
        if (shown := members & (pt > min_pt)).any():
            area, colour = 14 * np.minimum(pt[shown], 100), colours.get(label, "grey")
            artists.append(ax.scatter(flat.eta[shown], flat.phi[shown], area, colour, alpha=0.55, lw=0, label=label))
    edge = event.max_eta[0]
    ax.set(xlim=(-edge, edge), ylim=(-np.pi, 4.2), yticks=range(-3, 4), xlabel=r"$\eta$", ylabel=r"$\phi$ [rad]")
    if artists:
        for handle in ax.legend(loc="upper center", ncols=4, columnspacing=0.6, handletextpad=0).legend_handles:
            handle.set_sizes([40])  # type: ignore[union-attr]
    return artists
