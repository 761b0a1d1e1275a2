"""From the user's files to the store of training events."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import awkward as ak
import numpy as np
from coffea.lumi_tools import LumiMask
from tqdm.auto import tqdm

from coffea_pu import formats
from coffea_pu.errors import UserError
from coffea_pu.formats.columns import NanoColumns
from coffea_pu.processor import PerEvent, select
from coffea_pu.running import chunks
from coffea_pu.running.fileset import Input
from coffea_pu.training import balanced
from coffea_pu.training.store import Store


@dataclass
class Intake:
    """Reads, selects and stores events. Unless `supervised`, no truth branch is opened."""

    store: Store
    supervised: bool
    selection: PerEvent | Mapping[str, PerEvent] | None
    golden_json: str | Path | None
    progress: bool
    cutflow: Counter[str] = field(default_factory=Counter)

    def read(self, inputs: list[Input]) -> range:
        """Add these files' events, and return their places in the store."""
        first, cuts = len(self.store), self._cuts()
        files = [chunks.inspect(item, None, chunks.CHUNK_PARTICLES // 2) for item in inputs]
        with tqdm(
            total=sum(file.entries for file in files), desc="reading", unit="event", disable=not self.progress
        ) as bar:
            for file in files:
                for start, stop in file.spans():
                    chunks.process(file, (start, stop), lambda nano: self._add(nano, cuts), self.selection is not None)
                    bar.update(stop - start)
        return range(first, len(self.store))

    def _cuts(self) -> dict[str, PerEvent]:
        cuts: dict[str, PerEvent] = {}
        if self.golden_json is not None:
            try:
                mask = LumiMask(str(self.golden_json))
            except Exception as error:
                raise UserError(
                    f"{self.golden_json}: not a golden JSON of runs and luminosity blocks ({error})"
                ) from error
            cuts["golden JSON"] = lambda nano: mask(*formats.luminosity_sections(NanoColumns(nano)))
        if self.selection is not None:
            cuts |= self.selection if isinstance(self.selection, Mapping) else {"selection": self.selection}
        return cuts

    def _add(self, nano: ak.Array, cuts: Mapping[str, PerEvent]) -> None:
        keep, cutflow = select(nano, cuts)
        columns = NanoColumns(nano).masked(keep)
        events = formats.from_columns(columns, truth=self.supervised)
        if self.supervised and events.hard_fraction is None:
            raise UserError(f"{columns.source}: no per-particle truth, which supervised training needs")
        found = balanced.find(events)
        events, hidden = balanced.without(events, found.muons)
        self.store.add(events, np.logical_or(found.z, found.dijet), hidden)
        self.cutflow.update(cutflow | found.cutflow)
