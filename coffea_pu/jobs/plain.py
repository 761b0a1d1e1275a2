"""The values of a processor's output as JSON and back, so that none is stored as a pickle."""

import base64
from collections.abc import Callable, Mapping
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea.processor import column_accumulator
from hist import axis

_CATEGORIES = (axis.StrCategory, axis.IntCategory)


def grows(each: Any) -> bool:
    return isinstance(each, _CATEGORIES) and each.traits.growth


def of_axis(each: Any, categories: bool = True) -> list[Any]:
    """Without `categories`, a growing axis is described as empty."""
    traits = each.traits
    options = {"name": each.name, "label": vars(each).get("label", "")}  # `label` falls back on the name
    if isinstance(each, axis.Boolean):
        return ["Boolean", [], options]
    if isinstance(each, _CATEGORIES):
        kind = "StrCategory" if isinstance(each, axis.StrCategory) else "IntCategory"
        options |= {"growth": True} if traits.growth else {"overflow": traits.overflow}
        return [kind, [list(each) if categories or not traits.growth else []], options]
    options |= {flag: getattr(traits, flag) for flag in ("underflow", "overflow", "growth", "circular")}
    edges = each.edges
    if isinstance(each, axis.Integer):
        return ["Integer", [int(edges[0]), int(edges[-1])], options]
    if isinstance(each, axis.Regular) and each.transform is None:
        return ["Regular", [len(each), float(edges[0]), float(edges[-1])], options]
    return ["Variable", [encode(edges)], options]


def to_axis(described: list[Any]) -> Any:
    kind, arguments, options = described
    return getattr(axis, kind)(*decode(arguments), **options)


def encode(value: Any) -> Any:
    """What JSON cannot tell by itself becomes an object with one key, which names its kind."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, tuple | set):
        return {"tuple" if isinstance(value, tuple) else "set": encode(list(value))}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        dtype = value.dtype.descr if value.dtype.names else value.dtype.str
        return {"array": [encode(dtype), list(value.shape), base64.b64encode(value.tobytes()).decode()]}
    if isinstance(value, column_accumulator):
        return {"column": [encode(value.value)]}
    if isinstance(value, ak.Array):
        form, length, buffers = ak.to_buffers(ak.to_packed(value))
        return {"awkward": [form.to_json(), length, encode(buffers)]}
    if isinstance(value, hist.Hist):
        content = encode(np.asarray(value.view(flow=True)))
        return {"hist": [encode([of_axis(each) for each in value.axes]), value.storage_type.__name__, content]}
    raise TypeError(f"A processor's output cannot hold a {type(value).__name__}")


def _hist(axes: list[Any], storage: str, content: Any) -> hist.Hist:
    made = hist.Hist(*map(to_axis, axes), storage=getattr(hist.storage, storage)())
    np.asarray(made.view(flow=True))[...] = content
    return made


_MAKERS: dict[str, Callable[..., Any]] = {
    "dict": lambda *pairs: dict(pairs),
    "tuple": lambda *items: items,
    "set": lambda *items: set(items),
    "array": lambda dtype, shape, text: np.frombuffer(bytearray(base64.b64decode(text)), dtype).reshape(shape),
    "column": column_accumulator,
    "awkward": ak.from_buffers,
    "hist": _hist,
}


def decode(value: Any) -> Any:
    if isinstance(value, list):
        return [decode(item) for item in value]
    if isinstance(value, dict):
        [(kind, arguments)] = value.items()
        return _MAKERS[kind](*decode(arguments))
    return value
