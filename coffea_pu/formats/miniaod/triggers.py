"""The verdicts of triggers and MET filters, and their names, which a file keeps among its parameter sets.

Finding the names takes too long for a job that needs none. So NanoEvents hold `HLT` and `Flag` packed, in a type that
is the same for every file, and `unpacked` makes one field a path of them when they are asked for.
"""

import hashlib
import re
from collections.abc import Sequence
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.formats.miniaod.products import Product, decoding, entry_bytes, member_of
from coffea_pu.formats.miniaod.streamers import Cursor, Streamers, Undecodable
from coffea_pu.io.branches import TreeColumns
from coffea_pu.io.files import reading
from coffea_pu.record.particles import Array

RESULTS = "edmTriggerResults_TriggerResults__"
GROUPS = ("HLT", "Flag")

_BYTES = ak.forms.ListOffsetForm("i64", ak.forms.NumpyForm("uint8"))
PACKED = ak.forms.RecordForm([_BYTES, _BYTES, ak.forms.NumpyForm("int64")], ["passed", "names", "checksum"])
"""For each event: one bit a path, the paths' names with commas between them, and a checksum of those names."""

_PARAMETER_SETS, _BLOBS = "ParameterSets", "IdToParameterSetsBlobs"
_PATHS = re.compile(rb"@trigger_paths=\+([sz])\(\{(.*?)\}\)[;>]", re.DOTALL)
_STATE, _PASSED = 0b11, 1

Menu = tuple[str, ...]
"""The paths of one process, in the order of its verdicts."""

_last_file: dict[tuple[bytes, int], tuple[dict[bytes, Menu], dict[str, dict[str, str]]]] = {}
"""What was found of the last file's paths, since coffea's `Runner` opens a file anew for each of its chunks."""


def forget_names() -> None:
    _last_file.clear()


def menu_of(parameter_set: bytes) -> Menu | None:
    """The names are in hex with commas between them, or from CMSSW 13_3 on, as text between NULs."""
    match = _PATHS.search(parameter_set)
    if match is None:
        return None
    encoding, text = match.groups()
    try:
        if encoding == b"z":
            return tuple(name.decode() for name in re.findall(rb"([^\0,]+)\0", text))
        return tuple(bytes.fromhex(name).decode() for name in text.decode().split(",") if name)
    except ValueError as error:
        raise Undecodable("the names of its paths are not text") from error


def _menus(tree: Any, source: str) -> dict[bytes, Menu]:
    """By the key of their parameter set."""
    with reading(source, f"the tree {_PARAMETER_SETS}"):
        directory = tree.file.root_directory
        if _PARAMETER_SETS not in directory:
            raise InputError(f"{source}: the tree {_PARAMETER_SETS}, which names the triggers, is missing.")
        blobs = directory[_PARAMETER_SETS][_BLOBS]
        streamers = Streamers(tree.file.streamers)
    menus = {}
    with decoding(source, _PARAMETER_SETS):
        for data in entry_bytes(blobs, source, 0, blobs.num_entries):
            if b"@trigger_paths" in data:
                cursor = Cursor(data, streamers)
                key = member_of(cursor.object("edm::Hash<1>"), "hash_")
                text = member_of(cursor.object("edm::ParameterSetBlob"), "pset_")
                cursor.require_at(len(data), "the entry")
                if (menu := menu_of(text)) is not None:
                    menus[key] = menu
    return menus


def short_names(menu: Menu, group: str) -> dict[str, int]:
    """The place of each path of this group, by its name in NanoAOD: `IsoMu20` for `HLT_IsoMu20_v3`."""
    version = r"_v\d+$" if group == "HLT" else "$"
    return {
        re.sub(version, "", path).removeprefix(f"{group}_"): place
        for place, path in enumerate(menu)
        if path.startswith(f"{group}_")
    }


