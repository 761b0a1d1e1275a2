"""One view of a file's branches, whether they come from uproot or from NanoEvents of any schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu import private
from coffea_pu.credentials import public_address
from coffea_pu.errors import InputError
from coffea_pu.io.files import find_tree, reading
from coffea_pu.record.particles import Array, Particles

OPEN_FILE = "@coffea_pu_file"
"""The attribute that holds the file of events which have no factory of coffea's."""


class Columns(ABC):
    """Branches by name: `PFCands_pt` in NanoAOD, `EFlowTrack.PT` in Delphes. Each is read when asked for."""

    source: str
    entries: Array | None
    """Each event's entry number in the file, where that is known."""
    names: Collection[str]
    """The branches, or the collections that hold them."""

    @property
    @abstractmethod
    def tree(self) -> Any:
        """The uproot tree that these events come from, or None if it is out of reach."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def _load(self, name: str) -> ak.Array: ...

    def _require(self, name: str) -> None:
        if name not in self:
            raise InputError(f"{self.source}: the branch {name} is missing. Keep it when writing the file.")

    def __getitem__(self, name: str) -> ak.Array:
        self._require(name)
        with reading(self.source, f"the branch {name}"):
            return ak.materialize(self._load(name))

    def first(self, *names: str) -> str | None:
        """The first of these branches that exists."""
        return next((name for name in names if name in self), None)

    def flat(self, name: str) -> Array:
        """A branch's values of all events in one array."""
        return flatten(self[name])

    def optional(self, name: str) -> Array | None:
        return self.flat(name) if name in self else None

    def counts(self, name: str) -> Array:
        return ak.num(self[name]).to_numpy()

    def where(self, event: int) -> str:
        if self.entries is None:
            return f"{self.source}, selected event {event}"
        return f"{self.source}, entry {self.entries[event]}"

    def span(self) -> str:
        if self.entries is None or not len(self):
            return f"{self.source}, {len(self)} selected events"
        return f"{self.source}, entries {self.entries[0]} to {self.entries[-1]}"

    def event_weights(self, name: str) -> Array | None:
        """The generator weights, if the file has them."""
        return self.finite(self.flat(name), name) if name in self else None

    def finite(self, values: Array, name: str) -> Array:
        """One value an event, checked."""
        if not np.isfinite(values).all():
            raise InputError(f"{self.where(int(np.isfinite(values).argmin()))}: {name} is NaN or infinite")
        return values

    def particles(self, branches: Mapping[str, str], **fixed: Array | float) -> Particles:
        """A collection, from the branch of each field; `fixed` gives the fields that have no branch."""
        jagged = {field: self[name] for field, name in branches.items()}
        counts = ak.num(jagged["pt"]).to_numpy()
        flat = {field: flatten(values) for field, values in jagged.items()}
        for field, name in branches.items():
            if len(flat[field]) != len(flat["pt"]):
                raise InputError(f"{self.source}: {name} and {branches['pt']} differ in length")
        flat |= {field: np.broadcast_to(value, len(flat["pt"])) for field, value in fixed.items()}
        return Particles.checked(flat, counts, self.where)


def flatten(values: ak.Array) -> Array:
    return (ak.flatten(values) if values.ndim > 1 else values).to_numpy()


def _paths(tree: Any) -> dict[str, str]:
    """Each branch's path by its name. It is kept with the tree, since MiniAOD has thousands."""
    if "coffea_pu_paths" not in vars(tree):
        keys = tree.keys(recursive=isinstance(tree, uproot.TTree))
        tree.coffea_pu_paths = {key.rpartition("/")[2]: key for key in keys}
    return dict(tree.coffea_pu_paths)


