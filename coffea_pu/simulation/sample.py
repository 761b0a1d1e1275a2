"""A simulated sample, from Pythia to a file."""

import math
from collections.abc import Iterator
from pathlib import Path

import awkward as ak
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.formats.sample import BASKET_EVENTS, write_sample
from coffea_pu.simulation.overlay import overlay
from coffea_pu.simulation.pythia import Generator, stream_seed
from coffea_pu.storage import require_new

MAX_PILEUP = 2000
DEFAULT_POOL = 20_000


def simulate(
    output: str | Path,
    process: str = "znunu",
    events: int = 1000,
    pileup: float = 80.0,
    *,
    seed: int = 1,
    tune: str = "4c",
    pool_size: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate `events` collisions of `process` at particle level, under a mean of `pileup` others.

    Samples that differ in seed, process, pileup or tune share no collision, hard or pileup.

    Args:
        output: The ROOT file.
        process: A name from the manual's table, such as `"znunu"` or `"hbb"`.
        events: How many.
        pileup: The mean number of pileup collisions.
        seed: Of the random numbers.
        tune: Pythia's: `"4c"` or `"monash"`.
        pool_size: The pileup collisions to draw from: by default as many as are needed, up to 20,000.
        overwrite: Replace the file if it exists.
        progress: Show a progress bar.

    Example:
        >>> len(pu.read(pu.simulate("hbb.root", "hbb", events=2, pileup=5, progress=False)))
        2
    """
    if events < 1 or not 0 <= pileup <= MAX_PILEUP:
        raise UserError(f"Expected at least one event and a pileup from 0 to {MAX_PILEUP}, got {events} and {pileup}")
    require_new(output, overwrite)
    stream = (seed, process, float(pileup), tune)
    hard = Generator(process, stream_seed("hard", *stream), tune)
    if pool_size is None:
        pool_size = min(DEFAULT_POOL, math.ceil((events + 1) * pileup) + 50)
    pool = Generator("pileup", stream_seed("pool", *stream), tune).take(pool_size, progress)

    def hard_chunks() -> Iterator[ak.Array]:
        with tqdm(total=events, desc=process, unit="event", disable=not progress) as bar:
            for start in range(0, events, BASKET_EVENTS):
                chunk = hard.take(min(BASKET_EVENTS, events - start))
                bar.update(len(chunk))
                yield chunk

    write_sample(output, overlay(hard_chunks(), pool, pileup, stream_seed("overlay", *stream)))
    return Path(output)
