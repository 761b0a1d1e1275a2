"""The outputs of one input file's finished chunks, kept on the driver's disk."""

import json
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from coffea_pu.jobs.chunks import File, Span
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.sinks.packing import Packed, Sum, digest_of, unpack_form
from coffea_pu.storage import atomic, writing

_HEAD = struct.Struct("<IQ")  # a record's CRC and its length


class Forms:
    """The axes that checkpoints refer to, each in a file named by its digest."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.known: dict[str, bytes] = {}

    def find(self, digest: str) -> bool:
        path = self._folder / digest
        if digest not in self.known and path.is_file() and digest_of(form := path.read_bytes()) == digest:
            self.known[digest] = form
        return digest in self.known

    def keep(self, packed: Packed) -> None:
        if not self.find(packed.digest):
            with atomic(self._folder / packed.digest) as scratch:
                scratch.write_bytes(unpack_form(packed.form))
            self.find(packed.digest)


def _records(path: Path) -> Iterator[tuple[dict[str, Any], bytes, int]]:
    """Each whole record's notes, its data and where it ends. One that a crash has torn ends the list."""
    content, start = path.read_bytes(), 0
    while start + _HEAD.size < len(content):
        crc, length = _HEAD.unpack_from(content, start)
        record = content[start + _HEAD.size : (start := start + _HEAD.size + length)]
        if not record or zlib.crc32(record) != crc:
            return
        notes, _, data = record.partition(b"\n")
        yield json.loads(notes), data, start


def described(path: Path, item: Input) -> File | None:
    """The input as it was when this checkpoint was made of it."""
    for notes, _, _ in _records(path):
        name, treename, form, uuid, stamp, entries = notes["file"]
        if name == item.path:
            return File(item, treename, form, bytes.fromhex(uuid), tuple(stamp), (0, entries), 0.0)
    return None


class Checkpoint:
    """A record for each chunk, joined into one when the file is done.

    A record holds both an output and the entries that are in it, so no crash can count a chunk twice.
    """

    def __init__(self, path: Path, file: File, forms: Forms) -> None:
        self._path, self._file, self._forms = path, file, forms
        self.spans: list[Span] = []
        self._count, end = 0, 0
        if path.exists():
            for notes, _, stop in _records(path):
                if not all(map(forms.find, notes["forms"])):
                    break
                self.spans += map(tuple, notes["spans"])
                self._count, end = self._count + 1, stop
            if end < path.stat().st_size:  # damaged from there on, so that work is done again
                with writing(path), path.open("r+b") as stream:
                    stream.truncate(end)

    def _record(self, spans: list[Span], forms: list[str], data: bytes) -> bytes:
        file = self._file
        about = [file.input.path, file.treename, file.format, file.uuid.hex(), file.stamp, file.entries]
        record = json.dumps({"spans": spans, "forms": forms, "file": about}).encode() + b"\n" + data
        return _HEAD.pack(zlib.crc32(record), len(record)) + record

    def _replace(self, record: bytes) -> None:
        with atomic(self._path) as scratch:
            scratch.write_bytes(record)

    def add(self, span: Span, packed: Packed) -> None:
        self._forms.keep(packed)
        record = self._record([span], [packed.digest], packed.data)
        if self._count:
            with writing(self._path), self._path.open("ab") as stream:
                stream.write(record)
        else:
            self._replace(record)
        self.spans.append(span)
        self._count += 1

    def close(self) -> None:
        if self._count > 1:
            total, spans, forms = Sum(), [], set()
            for notes, data, _ in _records(self._path):
                total.add(data)
                spans += notes["spans"]
                forms.update(notes["forms"])
            self._replace(self._record(spans, sorted(forms), total.packed()))
            self._count = 1

    def add_to(self, total: Sum) -> bool:
        """Whether the disk still held all that was put there."""
        spans: list[Span] = []
        for notes, data, _ in _records(self._path) if self._path.exists() else ():
            total.add(data)
            spans += map(tuple, notes["spans"])
        return spans == self.spans
