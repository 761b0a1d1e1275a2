"""ROOT's serialisation of C++ objects, decoded by following a file's own streamers.

All is big-endian. An object, and an STL member, is a block: a size word, a version, and the contents. A vector of
objects is written object-wise, as one block for each, or member-wise, as each member of all its objects in turn.
Every block that is opened must be used up exactly.
"""

import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

_HAS_SIZE = 0x40000000
_MEMBER_WISE = 0x4000
_WORD, _SHORT = struct.Struct(">I"), struct.Struct(">H")
_LONG_STRING = 255

# The numbers of ROOT's TVirtualStreamerInfo::EReadWrite. A Double32_t without a range, 9, is stored as a float.
_NUMBER_CODES = {
    **{1: "i1", 2: ">i2", 3: ">i4", 4: ">i8", 5: ">f4", 6: ">i4", 8: ">f8", 9: ">f4"},
    **{11: "u1", 12: ">u2", 13: ">u4", 14: ">u8", 16: ">i8", 17: ">u8", 18: "?"},
}
_OBJECT_CODES = (61, 62)
_POINTER_CODES = (64, 69)
_BLOCK_CODES = (81, 82, 300, 365, 500)
"""Arrays of objects, and STL members."""
_NUMBER_NAMES = {"float": ">f4", "double": ">f8", "int": ">i4", "unsigned int": ">u4", "unsigned short": ">u2"}


class Undecodable(Exception):
    """The bytes are not what the streamers describe, or hold something that this decoder does not know."""


@dataclass(frozen=True)
class Member:
    """A data member of a class, or one of its bases."""

    name: str
    typename: str
    code: int
    dtype: np.dtype[Any] | None = None
    """Of a number, or of a fixed array of them."""
    base_version: int | None = None
    """Only a base has one."""


@dataclass(frozen=True)
class Layout:
    """One version of a class."""

    checksum: int
    members: tuple[Member, ...]


class Streamers:
    """The layouts of a file's classes. `described` is uproot's `file.streamers`."""

    def __init__(self, described: Mapping[str, Mapping[int, Any]]) -> None:
        self._described = described
        self._versions: dict[str, dict[int, Layout]] = {}
        self._flattened: dict[tuple[str, int], tuple[Member, ...]] = {}

    def versions(self, classname: str) -> dict[int, Layout]:
        if classname not in self._versions:
            found = self._described.get(re.sub(r"\s+>", ">", classname)) or self._described.get(classname, {})
            self._versions[classname] = {
                version: Layout(streamer.member("fCheckSum"), tuple(map(_member, streamer.elements)))
                for version, streamer in found.items()
            }
        return self._versions[classname]

    def own_members(self, classname: str, version: int) -> tuple[Member, ...]:
        versions = self.versions(classname)
        if version not in versions:
            raise Undecodable(f"the file has no streamer for version {version} of {classname}")
        return versions[version].members

    def members(self, classname: str, version: int) -> tuple[Member, ...]:
        """With each base replaced by its members: the order in which a member-wise vector holds them."""
        if (classname, version) not in self._flattened:
            members: list[Member] = []
            for member in self.own_members(classname, version):
                if member.base_version is None:
                    members.append(member)
                    continue
                versions = self.versions(member.name)  # a base without a version of its own is named with -1
                base_version = next(iter(versions)) if len(versions) == 1 else member.base_version
                members += self.members(member.name, base_version)
            self._flattened[classname, version] = tuple(members)
        return self._flattened[classname, version]

    def version_with(self, classname: str, checksum: int) -> int:
        for version, layout in self.versions(classname).items():
            if layout.checksum == checksum:
                return version
        raise Undecodable(f"the file has no streamer for {classname} with the checksum {checksum:#x}")

    def has_member(self, classname: str, name: str) -> bool:
        return any(member.name == name for layout in self.versions(classname).values() for member in layout.members)


def _member(element: Any) -> Member:
    code = int(element.fType)
    if element.typename == "BASE":
        is_class = element.has_member("fBaseVersion")
        return Member(
            element.name, element.name, code, base_version=element.member("fBaseVersion") if is_class else None
        )
    dtype = None
    if code in _NUMBER_CODES:  # uproot gives a fixed array the code of its numbers
        length = int(element.member("fArrayLength"))
        dtype = np.dtype((_NUMBER_CODES[code], (length,) if length else ()))
    if "Double32_t" in element.typename and re.search(r"\[.*,.*\]", element.member("fTitle")):
        dtype = None  # packed into a range
    return Member(element.name, element.typename, code, dtype)


def item_type(typename: str) -> str:
    """What a vector holds."""
    if not (typename.startswith("vector<") and typename.endswith(">")):
        raise Undecodable(f"{typename} is not a vector")
    return typename.removeprefix("vector<").removesuffix(">").strip()


