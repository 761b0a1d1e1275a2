"""The sink that writes one file for each input, entry for entry; and those files' names."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import pyarrow.feather

from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.credentials import public_address
from coffea_pu.errors import UserError
from coffea_pu.formats.friends.writing import WRITERS
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.folder import SUMMARY, Folder, digest
from coffea_pu.jobs.loop import Loop, Sink
from coffea_pu.storage import atomic


class Pieces:
    """The rows of one input's finished chunks, on the driver's disk until they are in their friend files."""

    def __init__(self, place: Path, file: File, rows_needed: bool, compression: str = "lz4") -> None:
        self._place = place
        self._file = file
        self._compression = compression
        # Start again if the rows were written and dropped, and their friend file has since been changed or removed.
        if rows_needed and not all(self._path(span, ".arrow").exists() for span in self.spans):
            shutil.rmtree(place)

    @property
    def spans(self) -> list[Span]:
        return sorted(
            (int(path.stem.split("-")[0]), int(path.stem.split("-")[1])) for path in self._place.glob("*-*.json")
        )

    @property
    def is_complete(self) -> bool:
        return not any(self._file.spans(self.spans))

    def _path(self, span: Span, suffix: str) -> Path:
        return self._place / f"{span[0]}-{span[1]}{suffix}"

    def add(self, span: Span, output: dict[str, Any]) -> None:
        counts = dict(output)
        table = ak.to_arrow_table(counts.pop("columns"), extensionarray=False)
        with atomic(self._path(span, ".arrow")) as scratch:
            pyarrow.feather.write_feather(table, scratch, self._compression, chunksize=max(len(table), 1))
        with atomic(self._path(span, ".json")) as scratch:  # second, because it marks the chunk as done
            scratch.write_text(json.dumps(counts))

    def counts(self) -> Iterator[dict[str, Any]]:
        return (json.loads(self._path(span, ".json").read_text()) for span in self.spans)

    def tables(self) -> Iterator[pyarrow.Table]:
        """Each chunk's rows, in the order of the entries. Without compression they stay on the disk until used."""
        return (pyarrow.feather.read_table(self._path(span, ".arrow"), memory_map=True) for span in self.spans)

    def drop_rows(self) -> None:
        for span in self.spans:
            self._path(span, ".arrow").unlink(missing_ok=True)


@dataclass(frozen=True)
class Staged:
    """A friend file, where it waits to be published."""

    place: Path
    form: str

    @property
    def path(self) -> Path:
        return self.place / f"joined.{self.form}"

    @property
    def is_written(self) -> bool:
        """The published file is a link to this one, so whatever changes it changes this too."""
        return self.path.exists() and self._stamp().exists()

    def write(self, blocks: Iterable[ak.Array]) -> None:
        with atomic(self.path) as scratch:
            WRITERS[self.form](scratch, blocks)
        with atomic(self._stamp()) as scratch:
            scratch.touch()

    def _stamp(self) -> Path:
        status = self.path.stat()
        return self.place / f"joined.{status.st_size}.{status.st_mtime_ns}"


class _OwnFriend(Pieces):
    def __init__(self, staged: Staged, file: File, empty: ak.Array) -> None:
        super().__init__(staged.place, file, rows_needed=not staged.is_written)
        self.staged = staged
        self._empty = empty

    def close(self) -> None:
        if self.is_complete:
            if not self.staged.is_written:
                self.staged.write(map(ak.from_arrow, self.tables()) if self.spans else [self._empty])
            self.drop_rows()


@dataclass(frozen=True)
class Friends(Sink[_OwnFriend]):
    """The processor's output has the rows as `columns`; all else in it is counts that add up."""

    whole_files = True
    folder: Folder
    form: str
    empty: ak.Array
    """The columns of no events."""

    def work(self, file: File) -> _OwnFriend:
        return _OwnFriend(Staged(self.folder.place(file), self.form), file, self.empty)


@dataclass(frozen=True)
class Written:
    """What a job has left for its summary."""

    friends: list[tuple[File, Staged]]
    """With the files that they line up with."""
    counts: list[Pieces]
    account: dict[str, Any]
    orphans: Collection[str] = ()
    """The NanoAOD files that were skipped only for their parents."""


def write_friends(loop: Loop, inputs: list[Input], processor: ChunkProcessor, sink: Friends) -> Written:
    done = loop.run(inputs, processor, sink)
    return Written([(file, work.staged) for file, work in done.work], [work for _, work in done.work], done.account)


@dataclass(frozen=True)
class Earlier:
    """What earlier jobs left in the folder, by input."""

    files: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)
    uuids: dict[str, str] = field(default_factory=dict)
    same_job: bool = False


def earlier_files(folder: Folder, inputs: list[Input], form: str) -> Earlier:
    """The files that stay must be of the same making."""
    if not (folder.path / SUMMARY).is_file():
        return Earlier()
    summary = json.loads((folder.path / SUMMARY).read_text())
    listed = summary["earlier_files"] | summary["files"] | summary["outdated_files"]
    files = {public_address(path): name for path, name in listed.items() if (folder.path / name).exists()}
    outdated = set(map(public_address, summary["outdated_files"]))
    if not all(name.endswith(f".{form}") for name in files.values()):
        raise UserError(f"{folder.path} holds weights in another format than {form}. Name another folder.")
    if summary["job"] != folder.job and files.keys() - outdated - {item.path for item in inputs}:
        raise UserError(
            f"{folder.path} holds weights made with other settings, other versions or a method of your own. "
            "Name another folder, or delete this one."
        )
    return Earlier(files, outdated, summary.get("uuids", {}), summary["job"] == folder.job)


def file_names(inputs: list[Input], form: str, earlier: Mapping[str, str]) -> dict[Input, str]:
    """Each input's own name; where several share one, with a tag of the full path."""
    stems = {item: re.sub(r"[^\w.+-]+", "-", Path(item.path.partition("?")[0]).stem)[:150] for item in inputs}
    count = Counter(
        name.lower() for name in [*(f"{stem}.weights.{form}" for stem in stems.values()), *earlier.values()]
    )
    tags = {
        item: "" if count[f"{stem}.weights.{form}".lower()] == 1 else f"-{digest(item.path)[:8]}"
        for item, stem in stems.items()
    }
    return {item: earlier.get(item.path, f"{stem}{tags[item]}.weights.{form}") for item, stem in stems.items()}
