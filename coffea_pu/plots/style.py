"""The look that all figures share."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib.style
import mplhep
from matplotlib.axes import Axes

# Petroff's ten colours (arXiv:2107.02270), which stay apart for colour-blind readers.
_PALETTE = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#94a4a2",
    "#832db6",
    "#a96b59",
    "#e76300",
    "#b9ac70",
    "#717581",
    "#92dadd",
)
_FIXED = {"gnn": _PALETTE[2], "puppi": _PALETTE[0], "chs": _PALETTE[1], "stored": _PALETTE[9]}
_REFERENCES = {
    "truth": "black",
    "all particles": "black",
    "RawPuppiMET": "#1b7837",
    "DeepMETResolutionTune": "#c51b7d",
    "DeepMETResponseTune": "#01665e",
}
_SIZES = {
    "figure.figsize": (6.4, 4.8),
    "figure.subplot.left": 0.16,
    "figure.subplot.right": 0.96,
    "figure.subplot.bottom": 0.14,
    "figure.subplot.top": 0.93,
    "savefig.bbox": "standard",
    "mathtext.fontset": "stixsans",  # needs no setting at the time of drawing, which in a notebook comes later
    "font.size": 13,
    "axes.labelsize": 14,
    "axes.titlesize": 13,
    "axes.linewidth": 1.2,
    "legend.fontsize": 11,
    "legend.title_fontsize": 11,
    "xtick.labelsize": 12,
    "ytick.labelsize": 12,
    "xtick.major.size": 7,
    "ytick.major.size": 7,
    "xtick.minor.size": 3.5,
    "ytick.minor.size": 3.5,
}


@contextmanager
def style() -> Iterator[None]:
    """mplhep's ROOT style at the size of a notebook's figure. Make your own axes inside it to match.

    Example:
        >>> with pu.plots.style():
        ...     artists = pu.plots.response(output["met_response"])
    """
    sheets: Any = [mplhep.style.ROOT, _SIZES]
    with matplotlib.style.context(sheets):
        yield
        interactive = matplotlib.is_interactive()
    # A notebook's first figure turns this on. Were it reset with the style, no later figure would be shown.
    matplotlib.interactive(interactive)


def axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots()[1]


def colours(methods: Sequence[str]) -> dict[str, str]:
    """A colour for each method: by name for the usual ones, and otherwise by place on the method axis.

    Args:
        methods: The methods' names, in their order.

    Example:
        >>> pu.plots.colours(["puppi", "mine"])["puppi"]
        '#3f90da'
    """
    free = cycle(colour for colour in _PALETTE if colour not in _FIXED.values())
    return {name: _REFERENCES.get(name) or _FIXED.get(name.lower()) or next(free) for name in methods}


def text(name: str) -> str:
    """A user's name, kept from being read as mathematics or as a hidden label."""
    return (" " if name.startswith("_") else "") + name.replace("$", r"\$")
