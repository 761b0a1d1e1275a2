"""Finding and reading the friend files in a folder that `weights` wrote."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError, UserError
from coffea_pu.formats.friends.columns import TREE
from coffea_pu.io.files import find_tree, open_file, reading
from coffea_pu.io.remote import RemoteSource

FORMAT_VERSION = 1
_SUMMARY = "summary.json"


def _inside(folder: str, name: str) -> str:
    """An address keeps its query, which may hold a token, at its end."""
    place, mark, query = folder.partition("?") if "://" in folder else (folder, "", "")
    return f"{place.rstrip('/')}/{name}{mark}{query}"


@dataclass(frozen=True)
class Listing:
    """What a folder's summary says of its files."""

    folder: str
    by_input: Mapping[str, str]
    by_uuid: Mapping[str, str]
    """A copy of an input has its UUID, under whatever name or address."""

    @classmethod
    def of(cls, folder: str | Path) -> Listing:
        summary = _inside(str(folder), _SUMMARY)
        if "://" in summary:
            return _listing(str(folder), None)
        if not Path(summary).is_file():
            raise UserError(f"{folder}: no {_SUMMARY} is there. Name a folder that `coffea-pu weights` has finished.")
        return _listing(str(Path(folder).absolute()), Path(summary).stat().st_mtime_ns)

    def friend_of(self, path: str, uuid: str) -> Friend:
        """Friends of release 0.2.0 are known only by their input's path."""
        name = self.by_uuid.get(uuid) if self.by_uuid else self.by_input.get(path)
        if name is None:
            raise UserError(
                f"{self.folder} holds no friend of {path}. Write one with `coffea-pu weights MINIAOD --align {path}`."
            )
        return Friend(_inside(self.folder, name))

    def friends(self) -> list[Friend]:
        return [Friend(_inside(self.folder, name)) for name in self.by_input.values()]


@lru_cache(maxsize=8)
def _listing(folder: str, modified: int | None) -> Listing:
    """It is read once a process, and a local one again when it has changed."""
    address = _inside(folder, _SUMMARY)
    with reading(address, "it"):
        if "://" in address:
            with RemoteSource(address) as source:
                text = bytes(source.chunk(0, source.num_bytes).raw_data)
        else:
            text = Path(address).read_bytes()
    try:
        summary = json.loads(text)
        version = summary["format_version"]
        by_input = summary["earlier_files"] | summary["files"]
    except (ValueError, LookupError, TypeError) as error:
        raise UserError(f"{address}: not a summary of `coffea-pu weights`, or a damaged one") from error
    if version > FORMAT_VERSION:
        raise UserError(f"{address}: friend format {version} is newer than this coffea-pu. Upgrade it.")
    uuids = summary.get("uuids", {})
    return Listing(folder, by_input, {uuids[path]: name for path, name in by_input.items() if path in uuids})


@dataclass(frozen=True)
class Friend:
    """One friend file. It is opened when it is first asked for something."""

    address: str

    @cached_property
    def _opened(self) -> tuple[int, dict[str, Any], Callable[[str, int, int], ak.Array]]:
        if not self.address.partition("?")[0].endswith(".parquet"):
            return _open_root(self.address)
        if not Path(self.address).is_file():
            raise InputError(f"{self.address}: no such file. Friends in Parquet are read only from a disk.")
        with reading(self.address, "it"):
            return _open_parquet(self.address)

    def __len__(self) -> int:
        return self._opened[0]

    @property
    def types(self) -> dict[str, Any]:
        """By column: the awkward type of one row's value."""
        return self._opened[1]

    def read(self, name: str, start: int, stop: int) -> ak.Array:
        with reading(self.address, f"the column {name}"):
            return self._opened[2](name, start, stop)


def _open_root(address: str) -> tuple[int, dict[str, Any], Callable[[str, int, int], ak.Array]]:
    tree = find_tree(open_file(address), address, TREE)[1]

    def read(name: str, start: int, stop: int) -> ak.Array:
        return tree[name].array(entry_start=start, entry_stop=stop, array_cache=None)

    types = {branch.name: branch.interpretation.awkward_form(tree.file).type for branch in tree.branches}
    return tree.num_entries, types, read


def _open_parquet(path: str) -> tuple[int, dict[str, Any], Callable[[str, int, int], ak.Array]]:
    import pyarrow.parquet  # which takes a while, and few jobs need

    file = pyarrow.parquet.ParquetFile(path)
    edges = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])

    def read(name: str, start: int, stop: int) -> ak.Array:
        groups = np.flatnonzero((edges[:-1] < stop) & (edges[1:] > start))
        skipped = edges[groups[0]] if len(groups) else start
        return ak.from_arrow(file.read_row_groups(groups.tolist(), [name]))[name][start - skipped : stop - skipped]

    row = ak.from_arrow_schema(file.schema_arrow).type
    return file.metadata.num_rows, dict(zip(row.fields, row.contents, strict=True)), read
