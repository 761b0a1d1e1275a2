"""Every use of another library's private attributes. If one is gone, the error names the library and its version.

No library is imported with this module, so that any part of the package can use it.
"""

import inspect
from functools import cache
from importlib import import_module, metadata
from typing import Any, NamedTuple

from coffea_pu.errors import UserError

_FACTORY_KEY = "@events_factory"


class LibraryChanged(UserError):
    """A library lacks something that this package relies on. No input is to blame, so none is skipped for it."""


def _changed(library: str, what: str) -> LibraryChanged:
    return LibraryChanged(
        f"{library} {metadata.version(library)} has no {what}, which coffea-pu relies on. "
        f"Upgrade coffea-pu, or install an earlier {library}."
    )


def _attribute(library: str, owner: Any, name: str) -> Any:
    try:
        return getattr(owner, name)
    except AttributeError as error:
        raise _changed(library, f"{type(owner).__name__}.{name}") from error


# coffea


class FactoryParts(NamedTuple):
    """What a `NanoEventsFactory` was made of."""

    schema: Any
    mapping: Any
    partition_key: str
    reads_on_demand: bool


def events_factory(nano: Any) -> Any:
    """The factory that made these events. None if coffea did not make them, or if they have lost their `attrs`."""
    if _FACTORY_KEY in nano.attrs:
        return nano.attrs[_FACTORY_KEY]
    if not _factory_mentions(_FACTORY_KEY):
        raise _changed("coffea", f"attribute {_FACTORY_KEY} on its events")
    return None


@cache
def _factory_mentions(key: str) -> bool:
    """Events without the key look the same whether they have lost it or coffea has dropped it. Its source tells."""
    return key in inspect.getsource(import_module("coffea.nanoevents.factory"))


def factory_file(nano: Any) -> Any:
    """The file that coffea made these events of, or None."""
    factory = events_factory(nano)
    return None if factory is None else _attribute("coffea", factory, "file_handle")


def factory_parts(factory: Any) -> FactoryParts:
    """Only for a factory of a ROOT file."""
    mapping = _attribute("coffea", factory, "_mapping")
    is_virtual = _attribute("coffea", factory, "_mode") == "virtual"
    return FactoryParts(
        schema=_attribute("coffea", factory, "_schema"),
        mapping=mapping,
        partition_key=_attribute("coffea", factory, "_partition_key"),
        reads_on_demand=is_virtual and not _attribute("coffea", mapping, "preloaded_arrays"),
    )


# uproot


def hide_typenames(tree: Any) -> None:
    """Make the tree tell no branch's type."""
    _attribute("uproot", tree, "typenames")
    tree.typenames = dict


def link_subfields(rntuple: Any) -> None:
    """Give each field of an RNTuple its subfields. uproot searches all for each, which takes 13 s on a PFNano."""
    fields = rntuple.all_fields
    if not fields or _attribute("uproot", fields[0], "_fields") is not None:
        return
    for field in fields:
        field._fields = []
    for field in reversed(fields):  # a field comes after its parent
        if not field.top_level:
            field.parent._fields[:0] = field._fields if field.is_anonymous else [field]


# awkward and dask-awkward


def buffer_origin(buffer: Any) -> str | None:
    """The key by which a virtual buffer is read. None for one that was computed, which is numpy's."""
    if not type(buffer).__module__.startswith("awkward"):
        return None
    return _attribute("awkward", buffer, "buffer_key")


def dask_metadata(nano: Any) -> dict[str, Any]:
    """The metadata of NanoEvents on dask-awkward."""
    return _attribute("dask-awkward", nano, "_meta").layout.purelist_parameter("metadata") or {}


def dask_inputs(nano: Any) -> list[Any]:
    """For each step of the array's graph that reads input: what it reads, one item a partition."""
    input_layer = _attribute("dask-awkward", import_module("dask_awkward.layers"), "AwkwardInputLayer")
    layers = [layer for layer in nano.dask.layers.values() if isinstance(layer, input_layer)]
    return [_attribute("dask-awkward", layer, "inputs") for layer in layers]


# The others


async def apply_worker_spec(cluster: Any) -> None:
    """Cancel the batch jobs that are not in the cluster's `worker_spec`, and submit those that are new in it."""
    await _attribute("distributed", cluster, "_correct_state")()


def to_uhi(histogram: Any) -> dict[str, Any]:
    """A histogram as the Unified Histogram Interface describes it."""
    return _attribute("hist", histogram, "_to_uhi_")()


def forget_cached_code(dispatcher: Any) -> None:
    """Empty the index of a numba function's cache on disk."""
    _attribute("numba", _attribute("numba", dispatcher, "_cache"), "flush")()


def assertion_operator() -> Any:
    """The operator of an exported program that raises a message unless a tensor is true."""
    return _attribute("torch", import_module("torch").ops.aten, "_assert_async").msg
