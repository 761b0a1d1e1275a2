"""coffea's behaviours for NanoAOD, and events whose `HLT` and `Flag` get their fields when they are asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import base, nanoaod
from coffea.util import dask_property

from coffea_pu.credentials import public_address
from coffea_pu.errors import UserError
from coffea_pu.formats.miniaod import triggers

PACKED_PATHS = "PackedPaths"
"""The record name of `HLT` and `Flag` as the events hold them. Their parameter `group` says which they are."""

DASK_NAMES = {group: f"packed{group}" for group in triggers.GROUPS}
"""dask-awkward prefers a field to a property of the same name, so there the packed fields have other names."""


class MissingPath(UserError, AttributeError):
    """A trigger or filter that the file does not have."""


class _Paths:
    """One boolean field a path."""

    def __getattr__(self: Any, name: str) -> Any:
        if name.startswith("_") or name in self.fields:
            return super().__getattr__(name)  # type: ignore[misc]
        return self[name]

    def __getitem__(self: Any, where: Any) -> Any:
        if not isinstance(where, str) or where in self.fields:
            return super().__getitem__(where)  # type: ignore[misc]
        if isinstance(self, ak.Array) and not self.fields and not any(event is not None for event in self):
            unknown = ak.Array(np.zeros(len(self), bool))  # without an event, no name is known
            return ak.mask(unknown, unknown) if len(self) else unknown
        parameter = (self.layout if isinstance(self, ak.Array) else self.layout.array).purelist_parameter
        close = get_close_matches(where, self.fields)
        advice = f"The nearest are {', '.join(close)}." if close else f"events.{parameter('group')}.fields lists them."
        raise MissingPath(f"{parameter('source')}: it has no {parameter('group')}_{where}. {advice}")


class PathsArray(_Paths, ak.Array):
    pass


class PathsRecord(_Paths, ak.Record):
    pass


@dataclass(frozen=True, eq=False)
class _UnreadPaths:
    """On dask-awkward, a name is looked up only in each partition's own file."""

    _look_up: Callable[[str], Any]

    def __getitem__(self, name: str) -> Any:
        return self._look_up(name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "fields":
            raise UserError("On dask, the names of triggers and filters are not known until the files are read.")
        return self[name]


def _with_fields(packed: ak.Array, source: str) -> Any:
    if ak.backend(packed) == "typetracer":  # dask-awkward is learning which branches to read
        ak.typetracer.touch_data(packed)
        return _UnreadPaths(lambda name: packed["checksum"] != 0)
    if packed.layout.is_option:
        is_shown = ~ak.to_numpy(ak.is_none(packed))
        paths = _with_fields(ak.drop_none(packed), source)
        return paths[ak.mask(np.cumsum(is_shown) - 1, is_shown)]
    verdicts = triggers.unpacked(packed)
    parameters = {"__record__": "Paths", "group": packed.layout.purelist_parameter("group"), "source": source}
    contents = [ak.contents.NumpyArray(passed) for passed in verdicts.values()]
    layout = ak.contents.RecordArray(contents, list(verdicts), len(packed), parameters=parameters)
    return ak.Array(layout, behavior=behavior)


def _path(group: str, name: str, events: ak.Array) -> ak.Array:
    return events[group][name]


def _group_property(group: str) -> Any:
    def of_events(self: Any) -> Any:
        if group not in self.fields and DASK_NAMES[group] not in self.fields:
            raise AttributeError(group)
        return self[group]

    def on_dask(self: Any, events: Any) -> _UnreadPaths:
        return _UnreadPaths(lambda name: events.map_partitions(partial(_path, group, name), label=group))

    return dask_property(of_events).dask(on_dask)


class _Events(base.NanoEvents):
    HLT = _group_property("HLT")
    Flag = _group_property("Flag")

    def __getitem__(self: Any, where: Any) -> Any:
        group, *rest = where if isinstance(where, tuple) and where else (where,)
        if not (isinstance(group, str) and group in triggers.GROUPS):
            return super().__getitem__(where)
        if isinstance(self, ak.Record):
            one_event = ak.Array(self.layout.array[self.layout.at : self.layout.at + 1], behavior=self.behavior)
            return one_event[where][0]
        packed = super().__getitem__(DASK_NAMES[group] if DASK_NAMES[group] in self.fields else group)
        if packed.ndim > 1 or packed.layout.purelist_parameter("__record__") != PACKED_PATHS:
            return super().__getitem__(where)  # a field of the user's own
        metadata = self.layout.purelist_parameter("metadata") or {}
        paths = _with_fields(packed, public_address(metadata.get("filename", "The MiniAOD file")))
        for item in rest:
            paths = paths[item]
        return paths


class EventsArray(_Events, ak.Array):
    pass


class EventsRecord(_Events, ak.Record):
    pass


behavior = nanoaod.behavior | {
    ("*", "NanoEvents"): EventsArray,
    "NanoEvents": EventsRecord,
    ("*", "Paths"): PathsArray,
    "Paths": PathsRecord,
}
