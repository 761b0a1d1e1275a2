"""Pythia collisions that the workflows generate once and overlay many times.

Each split (train, validation, test) has its own hard events and its own pileup pool.
"""

from pathlib import Path

import awkward as ak

from coffea_pu.formats.sample import write_sample
from coffea_pu.simulation.overlay import baskets, overlay
from coffea_pu.simulation.pythia import Generator, stream_seed
from coffea_pu.storage import atomic


def collisions(folder: Path, split: str, process: str, count: int, tune: str = "4c") -> ak.Array:
    """The first `count` collisions of a split's stream, kept in `folder`."""
    path = folder / f"{split}_{process}_{tune}_{count}.parquet"
    if not path.exists():
        made = Generator(process, stream_seed("workflow", split, process, tune), tune).take(count)
        with atomic(path) as scratch:
            ak.to_parquet(made, scratch)
    return ak.from_parquet(path)


def sample(
    folder: Path, split: str, process: str, pileup: float, hard: ak.Array, pool: ak.Array, tune: str = "4c"
) -> Path:
    """Overlay `pool` on `hard` and write the sample into `folder`, unless it is there."""
    path = folder / f"{split}_{process}_{tune}_pu{pileup:g}_{len(hard)}.root"
    if not path.exists():
        write_sample(path, overlay(baskets(hard), pool, pileup, stream_seed(path.name)))
    return path
