"""What is kept of each event or jet: named columns that join across chunks."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

import numpy as np


def joined[T](parts: Sequence[T]) -> T:
    """Dataclasses and mappings of arrays, joined array by array. A name that some parts lack is left out."""
    first: Any = parts[0]
    if is_dataclass(first) and not isinstance(first, type):
        columns = {item.name: joined([getattr(part, item.name) for part in parts]) for item in fields(first)}
        return replace(first, **columns)  # type: ignore[return-value]
    if isinstance(first, Mapping):
        maps: Sequence[Any] = parts
        shared = [name for name in first if all(name in part for part in maps)]
        return {name: joined([part[name] for part in maps]) for name in shared}  # type: ignore[return-value]
    return np.concatenate(parts)  # type: ignore[arg-type, return-value]