class Triggers:
    """The paths of one file. Its menu can change between runs: a path fails where it is not in the menu."""

    def __init__(self, tree: Any, source: str) -> None:
        self._tree, self._source = tree, source
        identity = tree.file.fUUID, tree.file.fEND
        if (known := _last_file.get(identity)) is None:
            self._menus = _menus(tree, source)
            products = [name.partition(".")[0] for name in tree.keys(recursive=False) if name.startswith(RESULTS)]
            known = self._menus, {group: self._makers_of(group, products) for group in GROUPS}
            _last_file.clear()
            _last_file[identity] = known
        self._menus, self._makers = known

    def _results(self, product: str, start: int, stop: int) -> list[tuple[Menu, Array]]:
        found = []
        with decoding(self._source, product):
            for results in Product(TreeColumns(self._tree, self._source, start, stop), product).objects():
                states = member_of(member_of(results, "paths_"), "status_")
                menu = self._menus.get(member_of(member_of(results, "psetid_"), "hash_"))
                if menu is None:
                    raise Undecodable(f"the names of its paths are not in the tree {_PARAMETER_SETS}")
                if len(menu) != len(states):
                    raise Undecodable(f"it has {len(states)} verdicts for {len(menu)} paths")
                found.append((menu, np.asarray(states, np.uint16)))
        return found

    def _makers_of(self, group: str, products: Sequence[str]) -> dict[str, str]:
        """For each path of the whole file, its product. Of several processes that ran it, the last counts."""
        possible = {menu for menu in self._menus.values() if short_names(menu, group)}
        makers: dict[str, str] = {}
        for product in products:
            menus = {menu: None for menu, _ in self._results(product, 0, 1) if menu in possible}
            if menus and len(possible) > 1:
                menus = self._used_menus(product)
            for menu in menus:
                makers |= dict.fromkeys(short_names(menu, group), product)
        return makers

    def _used_menus(self, product: str, step: int = 10_000) -> dict[Menu, None]:
        used: dict[int, Menu] = {}
        for start in range(0, self._tree.num_entries, step):
            used |= {id(menu): menu for menu, _ in self._results(product, start, start + step)}
        return dict.fromkeys(used.values())

    def packed(self, group: str, start: int, stop: int) -> ak.Array:
        """These entries' verdicts, as `PACKED` describes them."""
        makers = self._makers[group]
        columns = {name: column for column, name in enumerate(makers)}
        passed = np.zeros((stop - start, len(makers)), bool)
        for product in dict.fromkeys(makers.values()):
            results = self._results(product, start, stop)
            menu_ids = np.array([id(menu) for menu, _ in results])
            for menu_id in np.unique(menu_ids):
                events = np.flatnonzero(menu_ids == menu_id)
                places = short_names(results[events[0]][0], group)
                names = [name for name in places if makers.get(name) == product]
                states = np.stack([results[event][1] for event in events])[:, [places[name] for name in names]]
                passed[np.ix_(events, [columns[name] for name in names])] = states & _STATE == _PASSED
        return pack(passed, list(makers))


def pack(passed: Array, names: Sequence[str]) -> ak.Array:
    """`passed` has a row an event and a column a name. All events share one copy of the names."""
    text = ",".join(names).encode()
    checksum = int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)
    bits = np.packbits(passed, axis=1)
    one_copy = ak.unflatten(np.frombuffer(text, np.uint8), [len(text)]).layout
    contents = {
        "passed": ak.unflatten(bits.ravel(), np.full(len(bits), bits.shape[1])).layout,
        "names": ak.contents.IndexedArray(ak.index.Index64(np.zeros(len(bits), np.int64)), one_copy),
        "checksum": ak.contents.NumpyArray(np.full(len(bits), checksum, np.int64)),
    }
    return ak.Array(ak.contents.RecordArray(list(contents.values()), list(contents), len(bits)))


def unpacked(packed: ak.Array) -> dict[str, Array]:
    """Each path's verdicts. Events of several files may be mixed."""
    checksums = ak.to_numpy(packed["checksum"])
    verdicts: dict[str, Array] = {}
    for checksum in np.unique(checksums):
        events = np.flatnonzero(checksums == checksum)
        text = ak.to_numpy(packed["names"][events[0]]).tobytes().decode()
        names = text.split(",") if text else []
        bits = ak.to_numpy(ak.flatten(packed["passed"][events])).reshape(len(events), (len(names) + 7) // 8)
        passed = np.zeros((len(names), len(packed)), bool)
        passed[:, events] = np.unpackbits(bits, axis=1, count=len(names)).T
        for name, row in zip(names, passed, strict=True):
            verdicts[name] = verdicts[name] | row if name in verdicts else row
    return verdicts
