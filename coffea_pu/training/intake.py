"""From the user's files to the store of training events."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import awkward as ak
from tqdm.auto import tqdm

from coffea_pu import formats
from coffea_pu.chunk_processor import PerEvent, select
from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.formats.branches import NanoColumns
from coffea_pu.methods.gnn import DERIVED, column
from coffea_pu.methods.puppi import Puppi
from coffea_pu.particles import FIELDS
from coffea_pu.physics import balanced
from coffea_pu.running import chunks
from coffea_pu.running.fileset import Input
from coffea_pu.training.store import Store

PUPPI_LABEL = "_puppi_label"
"""A column of the stored events: the labels once PUPPI's rules have sorted the loose tracks. No network reads it."""


@dataclass
class Intake:
    """Reads, selects and stores events, with only the columns and the truth that the training needs."""

    store: Store
    columns: Sequence[str]
    objectives: Sequence[str]
    cuts: Mapping[str, PerEvent]
    all_branches: bool
    progress: bool
    cutflow: Counter[str] = field(default_factory=Counter)
    n_balanced: int = 0

    def read(self, inputs: list[Input] | Events) -> range:
        """Add these events, and return their places in the store."""
        first = len(self.store)
        if isinstance(inputs, Events):
            if self.cuts:
                raise UserError("A selection or a golden JSON needs files. Index the events before you pass them.")
            self.cutflow["all"] += len(inputs)
            self._add(inputs, "the events")
            return range(first, len(self.store))
        files = [chunks.inspect(item, None, chunks.CHUNK_PARTICLES // 2) for item in inputs]
        total = sum(file.entries for file in files)
        with tqdm(total=total, desc="reading", unit="event", disable=not self.progress) as bar:
            for file in files:
                for start, stop in file.spans():
                    chunks.process(file, (start, stop), self._select, self.all_branches)
                    bar.update(stop - start)
        return range(first, len(self.store))

    def _select(self, nano: ak.Array) -> None:
        keep, cutflow = select(nano, self.cuts)
        self.cutflow.update(cutflow)
        columns = NanoColumns(nano).masked(keep)
        truth = "flow" in self.objectives or "origin" in self.objectives
        self._add(formats.from_columns(columns, truth=truth), columns.source)

    def _add(self, events: Events, source: str) -> None:
        truth = events.flat_truth if "flow" in self.objectives else None
        hard_fraction = events.hard_fraction if "origin" in self.objectives else None
        if "flow" in self.objectives and truth is None:
            raise UserError(f"{source}: {events.why_no_truth or 'no truth, which supervised training needs'}")
        if "origin" in self.objectives and hard_fraction is None:
            raise UserError(f"{source}: no per-particle truth, which supervised training of this architecture needs")
        found = balanced.find(events)
        self.cutflow.update(found.cutflow)
        self.n_balanced += int((found.z | found.dijet).sum())
        further = {name: column(events, name) for name in self.columns if name not in (*FIELDS, *DERIVED)}
        further |= {balanced.ROLE: found.roles(events.flat), PUPPI_LABEL: Puppi().tracks.labels(events)}
        flat = replace(events.flat, further=further)
        self.store.add(replace(events, flat=flat, load_truth=lambda: truth, load_hard_fraction=lambda: hard_fraction))
