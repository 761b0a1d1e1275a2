"""What decides a method's weights, as JSON that is the same on every machine; and whether two methods are one.

A method of this package is its class and all its settings, but not where its model lies or runs. A user's function is
its name and a digest of its code and of the plain values that it refers to.
"""

import ast
import dis
import hashlib
import json
import math
import re
import sys
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from coffea_pu.methods.names import CLASSES

Identity = Any
"""A number, a text or None; a list of identities; or a dict whose `type` is a name, with its settings beside it."""

_CODE = f"code in Python {sys.version_info.major}.{sys.version_info.minor}"  # bytecode differs between them


def identity(value: Any, outer: tuple[int, ...] = ()) -> Identity:
    """Of a method, or of one of its settings. `outer` holds those that contain it, which it may refer back to."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int | float):
        return str(value) if isinstance(value, float) and not math.isfinite(value) else value
    if id(value) in outer:
        return None
    inner = partial(identity, outer=(*outer, id(value)))
    if isinstance(value, tuple | list):
        return [inner(item) for item in value]
    if isinstance(value, Mapping):
        return [[str(key), inner(item)] for key, item in value.items()]
    if isinstance(value, FunctionType):
        return {"type": value.__qualname__, _CODE: _digest([_code(value.__code__), inner(_referred_to(value))])}
    return {"type": type(value).__name__} | {name: inner(item) for name, item in _settings(value).items()}


def _settings(value: Any) -> Mapping[str, Any]:
    if hasattr(type(value), "deciding_settings"):
        return value.deciding_settings()
    if is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in fields(value) if each.compare and each.repr}
    if isinstance(value, partial):
        return {"function": value.func, "arguments": value.args, "keywords": value.keywords}
    if isinstance(value, MethodType):
        return {"object": value.__self__, "function": value.__func__}
    if hasattr(type(value), "state_dict"):  # a torch module
        return {"parameters": value.state_dict()}
    if hasattr(type(value), "tolist"):  # an array or a tensor
        return {"values": _digest(value.tolist())}
    if callable(value) and not isinstance(value, type):
        attributes = getattr(value, "__dict__", {})
        return {name: item for name, item in attributes.items() if _is_plain(item) or not name.startswith("_")}
    return {}


def _code(code: CodeType) -> list[Any]:
    constants = [
        _code(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if type(each) is frozenset
        else repr(each)
        for each in code.co_consts
    ]
    return [code.co_code.hex(), code.co_names, constants]


def _referred_to(function: FunctionType) -> list[Any]:
    """Its defaults, and the values of its closure and its module that it uses."""
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    for name in _global_names(function.__code__):
        value = function.__globals__.get(name)
        if not isinstance(value, FunctionType) or value.__module__ == function.__module__:
            values.append(value)
    settings = [value for value in values if _is_plain(value) or not isinstance(value, list | dict)]
    return [function.__defaults__, function.__kwdefaults__, settings]


def _global_names(code: CodeType) -> list[str]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return names + [name for each in code.co_consts if isinstance(each, CodeType) for name in _global_names(each)]


def _is_plain(value: Any) -> bool:
    """Numbers and texts, in any lists and dicts. A list, a dict or a private attribute with more may be a cache."""
    if isinstance(value, dict):
        return bool(value) and all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_plain, value))
    return isinstance(value, str | int | float)


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:16]


def same(stored: Identity, current: Identity) -> bool:
    """Whether a stored identity is that of a present method.

    A setting that was added to one of our classes since must have the value that keeps the former weights: the
    `before` in its field's metadata, or else its default. A digest of code counts only if both have it.
    """
    if isinstance(stored, list) and isinstance(current, list):
        return len(stored) == len(current) and all(map(same, stored, current, strict=True))
    if not (isinstance(stored, dict) and isinstance(current, dict)):
        return stored == current
    stored = _former_values(stored["type"]) | stored
    return all(same(stored[name], current[name]) for name in stored.keys() & current.keys())


def _former_values(name: str) -> dict[str, Identity]:
    known = fields(CLASSES[name]) if name in CLASSES else ()
    return {each.name: identity(each.metadata.get("before", each.default)) for each in known}


def for_met(described: Identity) -> Identity:
    """The identity of a method's variant for MET."""
    if not isinstance(described, dict):
        return described
    changes = getattr(CLASSES.get(described["type"]), "FOR_MET", {})
    return {name: for_met(item) for name, item in described.items()} | changes


def from_repr(text: str) -> Identity:
    """The identity that a calibration of release 0.2.0 recorded, as the method's `repr` without addresses.

    Of a user's function or object it has only the name, and of a `repr` of the user's own only the class.
    """

    def named(found: re.Match[str]) -> str:
        name = found["function"] or found["object"].rpartition(".")[2]
        return f"Named(type={name!r})"

    def convert(node: ast.expr) -> Identity:
        match node:
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), keywords=keywords):
                shown = keywords if name in (*CLASSES, "Named") else ()
                return {"type": name} | {each.arg: convert(each.value) for each in shown}
            case ast.Tuple(elts=items) | ast.List(elts=items):
                return [convert(item) for item in items]
            case ast.Name(id="inf" | "nan" as name):
                return name
        return ast.literal_eval(node)

    text = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", text)
    text = re.sub(r"<function (?P<function>(?:<\w+>|[\w.])+)>|<(?P<object>(?:<\w+>|[\w.])+) object>", named, text)
    try:
        return convert(ast.parse(text, mode="eval").body)
    except SyntaxError, ValueError:
        return {"type": text.partition("(")[0].rpartition(".")[2]}


def shown(described: Identity) -> str:
    """For a message: our classes with only the settings that differ from their defaults."""
    if isinstance(described, list):
        return f"({', '.join(map(shown, described))})"
    if not isinstance(described, dict):
        return repr(described)
    known = fields(CLASSES[described["type"]]) if described["type"] in CLASSES else ()
    usual = {"type": described["type"]} | {each.name: identity(each.default) for each in known}
    changed = (f"{name}={shown(item)}" for name, item in described.items() if usual.get(name, ...) != item)
    return f"{described['type']}({', '.join(changed)})"
