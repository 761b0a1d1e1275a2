"""Calling any method, with its weights checked."""

from collections.abc import Callable, Mapping

import awkward as ak

from coffea_pu.errors import EventError, InputError, UserError
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

Method = Callable[[Events], ak.Array]


def apply(name: str, method: Method, events: Events, source: str) -> tuple[Array, Array]:
    """A method's flat weights for jets, and those for MET."""
    weights = flat_weights(name, method, events, source)
    for_met = met_tune(method, events)
    return weights, weights if for_met == method else flat_weights(name, for_met, events, source)


def met_tune(method: Method, events: Events) -> Method:
    """The method that gives this one's MET."""
    return method.met_tune(events) if hasattr(method, "met_tune") else method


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
    networks = (getattr(method, "gnn", method) for method in methods.values())
    return {network.device_name() for network in networks if hasattr(network, "device_name")} or {"cpu"}
