"""One view of a file's branches, whether they come from uproot or from NanoEvents of any schema."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu.errors import InputError, UserError
from coffea_pu.events import Array, Particles


@contextmanager
def reading(source: str, what: str) -> Iterator[None]:
    """Turn whatever a library raises on damaged input into an error that names the file."""
    try:
        yield
    except (UserError, MemoryError):
        raise
    except Exception as error:
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise InputError(f"{source}: cannot read {what}; the file may be damaged or cut short ({cause})") from error


class Columns(ABC):
    """Branches by name: `PFCands_pt` in NanoAOD, `EFlowTrack.PT` in Delphes. Each is read when asked for."""

    source: str
    entries: Array | None
    """Each event's entry number in the file, where that is known."""

    @abstractmethod
    def __contains__(self, name: str) -> bool: ...

    @abstractmethod
    def _load(self, name: str) -> ak.Array: ...

    def __getitem__(self, name: str) -> ak.Array:
        if name not in self:
            raise InputError(f"{self.source}: the branch {name} is missing. Keep it when writing the file.")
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

    def event_weights(self, name: str) -> Array | None:
        """The generator weights, if the file has them."""
        weights = self.optional(name)
        if weights is not None and not np.isfinite(weights).all():
            raise InputError(f"{self.where(int(np.isfinite(weights).argmin()))}: {name} is NaN or infinite")
        return weights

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


class TreeColumns(Columns):
    """A range of entries of an uproot TTree or RNTuple."""

    def __init__(self, tree: Any, source: str, entry_start: int | None, entry_stop: int | None) -> None:
        self.source, self._tree = source, tree
        self._start, stop, _ = slice(entry_start, entry_stop).indices(tree.num_entries)
        self._stop = max(stop, self._start)
        self.entries = np.arange(self._start, self._stop)
        with reading(source, "the list of branches"):
            # uproot's descent into an RNTuple is quadratic in its fields, and NanoAOD's are all at the top.
            nested = isinstance(tree, uproot.TTree)
            self._paths = {key.rpartition("/")[2]: key for key in tree.keys(recursive=nested)}

    def __contains__(self, name: str) -> bool:
        return name in self._paths

    def _load(self, name: str) -> ak.Array:
        return self._tree[self._paths[name]].array(entry_start=self._start, entry_stop=self._stop, array_cache=None)

    def basket_ends(self, name: str) -> Array:
        """The entries at which reading this branch can stop without decompressing more than it needs."""
        if not hasattr(self._tree[self._paths[name]], "entry_offsets"):
            return np.empty(0, np.int64)
        return np.asarray(self._tree[self._paths[name]].entry_offsets)


class NanoColumns(Columns):
    """NanoEvents, either flat (`BaseSchema`) or with the branches gathered into collections."""

    def __init__(self, nano: ak.Array, entries: Array | None = None) -> None:
        metadata = nano.layout.purelist_parameter("metadata") or {}
        self.source = metadata.get("filename", "NanoEvents")
        start, stop = metadata.get("entrystart", 0), metadata.get("entrystop", -1)
        self.entries = np.arange(start, stop) if entries is None and stop - start == len(nano) else entries
        self._nano = nano
        self._paths = {field.rpartition("/")[2]: field for field in nano.fields}
        self._collections: dict[str, ak.Array] = {}

    def masked(self, keep: Array) -> "NanoColumns":
        """Only the events where `keep` is true."""
        if keep.all():
            return self
        return NanoColumns(self._nano[keep], None if self.entries is None else self.entries[keep])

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

    def _load(self, name: str) -> ak.Array:
        if name in self._paths:
            return self._nano[self._paths[name]]
        collection, field = self._collection(name)
        assert collection is not None
        return collection[field]
