"""NanoEvents on dask-awkward, as coffea's `apply_to_fileset` makes them: the same work, a partition at a time."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from numbers import Real
from operator import attrgetter, itemgetter
from typing import Any

import awkward as ak

from coffea_pu import private
from coffea_pu.errors import UserError
from coffea_pu.io.branches import OPEN_FILE
from coffea_pu.io.files import find_tree, open_file
from coffea_pu.record.events import NUMBERS, Events

Place = tuple[str, str, int, int, bool]
"""As uproot has it: a file, its tree, and either a range of entries and True, or a step, the steps and False."""

_FIELDS = ("particles", "truth", "n_vertices", "tracker_eta", "max_eta", "weight", "n_bad", *NUMBERS)


def is_lazy(value: Any) -> bool:
    return isinstance(value, LazyEvents) or hasattr(type(value), "__dask_graph__")


def without_events(nano: Any) -> ak.Array:
    """An array of the same type, with none of the events."""
    return ak.Array(nano.form.length_zero_array(), behavior=nano.behavior)


def project(nano: Any, patterns: Collection[str], further: Mapping[str, Callable[[Any], Any]]) -> Any:
    """Only the branches that match a pattern, so that dask reads no other; and `further` fields made of any."""
    none = without_events(nano)
    paths: dict[str, Any] = {}
    for field in none.fields:
        paths[name := field.rpartition("/")[2]] = field
        if "." not in name and (members := none[field].fields):  # a schema's collection
            paths |= {f"{name}{mark}{member}": (field, member) for member in members for mark in "_."}
            paths[name] = field if name in patterns else None
    wanted = {name: path for name, path in paths.items() if path and any(fnmatchcase(name, p) for p in patterns)}
    getters = {name: itemgetter(path) for name, path in wanted.items()}
    return nano.map_partitions(partial(_fields, getters | dict(further)), label="coffea-pu-branches")


def _fields(getters: Mapping[str, Callable[[Any], Any]], nano: ak.Array) -> ak.Array:
    fields = {name: ak.without_parameters(get(nano), highlevel=False) for name, get in getters.items()}
    return ak.Array(ak.contents.RecordArray(list(fields.values()), list(fields), nano.layout.length))


def places(nano: Any) -> list[Place | None]:
    """Where each partition was read, if the graph tells."""
    read = private.dask_inputs(nano)
    known = len(read) == 1 and len(read[0]) == nano.npartitions and isinstance(read[0][0], tuple)
    return list(read[0]) if known and len(read[0][0]) == 5 else [None] * nano.npartitions


def entry_range(place: Place, entries: int) -> tuple[int, int]:
    """A partition's first entry and the one after its last, in a file of so many entries."""
    _, _, start, stop, are_entries = place
    if not are_entries:
        size = math.ceil(entries / stop)
        start, stop = start * size, (start + 1) * size
    return int(min(start, entries)), int(min(stop, entries))


@contextmanager
def in_place(part: ak.Array, metadata: Mapping[str, Any], place: Place | None) -> Iterator[ak.Array]:
    """A partition with what the `Runner` would give it: its file and entries, and through them the `Runs` tree."""
    if place is None or not len(part):
        yield ak.with_parameter(part, "metadata", dict(metadata))
        return
    path, treename, *_ = place
    with open_file(path) as directory:
        start, stop = entry_range(place, find_tree(directory, path, treename)[1].num_entries)
        where = {"filename": path, "treename": treename, "entrystart": start, "entrystop": stop}
        yield ak.with_parameter(part, "metadata", {**metadata, **where}, attrs={OPEN_FILE: directory})


@dataclass(frozen=True, eq=False)
class LazyEvents:
    """The event record of dask-awkward NanoEvents. Its fields are lazy, and so are its weights, jets and MET."""

    nano: Any
    read: Callable[[ak.Array], Events]

    def compute(self, **options: Any) -> Events:
        """All the events at once, in memory."""
        return self.read(self.nano.compute(**options))

    def __len__(self) -> int:
        return int(ak.num(self.nano, axis=0).compute())

    def __getitem__(self, selection: Any) -> LazyEvents:
        return replace(self, nano=self.nano[selection])

    def with_vertex(self, dz: Any) -> LazyEvents:
        """As `Events.with_vertex`, for a lazy array of these events, or one number for all."""
        if not (is_lazy(dz) or isinstance(dz, Real)):
            raise UserError("On dask, with_vertex needs a lazy array made of the same events, or one number for all")
        field = f"coffeaPuVertex{len(self.nano.fields)}"  # as a field, it follows any later selection
        return LazyEvents(ak.with_field(self.nano, dz, field), partial(_read_with_vertex, self.read, field))

    def __getattr__(self, name: str) -> Any:
        if name not in _FIELDS:
            raise AttributeError(f"Events on dask have {', '.join(_FIELDS)}. For {name!r}, call compute() first.")
        missing = getattr(self.read(without_events(self.nano)), name) is None
        return None if missing else self.map(attrgetter(name))

    def map(self, function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """`function(events, ...)` of each partition. Arguments that are lazy arrays come a partition at a time too."""
        import dask_awkward

        given = dict(enumerate(arguments)) | options
        lazy = {key: value for key, value in given.items() if is_lazy(value)}
        call = partial(_call, self.read, function, given | dict.fromkeys(lazy), list(lazy))
        sample = call(*map(without_events, (self.nano, *lazy.values())))
        meta = ak.Array(sample.layout.to_typetracer(forget_length=True), behavior=sample.behavior)
        return dask_awkward.map_partitions(_Step(call, meta), self.nano, *lazy.values(), meta=meta, label="coffea-pu")


def _read_with_vertex(read: Callable[[ak.Array], Events], field: str, nano: ak.Array) -> Events:
    return read(nano).with_vertex(nano[field])


def _call(read: Any, function: Any, given: dict[Any, Any], lazy: list[Any], nano: ak.Array, *parts: Any) -> ak.Array:
    given = given | dict(zip(lazy, parts, strict=True))
    options = {key: value for key, value in given.items() if isinstance(key, str)}
    return ak.Array(function(read(nano), *(value for key, value in given.items() if key not in options), **options))


@dataclass(frozen=True, eq=False)
class _Step:
    """dask-awkward first calls it on types without values, to learn which branches to read."""

    call: Callable[..., ak.Array]
    meta: ak.Array

    def __call__(self, *parts: ak.Array) -> ak.Array:
        if ak.backend(parts[0]) != "typetracer":
            return self.call(*parts)
        for part in parts:
            ak.typetracer.touch_data(part)
        return self.meta
