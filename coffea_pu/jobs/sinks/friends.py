"""The sink that writes one file for each input, entry for entry; and those files' names."""

import json
import re
import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak
import pyarrow.feather

from coffea_pu.credentials import public_address
from coffea_pu.errors import UserError
from coffea_pu.formats import friend
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input, covers
from coffea_pu.jobs.folder import SUMMARY, Folder, digest
from coffea_pu.jobs.loop import Sink
from coffea_pu.storage import atomic


class Pieces:
    """One input's finished chunks on the driver's disk, until they are joined into its output file."""

    def __init__(self, place: Path, file: File, form: str, empty: ak.Array) -> None:
        self._place, self._entries, self._form, self._empty = place, file.entries, form, empty
        self.joined, self.whole = place / f"joined.{form}", False
        # Start again if the pieces were joined, and the joined file has since been changed or removed.
        if not self._is_joined() and not all(self._path(span, ".arrow").exists() for span in self.spans):
            shutil.rmtree(place)

    @property
    def spans(self) -> list[Span]:
        return sorted(
            (int(path.stem.split("-")[0]), int(path.stem.split("-")[1])) for path in self._place.glob("*-*.json")
        )

    def _path(self, span: Span, suffix: str) -> Path:
        return self._place / f"{span[0]}-{span[1]}{suffix}"

    def add(self, span: Span, output: dict[str, Any]) -> None:
        counts = dict(output)
        columns = counts.pop("columns")
        with atomic(self._path(span, ".arrow")) as scratch:
            pyarrow.feather.write_feather(ak.to_arrow_table(columns, extensionarray=False), scratch)
        with atomic(self._path(span, ".json")) as scratch:  # second, because it marks the chunk as done
            scratch.write_text(json.dumps(counts))

    def counts(self) -> Iterator[dict[str, Any]]:
        return (json.loads(self._path(span, ".json").read_text()) for span in self.spans)

    def close(self) -> None:
        """Write the output file if every entry is there."""
        spans = self.spans
        if self.whole or not covers(spans, self._entries):
            return

        def chunks() -> Iterator[ak.Array]:
            for span in spans:
                yield ak.from_arrow(pyarrow.feather.read_table(self._path(span, ".arrow")))

        if not self._is_joined():
            with atomic(self.joined) as scratch:
                friend.WRITERS[self._form](scratch, chunks() if spans else [self._empty])
            with atomic(self._stamp()) as scratch:
                scratch.touch()
        for span in spans:
            self._path(span, ".arrow").unlink(missing_ok=True)
        self.whole = True

    def _stamp(self) -> Path:
        status = self.joined.stat()
        return self._place / f"joined.{status.st_size}.{status.st_mtime_ns}"

    def _is_joined(self) -> bool:
        """The published file is a link to the joined one, so whatever changes it changes this too."""
        return self.joined.exists() and self._stamp().exists()


@dataclass(frozen=True)
class Friends(Sink[Pieces]):
    """The processor's output has the rows as `columns`; all else in it is counts that add up."""

    whole_files = True
    folder: Folder
    form: str
    empty: ak.Array
    """The columns of no events."""

    def work(self, file: File) -> Pieces:
        return Pieces(self.folder.place(file), file, self.form, self.empty)


def earlier_files(folder: Folder, inputs: list[Input], form: str) -> tuple[dict[str, str], set[str]]:
    """The files that earlier jobs left in the folder, by input; and the inputs whose file is marked as outdated.

    The other files that stay must be of the same making.
    """
    if not (folder.path / SUMMARY).is_file():
        return {}, set()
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
    return files, outdated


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
