"""Tables for the docs."""

import math
from collections.abc import Iterable, Mapping, Sequence

from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import estimate


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def gain(ours: Mapping[str, float], rival: Mapping[str, float], observable: str) -> str:
    """By how much a resolution is better. The error takes the two as independent, which overstates it."""
    key = f"{observable}_resolution"
    if key not in ours or key not in rival:
        return "–"
    ratio = ours[key] / rival[key]
    error = ratio * math.hypot(*(row[f"{key}_error"] / row[key] for row in (ours, rival)))
    return f"{100 * (1 - ratio):+.1f} ± {100 * error:.1f}%"


def compared(ours: Array, rival: Array | None, digits: int, lower_is_better: bool) -> str:
    """A score and, in brackets, its gain over the rival's or its difference from it."""
    text = f"{ours[0]:.{digits}f}"
    if rival is None:
        return text
    if lower_is_better:
        return "{} ({:+.1f} ± {:.1f}%)".format(text, *(100 * part for part in paired.gain(ours, rival)))
    return "{} ({:+.{digits}f} ± {:.{digits}f})".format(text, *estimate(ours - rival), digits=digits)
