"""The look that all figures share."""

from collections.abc import Iterator, Sequence
from colorsys import hsv_to_rgb
from contextlib import contextmanager
from itertools import chain, count
from typing import Any

import matplotlib.style
import mplhep
from matplotlib.axes import Axes
from matplotlib.colors import to_hex

# Petroff's ten colours (arXiv:2107.02270), which stay apart for colour-blind readers.
_PALETTE = (
    "#3f90da",
    "#ffa90e",
    "#bd1f01",
    "#832db6",
    "#a96b59",
    "#92dadd",
    "#b9ac70",
    "#e76300",
    "#94a4a2",
    "#717581",
)
_FIXED = {"gnn": _PALETTE[2], "puppi": _PALETTE[0], "chs": _PALETTE[1], "stored": _PALETTE[3], "tuned puppi": "#00897b"}
_REFERENCES = {
    "truth": "black",
    "all particles": "black",
    "RawPuppiMET": "#1b7837",
    "DeepMETResolutionTune": "#c51b7d",
    "DeepMETResponseTune": "#1a237e",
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
    # Minor ticks take half the time of drawing. A logarithmic axis keeps its own.
    "xtick.minor.visible": False,
    "ytick.minor.visible": False,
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
    """A colour for each method: by name for the usual ones, and otherwise by place. No two share one.

    Args:
        methods: The methods' names, in their order.

    Example:
        >>> pu.plots.colours(["puppi", "mine"])["puppi"]
        '#3f90da'
    """
    more = (to_hex(hsv_to_rgb(number * 0.382 % 1, 0.9, 0.75 - number % 3 / 6)) for number in count(1))
    free = chain((each for each in _PALETTE if each not in _FIXED.values()), more)
    found: dict[str, str] = {}
    for name in dict.fromkeys(methods):
        usual = _REFERENCES.get(name) or _FIXED.get(name.lower())
        found[name] = usual if usual and usual not in found.values() else next(free)
    return found


def text(name: str) -> str:
    """A user's name, kept from being read as mathematics or as a hidden label."""
    return (" " if name.startswith("_") else "") + name.replace("$", r"\$")
