"""coffea's behaviours for NanoAOD, and events whose `HLT` and `Flag` get their fields when they are asked for."""

from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents.methods import base, nanoaod
from coffea.util import dask_property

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
        is_array = isinstance(self, ak.Array)
        if is_array and not self.fields and not len(ak.drop_none(self)):  # without an event, no name is known
            return (
                ak.mask(np.zeros(len(self), bool), np.zeros(len(self), bool))
                if len(self)
                else ak.Array(np.zeros(0, bool))
            )
        parameter = (self.layout if is_array else self.layout.array).purelist_parameter
        close = get_close_matches(where, self.fields)
        advice = f"The nearest are {', '.join(close)}." if close else f"events.{parameter('group')}.fields lists them."
        raise MissingPath(f"{parameter('source')}: it has no {parameter('group')}_{where}. {advice}")


class PathsArray(_Paths, ak.Array):
    pass


class PathsRecord(_Paths, ak.Record):
    pass


def _with_fields(packed: ak.Array, source: str) -> ak.Array:
    if packed.layout.is_option:
        is_hidden = ak.to_numpy(ak.is_none(packed))
        paths = _with_fields(ak.drop_none(packed), source)
        return paths[ak.mask(np.cumsum(~is_hidden) - 1, ~is_hidden)]
    verdicts = triggers.unpacked(packed)
    parameters = {"__record__": "Paths", "group": packed.layout.purelist_parameter("group"), "source": source}
    contents = [ak.contents.NumpyArray(passed) for passed in verdicts.values()]
    layout = ak.contents.RecordArray(contents, list(verdicts), len(packed), parameters=parameters)
    return ak.Array(layout, behavior=behavior)


def _path(group: str, name: str, events: ak.Array) -> ak.Array:
    """One path in one partition. dask-awkward first calls this on types without values, to learn what to read."""
    if ak.backend(events) != "typetracer":
        return events[group][name]
    packed = events[DASK_NAMES[group]]
    ak.typetracer.touch_data(packed)
    return packed["checksum"] != 0


@dataclass(frozen=True, eq=False)
class _LazyPaths:
    """On dask-awkward, a name is looked up in each partition's own file."""

    _events: Any
    _group: str

    def __getitem__(self, name: str) -> Any:
        return self._events.map_partitions(partial(_path, self._group, name), label=f"{self._group}-{name}")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name == "fields":
            raise UserError(f"On dask, the paths of {self._group} are not known until the files are read.")
        return self[name]


def _group_property(group: str) -> Any:
    def of_events(self: Any) -> Any:
        if group not in self.fields and DASK_NAMES[group] not in self.fields:
            raise AttributeError(group)
        return self[group]

    def on_dask(self: Any, events: Any) -> _LazyPaths:
        return _LazyPaths(events, group)

    return dask_property(of_events).dask(on_dask)


class _Events(base.NanoEvents):
    HLT = _group_property("HLT")
    Flag = _group_property("Flag")

    def __getitem__(self: Any, where: Any) -> Any:
        first, *rest = where if isinstance(where, tuple) and where else (where,)
        if not (isinstance(first, str) and first in triggers.GROUPS) or ak.backend(self) == "typetracer":
            return super().__getitem__(where)
        packed = super().__getitem__(DASK_NAMES[first] if DASK_NAMES[first] in self.fields else first)
        is_record = isinstance(packed, ak.Record)
        if is_record:
            packed = ak.Array(packed.layout.array[packed.layout.at : packed.layout.at + 1])
        if packed.ndim > 1 or packed.layout.purelist_parameter("__record__") != PACKED_PATHS:
            return super().__getitem__(where)
        metadata = (self.layout.array if is_record else self.layout).purelist_parameter("metadata") or {}
        paths = _with_fields(packed, metadata.get("filename", "The MiniAOD file"))
        for item in [0] * is_record + rest:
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
