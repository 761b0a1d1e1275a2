"""What the workflows share: Pythia collisions that are generated once, and steps that are skipped when done."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import awkward as ak

from coffea_pu import executors
from coffea_pu.formats.sample import write_sample
from coffea_pu.simulation.overlay import baskets, overlay
from coffea_pu.simulation.pythia import MAX_ETA, MIN_PT, Generator, stream_seed
from coffea_pu.storage import atomic


@dataclass(frozen=True)
class Cache:
    """Particle-level samples in `folder`. Each split of each `study` has its own hard events and pileup pool."""

    folder: Path
    study: str
    pool_size: int
    min_pt: float = MIN_PT
    max_eta: float = MAX_ETA

    def collisions(self, split: str, process: str, count: int, tune: str = "4c") -> ak.Array:
        """The first `count` collisions of a split's stream."""
        path = self.folder / f"{split}_{process}_{tune}_{count}.parquet"
        if not path.exists():
            made = Generator(
                process, stream_seed(self.study, split, process, tune), tune, self.min_pt, self.max_eta
            ).take(count)
            with atomic(path) as scratch:
                ak.to_parquet(made, scratch)
        return ak.from_parquet(path)

    def sample(self, split: str, process: str, pileup: float, events: range, total: int, tune: str = "4c") -> Path:
        """A sample of these `events`, out of the `total` that are generated of this process."""
        path = self.folder / f"{split}_{process}_{tune}_pu{pileup:g}_{len(events)}.root"
        if not path.exists():
            hard = self.collisions(split, process, total, tune)[events.start : events.stop]
            pool = self.collisions(split, "pileup", self.pool_size, tune)
            write_sample(path, overlay(baskets(hard), pool, pileup, stream_seed(path.name)))
        return path


def in_parallel(function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]], workers: int) -> None:
    with executors.start(None, workers) as pool:
        for _, result in pool.map(function, tasks):
            if isinstance(result, Exception):
                raise result


def remembered(path: Path, compute: Callable[[], Any]) -> Any:
    """What `compute` returns, kept as JSON."""
    if not path.exists():
        text = json.dumps(compute(), indent=1)
        with atomic(path) as scratch:
            scratch.write_text(text)
    return json.loads(path.read_text())