class TreeColumns(Columns):
    """A range of entries of an uproot TTree or RNTuple."""

    def __init__(self, tree: Any, source: str, entry_start: int | None, entry_stop: int | None) -> None:
        self.source = public_address(source)
        self._tree = tree
        self._start, stop, _ = slice(entry_start, entry_stop).indices(tree.num_entries)
        self._stop = max(stop, self._start)
        self.entries = np.arange(self._start, self._stop)
        with reading(source, "the list of branches"):
            self._paths = _paths(tree)
        self.names = self._paths

    @property
    def tree(self) -> Any:
        return self._tree

    def __len__(self) -> int:
        return self._stop - self._start

    def __contains__(self, name: str) -> bool:
        collection, _, field = name.partition("_")
        nested = name not in self._paths and collection in self._paths and not isinstance(self._tree, uproot.TTree)
        if nested and field in self._tree[collection].keys(recursive=False):  # an RNTuple's list of records
            self._paths[name] = f"{collection}.{field}"
        return name in self._paths

    def _load(self, name: str) -> ak.Array:
        return self._tree[self._paths[name]].array(entry_start=self._start, entry_stop=self._stop, array_cache=None)

    @property
    def bounds(self) -> tuple[int, int]:
        """The first entry, and the one after the last."""
        return self._start, self._stop

    def branch(self, name: str) -> Any:
        """uproot's own branch, for what uproot cannot interpret."""
        self._require(name)
        return self._tree[self._paths[name]]

    def basket_ends(self, name: str) -> Array:
        """The entries at which reading this branch can stop without decompressing more than it needs."""
        if not hasattr(self._tree[self._paths[name]], "entry_offsets"):
            return np.empty(0, np.int64)
        return np.asarray(self._tree[self._paths[name]].entry_offsets)


class NanoColumns(Columns):
    """NanoEvents, either flat (`BaseSchema`) or with the branches gathered into collections."""

    def __init__(self, nano: ak.Array, entries: Array | None = None) -> None:
        metadata = nano.layout.purelist_parameter("metadata") or {}
        self.source = public_address(metadata.get("filename", "NanoEvents"))
        start, stop = metadata.get("entrystart", 0), metadata.get("entrystop", -1)
        self.entries = np.arange(start, stop) if entries is None and stop - start == len(nano) else entries
        self._nano = nano
        self._paths = {field.rpartition("/")[2]: field for field in nano.fields}
        self.names = self._paths
        self._collections: dict[str, ak.Array] = {}
        self._treename = metadata.get("treename")

    @cached_property
    def tree(self) -> Any:
        attrs = self._nano.attrs
        handle = attrs[OPEN_FILE] if OPEN_FILE in attrs else private.factory_file(self._nano)
        if handle is None or handle.closed:
            return None
        directory = handle if isinstance(handle, uproot.ReadOnlyDirectory) else handle.root_directory
        try:
            return find_tree(directory, self.source, self._treename)[1]
        except InputError:  # under a name that only the caller knows
            return None

    def __len__(self) -> int:
        return len(self._nano)

    @property
    def present(self) -> Array:
        """False for the events that `ak.mask` has hidden."""
        layout = self._nano.layout
        return np.asarray(layout.mask_as_bool(valid_when=True)) if layout.is_option else np.ones(len(self), bool)

    def masked(self, keep: Array) -> NanoColumns:
        """Only the events where `keep` is true."""
        if keep.all() and not self._nano.layout.is_option:
            return self
        return NanoColumns(ak.drop_none(self._nano[keep], axis=0), None if self.entries is None else self.entries[keep])

    def _collection(self, name: str) -> tuple[ak.Array | None, str]:
        collection, *field = re.split(r"[_.]", name, maxsplit=1)
        if not field or collection not in self._paths:
            return None, ""
        if collection not in self._collections:
            self._collections[collection] = self._nano[collection]
        return self._collections[collection], field[0]

    def __contains__(self, name: str) -> bool:
        if name in self._paths:
            return True
        collection, field = self._collection(name)
        return collection is not None and field in collection.fields

    def names_like(self, name: str) -> list[str]:
        """The branches that a mistyped name may have meant: those of its collection, or else all."""
        collection, _ = self._collection(name)
        if collection is None:
            return list(self.names)
        return [f"{name.partition('_')[0]}_{field}" for field in collection.fields]

    def _load(self, name: str) -> ak.Array:
        if name in self._paths:
            return self._nano[self._paths[name]]
        collection, field = self._collection(name)
        assert collection is not None
        return collection[field]
