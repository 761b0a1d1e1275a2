"""From the user's files to the store of training events."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.jobs.sinks.stream import Source, Stream
from coffea_pu.methods.calling import flat_weights
from coffea_pu.methods.gnn import DERIVED, GNN, column
from coffea_pu.physics import balanced
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store, detached
from coffea_pu.training.inputs import START_WEIGHT

FORWARD = "with particles beyond the tracker"
_STRAY = 3


@dataclass(frozen=True)
class Intake:
    """Prepares a chunk for training: it finds the balanced events, and keeps only the truth that is needed."""

    columns: Sequence[str]
    objective: str
    start: GNN | None
    """The model whose weights are stored too."""

    def __call__(self, events: Events, source: str) -> tuple[Events, dict[str, int]]:
        truth = events.flat_truth if self.objective == "flow" else None
        hard_fraction = events.hard_fraction if self.objective == "origin" else None
        if self.objective == "flow" and truth is None:
            raise UserError(f"{source}: {events.why_no_truth or 'no truth, which supervised training needs'}")
        if self.objective == "origin" and hard_fraction is None:
            raise UserError(f"{source}: no per-particle truth, which supervised training of this architecture needs")
        found = balanced.find(events)
        for name in set(self.columns) - set(DERIVED):
            column(events, name)  # which refuses events without it
        further = {balanced.ROLE: found.roles(events.flat)}
        if self.start is not None:
            further[START_WEIGHT] = flat_weights("start", self.start, events, source)
        flat = events.flat.with_columns(**further)
        beyond = events.unlabelled & (np.abs(flat.eta) > flat.spread(events.tracker_eta))
        cutflow = found.cutflow | {FORWARD: int((flat.total(beyond) > _STRAY).sum())}
        return detached(replace(events, flat=flat, weight=np.ones(len(events))), truth, hard_fraction), cutflow

    def read(
        self, stream: Stream, source: Source, store: Store, max_events: int | None
    ) -> tuple[Array, dict[str, int], dict[str, Any]]:
        """Add these events to the store. Return their rows, the cutflow and the job's account."""
        first = len(store)
        candidates: Counter[str] = Counter()

        def take(part: tuple[Events, dict[str, int]]) -> None:
            store.add(part[0])
            candidates.update(part[1])

        cutflow, account = stream.read(source, self, take, max_events)
        return np.arange(first, len(store)), cutflow | dict(candidates), account


def listed(cutflow: Mapping[str, int]) -> str:
    """For the end of an error."""
    return "".join(f"\n  {cut}: {count}" for cut, count in cutflow.items())