class Cursor:
    """A position in one entry's bytes.

    An object is decoded to a dict by member. A vector of objects is decoded to a dict too, with a sequence a member.
    """

    def __init__(self, data: bytes, streamers: Streamers, position: int = 0) -> None:
        self._data, self._streamers = data, streamers
        self.position = position

    def _advance(self, size: int) -> int:
        start = self.position
        if start + size > len(self._data):
            raise Undecodable(f"{size} bytes are expected at byte {start} of {len(self._data)}")
        self.position += size
        return start

    def _word(self) -> int:
        return _WORD.unpack_from(self._data, self._advance(4))[0]

    def _short(self) -> int:
        return _SHORT.unpack_from(self._data, self._advance(2))[0]

    def _size(self) -> int:
        word = self._word()
        if not word & _HAS_SIZE:
            raise Undecodable(f"a size is expected at byte {self.position - 4}")
        return word & ~_HAS_SIZE

    def _open_block(self) -> int:
        """Returns where the block ends."""
        size = self._size()
        return self.position + size

    def require_at(self, end: int, what: str) -> None:
        if self.position != end:
            raise Undecodable(f"{what} ends at byte {end}, but its streamer leads to byte {self.position}")

    def _class_version(self, classname: str) -> int:
        version = self._short()
        return version or self._streamers.version_with(classname, self._word())

    def _numbers(self, dtype: np.dtype[Any], count: int) -> Any:
        return np.frombuffer(self._data, dtype, count, self._advance(count * dtype.itemsize))

    def _string(self) -> bytes:
        size = self._data[self._advance(1)]
        if size == _LONG_STRING:
            size = self._word()
        start = self._advance(size)
        return self._data[start : self.position]

    def object(self, classname: str) -> dict[str, Any]:
        """One object with its own size and version. Its bases' members are among its own."""
        end = self._open_block()
        found: dict[str, Any] = {}
        for member in self._streamers.own_members(classname, self._class_version(classname)):
            if member.base_version is None:
                found[member.name] = self.values(member, 1)[0]
            else:
                found |= self.object(member.name)
        self.require_at(end, classname)
        return found

    def values(self, member: Member, count: int) -> Sequence[Any]:
        """One member of `count` objects."""
        if member.dtype is not None:
            return self._numbers(member.dtype, count)
        if member.code in _OBJECT_CODES:
            return [self.object(member.typename) for _ in range(count)]
        end = self._open_block()
        member_wise = self._short() & _MEMBER_WISE
        if member_wise:
            classname = item_type(member.typename)
            members = self._streamers.members(classname, self._class_version(classname))
            found = [self._member_wise(members) for _ in range(count)]
        else:
            found = [self._bare(member.typename) for _ in range(count)]
        self.require_at(end, member.name)
        return found

    def _member_wise(self, members: Sequence[Member]) -> dict[str, Sequence[Any]]:
        count = self._word()
        return {member.name: self.values(member, count) if count else () for member in members}

    def _bare(self, typename: str) -> Any:
        """A string or a vector, which has no block of its own."""
        if typename == "string":
            return self._string()
        item = item_type(typename)
        count = self._word()
        if item in _NUMBER_NAMES:
            return self._numbers(np.dtype(_NUMBER_NAMES[item]), count)
        if item == "string" or item.startswith("vector<"):
            return [self._bare(item) for _ in range(count)]
        raise Undecodable(f"a {typename} is not written member-wise")

    def _skip(self, member: Member, count: int) -> None:
        if member.dtype is not None:
            self._advance(count * member.dtype.itemsize)
        elif member.code in _OBJECT_CODES:
            for _ in range(count):
                self._advance(self._size())
        elif member.code in _BLOCK_CODES:
            self._advance(self._size())
        elif member.code in _POINTER_CODES:
            for _ in range(count):
                tag = self._word()  # 0 for a null pointer, or the place of an earlier object, or a size
                self._advance(tag & ~_HAS_SIZE if tag & _HAS_SIZE else 0)
        else:
            raise Undecodable(f"the member {member.name} has the unknown type {member.typename} ({member.code})")

    def locate(self, typename: str) -> tuple[int, dict[str, tuple[Member, int]]]:
        """Walk a whole member-wise vector. Returns its length, and each member with the byte at which it starts."""
        classname = item_type(typename)
        end = self._open_block()
        if not self._short() & _MEMBER_WISE:
            raise Undecodable(f"the {typename} is not written member-wise")
        members = self._streamers.members(classname, self._class_version(classname))
        count = self._word()
        starts = {}
        for member in members if count else ():
            starts[member.name] = member, self.position
            self._skip(member, count)
        self.require_at(end, typename)
        return count, starts
