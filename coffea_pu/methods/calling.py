"""Calling any method, with its weights checked."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import EventError, InputError, UserError
from coffea_pu.formats.partitions import partitionwise
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

Method = Callable[[Events], ak.Array]
_ORIGIN = "@coffea_pu_method"


def weighing[M](call: Callable[[M, Any], ak.Array]) -> Callable[[M, Events | ak.Array], ak.Array]:
    """For a method's `__call__`: it takes events on dask too, and its weights know where they come from."""

    @wraps(call)
    def marking(self: M, events: Events | ak.Array) -> ak.Array:
        weights = call(self, events)
        return ak.Array(weights, attrs={_ORIGIN: (self, weights.layout.content.data)})

    return partitionwise(marking)


def origin(weights: Any) -> Method | None:
    """The method that these weights come straight from, as they are or as a choice of their events."""
    method, values = weights.attrs.get(_ORIGIN, (None, None)) if isinstance(weights, ak.Array) else (None, None)
    if method is None:
        return None
    layout = weights.layout
    while hasattr(layout, "content"):
        layout = layout.content
    # Arithmetic hands on the attributes too, but its result lies elsewhere.
    return method if layout.is_numpy and np.may_share_memory(layout.data, values) else None


def is_method(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


def check_named(methods: Any) -> None:
    named = isinstance(methods, Mapping) and all(isinstance(name, str) for name in methods)
    if not (named and methods and all(map(is_method, methods.values()))):
        raise UserError('Give the methods by name, such as {"gnn": GNN(), "puppi": Puppi()}')


def met_tune(method: Method, events: Events) -> Method:
    """The method that gives this one's MET."""
    return method.met_tune(events) if hasattr(method, "met_tune") else method


def jet_tune(method: Method) -> Method:
    """The method whose jets a calibration corrects. A network's weights for MET make no jets."""
    return method.jet_tune() if hasattr(method, "jet_tune") else method


def is_network(method: Method) -> bool:
    return hasattr(getattr(method, "gnn", method), "device_name")


def flat_weights(name: str, method: Method, events: Events, source: str) -> Array:
    """An error says which method and which file."""
    try:
        return events.flat_weights(method(events))
    except EventError as error:
        raise InputError(f"{source}, {events.where(error.event)}: {error.message}") from error
    except InputError as error:
        raise InputError(f"{source}: {error}") from error
    except UserError as error:
        raise UserError(f"The method {name!r} on {source}: {error}") from error


def devices(methods: Mapping[str, Method]) -> set[str]:
    """Where these methods' networks run in this process."""
    networks: list[Any] = [getattr(method, "gnn", method) for method in methods.values() if is_network(method)]
    return {network.device_name() for network in networks} or {"cpu"}
