"""The values of a processor's output as JSON and back, so that none is stored as a pickle."""

import base64
from collections.abc import Mapping
from typing import Any

import numpy as np
from hist import axis


def grows(each: Any) -> bool:
    return isinstance(each, axis.StrCategory) and each.traits.growth


def of_axis(each: Any) -> list[Any]:
    """A growing axis is described as empty."""
    traits = each.traits
    options = {"name": each.name, "label": vars(each).get("label", "")}  # `label` falls back on the name
    if isinstance(each, axis.Boolean):
        return ["Boolean", [], options]
    if grows(each):
        return ["StrCategory", [[]], options | {"growth": True}]
    if isinstance(each, axis.StrCategory):
        return ["StrCategory", [list(each)], options | {"overflow": traits.overflow}]
    options |= {"underflow": traits.underflow, "overflow": traits.overflow}
    edges = each.edges
    if isinstance(each, axis.Integer):
        return ["Integer", [int(edges[0]), int(edges[-1])], options]
    if isinstance(each, axis.Regular):
        return ["Regular", [len(each), float(edges[0]), float(edges[-1])], options]
    return ["Variable", [encode(edges)], options]


def to_axis(described: list[Any]) -> Any:
    kind, arguments, options = described
    return getattr(axis, kind)(*decode(arguments), **options)


def encode(value: Any) -> Any:
    """What JSON cannot tell by itself becomes an object with one key, which names its kind."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.str, list(value.shape), base64.b64encode(value.tobytes()).decode()]}
    raise TypeError(f"A processor's output cannot hold a {type(value).__name__}")


def decode(value: Any) -> Any:
    match value:
        case list():
            return [decode(item) for item in value]
        case {"dict": pairs}:
            return dict(decode(pairs))
        case {"array": [dtype, shape, text]}:
            return np.frombuffer(bytearray(base64.b64decode(text)), dtype).reshape(shape)
    return value
