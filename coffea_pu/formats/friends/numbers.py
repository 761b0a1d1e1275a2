"""Finding events by their run, luminosity block and event number."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from coffea_pu.record.events import NUMBERS
from coffea_pu.record.particles import Array

_PACKED = np.dtype(list(zip(NUMBERS, (">u4", ">u4", ">u8"), strict=True)))
KEY = np.dtype(f"S{_PACKED.itemsize}")
"""An event's three numbers as one string of bytes, which numpy sorts and compares."""


def keys(numbers: Mapping[str, Any]) -> Array:
    """A number that is not given counts as 0."""
    packed = np.zeros(len(numbers["event"]), _PACKED)
    for name in numbers.keys() & NUMBERS:
        packed[name] = numbers[name]
    return packed.view(KEY)


def shown(key: bytes) -> str:
    return "run {}, luminosity block {}, event {}".format(*np.array(key, KEY).view(_PACKED).item())


def find(wanted: Array, held: Array) -> tuple[Array, Array]:
    """For each wanted key: how often `held` has it, and its first place there, which means nothing if it has none."""
    order = np.argsort(held, kind="stable")
    ordered = held[order]
    first = np.searchsorted(ordered, wanted)
    return np.searchsorted(ordered, wanted, side="right") - first, np.append(order, -1)[first]
