"""The simulated samples that the default model is tuned and tested on. They share no collision with its training."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import coffea_pu as pu
from coffea_pu.record.particles import NEUTRAL_HADRON
from workflows.collisions import Cache
from workflows.delphes.simulate import FILE_EVENTS, Delphes

_POOLS = {"validation": 10_000, "test": 30_000}


@dataclass(frozen=True)
class Condition:
    """Where a model is compared with PUPPI. The sizes are (Z(νν) events for MET, H(bb) events for jets)."""

    detector: str | None
    pileup: int
    validation: tuple[int, int]
    test: tuple[int, int]
    min_pt: float = 0.0
    pdg_id: bool = True

    def altered(self, events: pu.Events) -> pu.Events:
        events = events.without(events.flat.pt <= self.min_pt)
        if self.pdg_id:
            return events
        return replace(events, flat=events.flat.with_columns(pdgId=np.full_like(events.flat.pdg_id, NEUTRAL_HADRON)))


CMS = "Delphes CMS, pileup 60"
CONDITIONS = {
    CMS: Condition("cms", 60, (2000, 2000), (4000, 4000)),
    "Delphes ATLAS, pileup 50": Condition("atlas", 50, (1000, 1000), (1500, 2000)),
    "Delphes Phase II, pileup 200": Condition("phase2", 200, (500, 500), (1000, 1000)),
    **{f"Particle level, pileup {n}": Condition(None, n, (2000, 2000), (4000, 4000)) for n in (20, 80, 140, 200)},
}
ALTERED = {
    "pT > 0.6 GeV": replace(CONDITIONS[CMS], min_pt=0.6),
    "pT > 1 GeV": replace(CONDITIONS[CMS], min_pt=1.0),
    "No pdgId": replace(CONDITIONS[CMS], pdg_id=False),
}
INCLUSIVE_Z = 3000
"""Test events, on Delphes' CMS card."""
BOOSTED_W = {"validation": 1000, "test": 2000}


@dataclass(frozen=True)
class Samples:
    folder: Path
    delphes: Delphes

    def files(self, split: str, process: str, detector: str | None, pileup: int, count: int) -> list[Path]:
        if detector is None:
            cache = Cache(self.folder / "particle", "workflow", _POOLS[split])
            return [cache.sample(split, process, pileup, range(count), count)]
        folder = self.folder / "delphes"
        pool = self.delphes.pool(folder / f"pool_{split}.pileup", 20_000, split)
        return self.delphes.sample(folder, process, count, pileup, pool, split, detector)

    def events(self, split: str, process: str, condition: Condition, count: int) -> Iterator[pu.Events]:
        for path in self.files(split, process, condition.detector, condition.pileup, count):
            for start in range(0, FILE_EVENTS if condition.detector else count, FILE_EVENTS):
                yield condition.altered(pu.read(path, start, start + FILE_EVENTS))
