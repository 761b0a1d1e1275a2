"""From what a user names (files, globs, lists, a coffea fileset) to the inputs of a job."""

import glob
import gzip
import json
import os
import re
import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu.chunk_processor import DEFAULT_DATASET
from coffea_pu.credentials import public_address
from coffea_pu.errors import UserError
from coffea_pu.io.files import split_tree

Files = str | Path | Mapping[str, Any] | Sequence[str | Path]
_LIST_SUFFIXES = (".txt", ".list", ".lst")
_COMMENT = re.compile(r"""(^\s*|(?<=\.root)["']?\s+)#.*""")  # a name may hold a # too
_SHAPE = 'Expected {"dataset": ["file.root", ...]} or {"dataset": {"files": ...}}, as coffea takes.'


@dataclass(frozen=True)
class Input:
    """One event file."""

    dataset: str
    address: str = field(repr=False)
    """An absolute path, or such as `root://…`. It may hold a token, so it serves only to open the file."""
    treename: str | None = None
    metadata: Mapping[str, Any] = field(default_factory=dict, compare=False)
    listed_in: str | None = field(default=None, compare=False)
    """The list or the fileset that named it."""

    @cached_property
    def path(self) -> str:
        """Its name in messages and in whatever is stored."""
        return public_address(self.address)


def resolve(files: Files) -> list[Input]:
    """Each named file once, however often and by whatever path it was named."""
    if isinstance(files := _plain(files), Mapping):
        named = list(_from_fileset(files, "the fileset", Path()))
    else:
        names = [files] if isinstance(files, str | Path) else files
        named = [item for name in names for item in _from_argument(str(name))]
    unique: dict[Hashable, Input] = {}
    for item in named:
        first = unique.setdefault(identity(item.address), item)
        if first.dataset != item.dataset:
            raise UserError(f"{item.path} is in two datasets, {first.dataset!r} and {item.dataset!r}. Keep it in one.")
    if not unique:
        raise UserError("No input files were given")
    return list(unique.values())


def named_files(inputs: Iterable[Input]) -> list[str]:
    """The event files, and the lists that named them."""
    return [path for item in inputs for path in (item.path, item.listed_in) if path]


def _plain(value: Any) -> Any:
    """coffea's `DataGroupSpec` and its parts are pydantic models."""
    return value.model_dump() if hasattr(value, "model_dump") else value


def identity(path: str) -> Hashable:
    """The same for every name of one file, through symbolic and hard links."""
    try:
        status = Path(path).stat()
    except OSError, ValueError:  # an address, or a missing file
        return path
    # Not every network file system keeps its inode numbers apart, so the size and the time must agree as well.
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


def _from_argument(name: str) -> Iterator[Input]:
    name, tree = split_tree(name)
    for path in _expand(name, Path()):
        suffix = Path(path.lower().removesuffix(".gz")).suffix
        if suffix == ".json":
            yield from _from_fileset(parse_json(path), path, Path(path).parent)
        elif suffix in _LIST_SUFFIXES:
            lines = (_COMMENT.sub("", line).strip().strip("\"'") for line in _text(path).splitlines())
            if not (listed := [line for line in lines if line]):
                raise UserError(f"{path}: this list names no file")
            yield from _from_fileset({DEFAULT_DATASET: listed}, path, Path(path).parent)
        else:
            yield Input(DEFAULT_DATASET, path, tree)


def _expand(name: str, beside: Path) -> list[str]:
    """The files that a name stands for. A relative one is looked for here, then beside the list that holds it."""
    if "://" in name and not name.startswith("file://"):
        return [name]
    name = os.path.expanduser(name.removeprefix("file://"))  # noqa: PTH111 (Path raises on an unknown user)
    for folder in (Path.cwd(), beside.absolute()):
        if (folder / name).exists():
            return [str(folder / name)]
        if matches := sorted(glob.glob(name, root_dir=folder, recursive=True)):  # noqa: PTH207 (may be absolute)
            return [str(folder / match) for match in matches]
    if glob.has_magic(name):
        raise UserError(f"{name}: no file matches this pattern")
    return [str(Path(name).absolute())]  # missing, which is reported or skipped like any unreadable file


def _text(path: str) -> str:
    try:
        with (gzip.open if path.lower().endswith(".gz") else open)(path, "rt", encoding="utf-8-sig") as stream:
            return stream.read()
    except UnicodeError as error:
        raise UserError(f"{path}: not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from error


def parse_json(path: str) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found = dict(pairs)
        for key, value in pairs:
            if found[key] is not value and found[key] != value:  # JSON would silently keep the last
                raise UserError(f"{path}: the name {key!r} is given twice. Merge its entries.")
        return found

    try:
        return json.loads(_text(path), object_pairs_hook=without_repeats)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}: not valid JSON ({error})") from error


def _from_fileset(fileset: Any, source: str, beside: Path) -> Iterator[Input]:
    if not isinstance(fileset, Mapping):
        raise UserError(f"{source}: not a fileset. {_SHAPE}")
    for dataset, entry in fileset.items():
        entry = _plain(entry)
        by_file = isinstance(entry, Mapping) and all(".root" in str(name) or "/" in str(name) for name in entry)
        entry = entry if isinstance(entry, Mapping) and not by_file else {"files": entry}
        files = entry.get("files")
        files = [files] if isinstance(files, str | Path) else files
        if not isinstance(files, Mapping | list | tuple) or not all(isinstance(name, str | Path) for name in files):
            raise UserError(f"{source}: the dataset {dataset!r} has no list of files. {_SHAPE}")
        if not files:
            raise UserError(f"{source}: the dataset {dataset!r} names no file")
        if not isinstance(entry.get("metadata") or {}, Mapping):
            raise UserError(f"{source}: the metadata of the dataset {dataset!r} must be a dictionary")
        base = Input(str(dataset), "", entry.get("treename"), entry.get("metadata") or {}, source)
        for name in files:
            tree = files[name] if isinstance(files, Mapping) else None
            if isinstance(tree, Mapping):
                if tree.get("steps") is not None and not covers(tree["steps"], tree.get("num_entries")):
                    raise UserError(
                        f"{source}: the steps of {name} may pick only a part of it. Remove them: whole files are run."
                    )
                tree = tree.get("object_path")
            pattern, named = split_tree(str(name).strip())
            for path in _expand(pattern, beside):
                yield replace(base, address=path, treename=tree or named or base.treename)


def covers(steps: Any, entries: int | None) -> bool:
    """Whether these ranges hold each entry once."""
    ranges = sorted(np.reshape(steps, (-1, 2)).tolist())
    return [0, *(stop for _, stop in ranges)] == [*(start for start, _ in ranges), entries]
