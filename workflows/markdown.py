"""Tables for the docs."""

import math
from collections.abc import Iterable, Mapping, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def gain(own: Mapping[str, float], rival: Mapping[str, float], observable: str) -> str:
    """By how much a resolution is better. The error takes the two as independent, which overstates it."""
    key = f"{observable}_resolution"
    if key not in own or key not in rival:
        return "–"
    ratio = own[key] / rival[key]
    error = ratio * math.hypot(*(row[f"{key}_error"] / row[key] for row in (own, rival)))
    return f"{100 * (1 - ratio):+.1f} ± {100 * error:.1f}%"
