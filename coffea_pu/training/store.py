"""Training events on a scratch disk: read from their files once, then drawn in any order with flat memory."""

import tempfile
from collections.abc import Sequence

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.events import Array, Events, Particles

_PARTICLE = np.dtype(
    [(name, "f4") for name in ("pt", "eta", "phi", "mass", "hard_fraction")]
    + [("pdg_id", "i4"), ("charge", "i1"), ("label", "i1")]
)
_EVENT = np.dtype(
    [("start", "i8"), ("count", "i4"), ("balanced", "?"), ("hidden", "f4", 2)]
    + [(name, "f4") for name in ("n_vertices", "tracker_eta", "max_eta")]
)


class Store:
    """Only the index, about 30 bytes an event, is in memory. The file goes with the object."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._size = 0
        self.index: Array = np.empty(0, _EVENT)

    def __len__(self) -> int:
        return len(self.index)

    def close(self) -> None:
        self._file.close()

    def add(self, events: Events, balanced: Array, hidden: Array) -> None:
        """Append events, with whether each must balance, and the (px, py) that was hidden from the network."""
        particles = np.zeros(len(events.label), _PARTICLE)
        for name in ("pt", "eta", "phi", "mass", "pdg_id", "charge"):
            particles[name] = getattr(events.flat, name)
        particles["label"] = events.label
        if events.hard_fraction is not None:
            particles["hard_fraction"] = events.hard_fraction
        rows = np.empty(len(events), _EVENT)
        rows["start"], rows["count"] = self._size + events.flat.offsets[:-1], events.flat.counts
        rows["balanced"], rows["hidden"] = balanced, hidden
        for name in ("n_vertices", "tracker_eta", "max_eta"):
            rows[name] = getattr(events, name)
        try:
            self._file.seek(self._size * _PARTICLE.itemsize)
            self._file.write(particles.data)
        except OSError as error:
            raise UserError(
                f"Cannot keep the training events in {tempfile.gettempdir()} ({error.strerror}). "
                "Set TMPDIR to a folder with 26 bytes of room for each particle."
            ) from error
        self._size += len(particles)
        self.index = np.concatenate([self.index, rows])

    def get(self, which: Sequence[int] | Array) -> Events:
        rows = self.index[which]
        offsets = np.concatenate([[0], np.cumsum(rows["count"])])
        particles = np.empty(offsets[-1], _PARTICLE)
        for start, low, high in zip(rows["start"], offsets[:-1], offsets[1:], strict=True):
            self._file.seek(start * _PARTICLE.itemsize)
            self._file.readinto(particles[low:high].view(np.uint8).data)
        column = {name: particles[name].copy() for name in _PARTICLE.names or ()}
        return Events(
            Particles(offsets, *(column[name] for name in ("pt", "eta", "phi", "mass", "charge", "pdg_id"))),
            column["label"],
            n_vertices=rows["n_vertices"].astype(np.float64),
            tracker_eta=rows["tracker_eta"].astype(np.float64),
            max_eta=rows["max_eta"].astype(np.float64),
            weight=np.ones(len(rows)),
            label_source="the training files",
            load_hard_fraction=lambda: column["hard_fraction"],
        )
