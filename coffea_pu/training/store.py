"""Training events on a scratch disk: read from their files once, then drawn in any order with flat memory."""

import tempfile
from collections.abc import Mapping, Sequence

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.particles import Array, Particles

_PER_EVENT = ("n_vertices", "tracker_eta", "max_eta")
_LABEL, _HARD_FRACTION = "label", "hardFraction"


class _Table:
    """Each event's particles as rows of named columns. The first columns to be added fix the names and types."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the store)
        self._offsets, self._row = np.zeros(1, np.int64), np.dtype([])

    def add(self, columns: Mapping[str, Array], offsets: Array) -> None:
        if len(self._offsets) == 1:
            self._row = np.dtype([(name, values.dtype) for name, values in columns.items()])
        rows = np.empty(offsets[-1], self._row)
        for name in self._row.names or ():
            rows[name] = columns[name]
        try:
            self.file.seek(self._offsets[-1] * self._row.itemsize)
            self.file.write(rows.data)
        except OSError as error:
            raise UserError(
                f"Cannot keep the training events in {tempfile.gettempdir()} ({error.strerror}). "
                f"Set TMPDIR to a folder with {self._row.itemsize} bytes of room for each particle."
            ) from error
        self._offsets = np.concatenate([self._offsets, self._offsets[-1] + offsets[1:]])

    def get(self, events: Array) -> tuple[dict[str, Array], Array]:
        offsets = np.concatenate([[0], np.cumsum(self._offsets[events + 1] - self._offsets[events])])
        rows = np.empty(offsets[-1], self._row)
        for start, low, high in zip(self._offsets[events], offsets[:-1], offsets[1:], strict=True):
            self.file.seek(start * self._row.itemsize)
            self.file.readinto(rows[low:high].view(np.uint8).data)
        return {name: rows[name].copy() for name in self._row.names or ()}, offsets


class Store:
    """Only about 40 bytes an event are in memory. The files go with the object."""

    def __init__(self) -> None:
        self._particles, self._truth = _Table(), _Table()
        self._per_event: Array = np.empty((0, len(_PER_EVENT)))

    def __len__(self) -> int:
        return len(self._per_event)

    def close(self) -> None:
        self._particles.file.close()
        self._truth.file.close()

    def add(self, events: Events) -> None:
        """Append events with all their columns, and whatever truth they have."""
        if not len(events):
            return
        known = {} if events.hard_fraction is None else {_HARD_FRACTION: events.hard_fraction}
        self._particles.add(events.flat.columns | known | {_LABEL: events.label}, events.flat.offsets)
        if events.flat_truth is not None:
            self._truth.add(events.flat_truth.columns, events.flat_truth.offsets)
        rows = np.stack([getattr(events, name) for name in _PER_EVENT], 1)
        self._per_event = np.concatenate([self._per_event, rows])

    def get(self, rows: Sequence[int] | Array) -> Events:
        rows = np.asarray(rows)
        columns, offsets = self._particles.get(rows)
        label, hard_fraction = columns.pop(_LABEL), columns.pop(_HARD_FRACTION, None)
        return Events.assemble(
            Particles.of(columns, offsets),
            label,
            "the training files",
            load_truth=lambda: Particles.of(*self._truth.get(rows)) if self._truth.file.tell() else None,
            load_hard_fraction=lambda: hard_fraction,
            **dict(zip(_PER_EVENT, self._per_event[rows].T, strict=True)),
        )
