"""The sink that writes one friend for each NanoAOD file, from the rows of its parent files."""

import hashlib
import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import pyarrow

from coffea_pu.chunk_processor import ChunkProcessor
from coffea_pu.errors import InputError, UserError
from coffea_pu.formats.friends import columns, numbers
from coffea_pu.io.branches import TreeColumns, flatten
from coffea_pu.io.files import find_tree, open_file
from coffea_pu.jobs import alignment, chunks
from coffea_pu.jobs.alignment import Child
from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.folder import digest
from coffea_pu.jobs.ledger import skip_entry
from coffea_pu.jobs.loop import Loop, Sink
from coffea_pu.jobs.selection import needs_all_branches
from coffea_pu.jobs.sinks.friends import Friends, Pieces, Staged, Written
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Jets
from coffea_pu.record.events import NUMBERS
from coffea_pu.record.particles import Array

JET_INDEX = "jetIdx"
_NANOAOD_JET_RADIUS = 0.4
_BLOCK_BYTES = 32 << 20


@dataclass(frozen=True)
class _Parent(File):
    """Only its wanted entries are processed."""

    packed_mask: bytes = field(kw_only=True, repr=False)

    def wanted(self, span: Span) -> Array:
        first_byte, skipped = divmod(span[0], 8)
        bits = np.unpackbits(np.frombuffer(self.packed_mask, np.uint8)[first_byte : span[1] // 8 + 1])
        return bits[skipped : skipped + span[1] - span[0]].view(bool)

    def spans(self, done: Iterable[Span] = ()) -> Iterator[Span]:
        return (span for span in super().spans(done) if self.wanted(span).any())

    def events_in(self, span: Span) -> int:
        return int(self.wanted(span).sum())


def _wanted_rows(processor: Any, file: _Parent, span: Span) -> Any:
    """Runs on a worker."""
    rows = partial(processor.process, wanted=file.wanted(span))
    return chunks.process(file, span, rows, needs_all_branches(processor))


def _only(place: Path) -> Path:
    """Its neighbours hold work for other sets of files."""
    for other in place.parent.glob("*"):
        if other != place:
            shutil.rmtree(other, ignore_errors=True)
    return place


class _ParentRows(Pieces):
    def __init__(self, place: Path, file: File, rows_needed: bool, on_complete: Callable[[], None]) -> None:
        super().__init__(place, file, rows_needed, "uncompressed")
        self._on_complete = on_complete

    def close(self) -> None:
        if self.is_complete:
            self._on_complete()


@dataclass
class Aligned(Sink[_ParentRows]):
    """A friend is written as soon as all its parents are done. A parent's rows go with its last friend."""

    whole_files = True
    inspect = staticmethod(alignment.inspect_parent)
    friends: Friends
    nanoaods: Sequence[Any]
    left_out: list[dict[str, Any]] = field(default_factory=list)
    staged: list[tuple[Child, Staged]] = field(default_factory=list)
    _rows: dict[Input, _ParentRows] = field(default_factory=dict)
    _complete: set[Input] = field(default_factory=set)

    def prepare(self, files: Sequence[Any], skipped: Sequence[dict[str, Any]]) -> list[File]:
        found = alignment.align(files, self.nanoaods)
        self.nanoaods = ()  # whose numbers take room
        lacking_parents = {entry["dataset"] for entry in skipped}
        for file, reason in found.orphans:
            if file.input.dataset not in lacking_parents:
                raise UserError(reason)
            self.left_out.append(skip_entry(file.input, reason))
        versions = {file.input: (file.uuid.hex(), file.stamp) for file in files}
        for child in found.children:
            place = self.friends.folder.place(child.file) / digest([versions[item] for item in child.parents])
            self.staged.append((child, Staged(_only(place), self.friends.form)))
        masks = (np.packbits(found.wanted[file.input]).tobytes() for file in files)
        return [
            _Parent(**vars(alignment.bare(file)), packed_mask=mask) for file, mask in zip(files, masks, strict=True)
        ]

    @cached_property
    def _children(self) -> dict[Input, list[tuple[Child, Staged]]]:
        children = defaultdict(list)
        for child, staged in self.staged:
            for parent in child.parents:
                children[parent].append((child, staged))
        return children

    def _is_needed(self, parent: Input) -> bool:
        return not all(staged.is_written for _, staged in self._children[parent])

    def work(self, file: Any) -> _ParentRows:
        place = _only(
            self.friends.folder.place(file).with_suffix(".rows") / hashlib.sha256(file.packed_mask).hexdigest()[:24]
        )
        rows = _ParentRows(place, file, self._is_needed(file.input), partial(self._parent_done, file.input))
        self._rows[file.input] = rows
        return rows

    def task(self, processor: ChunkProcessor) -> Callable[[Any, Span], Any]:
        return partial(_wanted_rows, processor)

    def _parent_done(self, parent: Input) -> None:
        if parent in self._complete:
            return
        self._complete.add(parent)
        for child, staged in self._children[parent]:
            if self._complete.issuperset(child.parents):
                self.write(child, staged)
                for each in child.parents:
                    if not self._is_needed(each):
                        self._rows[each].drop_rows()

    def write(self, child: Child, staged: Staged) -> None:
        if not staged.is_written:
            tables = [list(self._rows[parent].tables()) for parent in child.parents]
            staged.write(_blocks(child, tables) if tables else [_completed(self.friends.empty, None)])


def write_aligned(
    loop: Loop, parents: list[Input], nanoaods: list[Input], processor: ChunkProcessor, friends: Friends
) -> Written:
    """`processor.process` takes the mask `wanted`, and gives a row for each of those events."""
    opened, unreadable = loop.open(nanoaods, alignment.inspect_nanoaod)
    sink = Aligned(friends, opened)
    del opened
    done = loop.run(parents, processor, sink)
    reasons = {entry["file"]: entry["reason"] for entry in done.skipped}
    written = []
    for child, staged in sink.staged:
        if broken := [parent.path for parent in child.parents if parent.path in reasons]:
            sink.left_out.append(skip_entry(child.file.input, f"a parent of it was skipped: {reasons[broken[0]]}"))
        else:
            sink.write(child, staged)  # one without events has no parent to wait for
            written.append((child.file, staged))
    if not written:
        raise InputError("No friend could be written:\n" + "\n".join(entry["reason"] for entry in sink.left_out[:10]))
    account = done.account | {
        "skipped": [*done.skipped, *unreadable, *sink.left_out],
        "parents": {child.file.input.path: [item.path for item in child.parents] for child, _ in sink.staged},
    }
    return Written(written, [rows for _, rows in done.work], account, [entry["file"] for entry in sink.left_out])


def _blocks(child: Child, tables: list[list[pyarrow.Table]]) -> Iterator[ak.Array]:
    """The child's rows in its own order, from the tables of each of its parents, in blocks of a bounded size."""
    every_table = [table for its_tables in tables for table in its_tables]
    starts = np.cumsum([0, *map(len, every_table)])
    first_table = np.cumsum([0, *map(len, tables)])
    place = starts[first_table[child.parent]] + child.row
    size = max(int(_BLOCK_BYTES * starts[-1] / sum(table.nbytes for table in every_table)), 1)
    item = child.file.input
    with open_file(item.address) as directory:
        tree = find_tree(directory, item.path, child.file.treename)[1]
        for start in range(0, len(place), size):
            order = np.argsort(wanted := place[start : start + size])
            by_table = np.split(wanted[order], np.searchsorted(wanted[order], starts[1:-1]))
            parts = [every_table[n].take(rows - starts[n]) for n, rows in enumerate(by_table) if len(rows)]
            rows = ak.from_arrow(pyarrow.concat_tables(parts).take(np.argsort(order)))
            nanoaod = TreeColumns(tree, item.path, start, start + size)
            if not np.array_equal(alignment.keys_of(nanoaod), numbers.keys({name: rows[name] for name in NUMBERS})):
                raise UserError(f"{item.path}: this file or a parent of it was replaced during the job. Run again.")
            yield _completed(rows, nanoaod)


def _completed(rows: ak.Array, nanoaod: TreeColumns | None) -> ak.Array:
    """With the NanoAOD's entries, and for each jet the index of the nearest of the NanoAOD's, or −1."""
    filled = {name: rows[name] for name in rows.fields}
    stored = None
    if nanoaod is not None:
        filled[columns.ENTRY] = nanoaod.entries
        stored = _axes(nanoaod["Jet_eta"], nanoaod["Jet_phi"]) if "Jet_eta" in nanoaod else None
    for prefix in [name.removesuffix("_eta") for name in rows.fields if name.endswith(f"{columns.JET}_eta")]:
        jets = _axes(rows[f"{prefix}_eta"], rows[f"{prefix}_phi"])
        index = np.full(len(jets.pt), -1)
        if stored is not None:
            nearest = matching.nearest(jets, np.arange(len(index)), stored, _NANOAOD_JET_RADIUS)
            index = np.where(nearest < 0, -1, nearest - stored.offsets[jets.event])
        filled[f"{prefix}_{JET_INDEX}"] = ak.unflatten(index.astype(np.int32), np.diff(jets.offsets))
    return ak.Array(filled)


def _axes(eta: ak.Array, phi: ak.Array) -> Jets:
    counts = ak.num(eta).to_numpy()
    ones = np.ones(counts.sum())
    event = np.repeat(np.arange(len(counts)), counts)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    return Jets(offsets, event, ones, flatten(eta).astype(np.float64), flatten(phi).astype(np.float64), ones)
