"""The pileup-only events that are laid over others, and whether they are fit for it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.physics import leptons, mixing
from coffea_pu.physics.jets import Clustering
from coffea_pu.record.events import Events
from coffea_pu.record.labels import PU, UNLABELLED
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store, detached

MIN_EVENTS, MAX_EVENTS = 200, 20_000
ADDED_VERTICES, MOST_ADDED = 40, 30
_LEVELS, _MARGIN = np.array([0.5, 0.9, 1.0]), 1.25
_SAMPLED, _RADIUS, _SOFT = 1000, 0.4, 2.0


def hardest_track_jet(events: Events, tracks: Array) -> Array:
    """Each event's, of the tracks in this mask; at least 2 GeV."""
    jets, hardest = Clustering(events.flat, tracks.astype(np.float32)).jets(_RADIUS, _SOFT), np.full(len(events), _SOFT)
    np.maximum.at(hardest, jets.event, jets.pt)
    return hardest


def soft_enough(pool: Array, pileup: Array) -> Array:
    """The places of the most `pool` values that are not harder than those of true `pileup`, in median, tail and end."""
    order = np.argsort(pool, kind="stable")
    limits = _MARGIN * np.quantile(pileup, np.minimum(_LEVELS, 0.995))
    below = np.searchsorted(pool[order], limits, side="right")
    return np.sort(order[: int((below / _LEVELS).min())])


def prepared(events: Events, source: str) -> tuple[Events, Array]:
    """The events less any lepton that triggered them, and each one's hardness."""
    events = leptons.without_isolated(detached(events))
    return events, hardest_track_jet(events, events.label != UNLABELLED)


@dataclass(frozen=True)
class PileupPool:
    store: Store
    rows: Array
    """Those that are used."""
    hardness: Array
    """Of every event in the store: the pT of its hardest jet of tracks."""
    vertices: float
    """In one of its events, on average."""

    @classmethod
    def of(cls, store: Store, hardness: Iterable[Array]) -> Self:
        """Of a store that holds what `prepared` made of each chunk."""
        vertices = float(store.vertices.sum()) / max(len(store), 1)
        return cls(store, np.arange(len(store)), np.concatenate([np.empty(0), *hardness]), vertices)

    def suited_to(self, signal: Store, rows: Array) -> Self:
        """Without the events whose jets are harder than those of these signal events' own pileup tracks.

        A network would learn from them that jets are pileup.
        """
        for ours in self.store.fields(self.rows):
            for theirs in signal.fields(rows):
                if differing := (ours ^ theirs) & mixing.OF_TRACKING:
                    raise UserError(
                        f"The pileup events and the others must have one format, but only one of them has the fields "
                        f"{', '.join(sorted(differing))}"
                    )
        own = [hardest_track_jet(events, events.label == PU) for events in signal.whole(rows[:_SAMPLED], 100)]
        return replace(self, rows=self.rows[soft_enough(self.hardness[self.rows], np.concatenate(own))])

    @property
    def fit(self) -> bool:
        return len(self.rows) >= MIN_EVENTS

    def note(self, use: str) -> str:
        found = f"{len(self.rows)} of the pool's {len(self.hardness)} events are as soft as pileup"
        if self.fit:
            return f"{found}, and are used for {use}."
        return f"The pool is too small or too hard, so {use} is left out: {found}, and {MIN_EVENTS} must be."

    @property
    def added(self) -> int:
        """How many of its events make about 40 vertices."""
        return int(np.clip(round(ADDED_VERTICES / max(self.vertices, 1)), 1, MOST_ADDED))

    def split(self, share: float, rng: np.random.Generator) -> tuple[Self, Self]:
        """A random share of it, and the rest."""
        part, rest = np.split(rng.permutation(self.rows), [round(share * len(self.rows))])
        return replace(self, rows=part), replace(self, rows=rest)

    def draw(self, counts: Array, rng: np.random.Generator, further: Sequence[str] | None = None) -> Events:
        """Events for each signal event in turn, none twice for one."""
        return self.store.get(np.concatenate([rng.choice(self.rows, n, replace=False) for n in counts]), further)
