"""Events on a scratch disk: read from their files once, then drawn in any order with flat memory."""

import math
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.record.events import Events
from coffea_pu.record.particles import FIELDS, Array, Particles

_PER_EVENT = ("n_vertices", "tracker_eta", "max_eta", "weight")
_LABEL, _HARD_FRACTION = "label", "hardFraction"


def detached(events: Events, truth: Particles | None = None, hard_fraction: Array | None = None) -> Events:
    """What a store can hold of these events: their numeric columns, and no truth but this. It needs no open file."""
    further = {name: values for name, values in events.flat.further.items() if isinstance(values, np.ndarray)}
    return replace(
        events,
        flat=replace(events.flat, further=further),
        stored_met={},
        stored_jets={},
        load_truth=lambda: truth,
        load_partons=lambda: None,
        load_hard_fraction=lambda: hard_fraction,
    )


def _has(rows: Array, name: str) -> bool:
    return name in (rows.dtype.names or ())


class _Table:
    """Each event's particles as rows of named columns. Events from different formats have different layouts."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the store)
        self.layouts: list[np.dtype[np.void]] = []
        self.index = np.empty((0, 3), np.int64)
        """Per event: its first byte, its number of particles, and its layout."""

    def add(self, columns: Mapping[str, Array], offsets: Array) -> None:
        rows = np.empty(offsets[-1], [(name, values.dtype) for name, values in columns.items()])
        for name, values in columns.items():
            rows[name] = values
        if rows.dtype not in self.layouts:
            self.layouts.append(rows.dtype)
        try:
            first = self.file.seek(0, 2)
            self.file.write(rows.data)
            self.file.flush()
        except OSError as error:
            raise UserError(
                f"Cannot keep the events in {tempfile.gettempdir()} ({error.strerror}). "
                f"Set TMPDIR to a folder with {rows.itemsize} bytes of room for each particle."
            ) from error
        index = np.broadcast_arrays(
            first + offsets[:-1] * rows.itemsize, np.diff(offsets), self.layouts.index(rows.dtype)
        )
        self.index = np.concatenate([self.index, np.stack(index, 1)])

    def get(self, events: Array, names: Collection[str] | None = None) -> tuple[dict[str, Array], Array]:
        """The columns that all these events have, or else `names` with NaN where one lacks them; and the offsets."""
        parts = []
        for start, count, layout in self.index[events]:
            parts.append(np.empty(count, self.layouts[layout]))
            self.file.seek(start)
            self.file.readinto(parts[-1].view(np.uint8).data)
        if names is None:
            names = [name for name in parts[0].dtype.names or () if all(_has(part, name) for part in parts)]
        columns = {
            name: np.concatenate([p[name] if _has(p, name) else np.full(len(p), np.nan, np.float32) for p in parts])
            for name in names
        }
        return columns, np.concatenate([[0], np.cumsum(self.index[events, 1])])


class Store:
    """Only about 60 bytes an event are in memory. The files go with the object."""

    def __init__(self) -> None:
        self._particles, self._truth = _Table(), _Table()
        self._origin: list[str] = []
        self._per_event: Array = np.empty((0, len(_PER_EVENT)))

    def __len__(self) -> int:
        return len(self._per_event)

    @property
    def vertices(self) -> Array:
        return self._per_event[:, _PER_EVENT.index("n_vertices")]

    def close(self) -> None:
        self._particles.file.close()
        self._truth.file.close()

    def add(self, events: Events) -> Array:
        """Append `detached` events, and return their rows. Either all or none of a store's events have truth."""
        if len(events):
            known = {} if events.hard_fraction is None else {_HARD_FRACTION: events.hard_fraction}
            self._origin = list(known)
            self._particles.add(events.flat.columns | known | {_LABEL: events.label}, events.flat.offsets)
            if events.flat_truth is not None:
                self._truth.add(events.flat_truth.columns, events.flat_truth.offsets)
            rows = np.stack([getattr(events, name) for name in _PER_EVENT], 1)
            self._per_event = np.concatenate([self._per_event, rows])
        return np.arange(len(self) - len(events), len(self))

    def get(self, rows: Sequence[int] | Array, further: Collection[str] | None = None) -> Events:
        """At least one event, with the further columns that all of them have, or with those named, or NaN."""
        rows = np.asarray(rows)
        names = None if further is None else dict.fromkeys([*FIELDS, _LABEL, *further, *self._origin])
        columns, offsets = self._particles.get(rows, names)
        label, hard_fraction = columns.pop(_LABEL), columns.pop(_HARD_FRACTION, None)
        return Events.assemble(
            Particles.of(columns, offsets),
            label,
            "the stored events",
            load_truth=lambda: Particles.of(*self._truth.get(rows)) if self._truth.layouts else None,
            load_hard_fraction=lambda: hard_fraction,
            **dict(zip(_PER_EVENT, self._per_event[rows].T, strict=True)),
        )

    def whole(self, rows: Array, size: int) -> Iterator[Events]:
        """These events in batches of one format each, so that none loses a column."""
        layouts = self._particles.index[rows, 2]
        for layout in np.unique(layouts):
            alike = rows[layouts == layout]
            yield from map(self.get, np.array_split(alike, math.ceil(len(alike) / size)))

    def fields(self, rows: Array) -> list[set[str]]:
        """The columns of each format among these events."""
        table = self._particles
        return [set(table.layouts[layout].names or ()) for layout in np.unique(table.index[rows, 2])]
