"""A product of CMSSW over a range of entries, whether or not it is split into one branch a member."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any

import awkward as ak
import numpy as np
from uproot import AsDtype
from uproot.interpretation.custom import AsBinary

from coffea_pu.errors import InputError
from coffea_pu.formats.miniaod.streamers import Cursor, Member, Streamers, Undecodable
from coffea_pu.io.branches import TreeColumns, flatten
from coffea_pu.io.files import reading
from coffea_pu.record.particles import Array


def latest(names: Collection[str], product: str) -> str | None:
    """The start of a product's branch names. Of several processes that made it, the last counts, as in CMSSW."""
    found = [name.partition(".")[0] for name in names if name.startswith(product)]
    return f"{found[-1]}.obj" if found else None


def entry_bytes(branch: Any, source: str, start: int, stop: int) -> list[bytes]:
    """What a branch holds for each of these entries."""
    if stop <= start:
        return []
    with reading(source, f"the branch {branch.name}"):
        entries = branch.array(AsBinary(), entry_start=start, entry_stop=stop, array_cache=None)
    data = flatten(entries).tobytes()
    offsets = [0, *np.cumsum(ak.num(entries).to_numpy()).tolist()]
    return [data[low:high] for low, high in pairwise(offsets)]


@contextmanager
def decoding(source: str, product: str) -> Iterator[None]:
    """Name the file and the product of whatever cannot be decoded."""
    try:
        yield
    except Undecodable as error:
        raise InputError(
            f"{source}: cannot decode {product}: {error}. The file is damaged, or its layout is new to coffea-pu."
        ) from error


class Product:
    """A member is named as its branch would be: `m_state.pdgId_`. Each is read when it is first asked for."""

    def __init__(self, columns: TreeColumns, name: str) -> None:
        self.columns, self.name = columns, name
        self._values: dict[str, list[Any]] = {}

    @cached_property
    def streamers(self) -> Streamers:
        with reading(self.columns.source, "its streamers"):
            return Streamers(self.columns.tree.file.streamers)

    @cached_property
    def _branch(self) -> Any:
        return self.columns.branch(f"{self.name}.obj")

    @cached_property
    def _typename(self) -> str:
        return str(self._branch.member("fClassName")).removeprefix("edm::Wrapper<").removesuffix(">").strip()

    def _entries(self, branch: Any) -> list[bytes]:
        return entry_bytes(branch, self.columns.source, *self.columns.bounds)

    def objects(self) -> list[dict[str, Any]]:
        """Of a product that is one unsplit object an event."""
        found = []
        for data in self._entries(self._branch):
            cursor = Cursor(data, self.streamers)
            found.append(cursor.object(self._typename))
            cursor.require_at(len(data), "the entry")
        return found

    @cached_property
    def _located(self) -> list[tuple[bytes, int, dict[str, tuple[Member, int]]]]:
        found = []
        for data in self._entries(self._branch):
            cursor = Cursor(data, self.streamers)
            found.append((data, *cursor.locate(self._typename)))
            cursor.require_at(len(data), "the entry")
        return found

    @cached_property
    def counts(self) -> Array:
        """The objects in each event."""
        if self._branch.branches:  # the parent of a split vector holds its length
            start, stop = self.columns.bounds
            with reading(self.columns.source, f"the branch {self._branch.name}"):
                counts = self._branch.array(AsDtype(">i4"), start, stop, array_cache=None, library="np")
            return counts.astype(np.int64)
        return np.array([count for _, count, _ in self._located], np.int64)

    def numbers(self, path: str) -> Array:
        """A numeric member of all events' objects."""
        if not self._branch.branches:
            return np.array(self.values(path))
        jagged = self.columns[f"{self._branch.name}.{path}"]
        if not np.array_equal(ak.num(jagged), self.counts):
            raise Undecodable(f"{path} does not have one value an object")
        return flatten(jagged)

    def values(self, path: str) -> list[Any]:
        """A member of all events' objects, as `Cursor` decodes it. Only `numbers` reaches into a split class."""
        name, *inner_names = path.split(".")
        if name not in self._values:
            self._values[name] = self._split(name) if self._branch.branches else self._unsplit(name)
        found = self._values[name]
        for inner in inner_names:
            found = [member_of(value, inner) for value in found]
        return found

    def _unsplit(self, name: str) -> list[Any]:
        found: list[Any] = []
        for data, count, starts in self._located:
            if count:
                member, start = member_of(starts, name)
                found.extend(Cursor(data, self.streamers, start).values(member, count))
        return found

    def _split(self, name: str) -> list[Any]:
        branch = self.columns.branch(f"{self._branch.name}.{name}")
        members = self.streamers.own_members(str(branch.member("fClassName")), branch.member("fClassVersion"))
        member = member_of({member.name: member for member in members}, name)
        found: list[Any] = []
        for data, count in zip(self._entries(branch), self.counts.tolist(), strict=True):
            cursor = Cursor(data, self.streamers)
            found.extend(cursor.values(member, count))
            cursor.require_at(len(data), name)
        return found


def member_of[T](members: dict[str, T], name: str) -> T:
    if name not in members:
        raise Undecodable(f"it has no member {name}")
    return members[name]
