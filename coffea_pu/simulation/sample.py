"""A simulated sample, from Pythia to a file."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.formats.sample import BASKET_EVENTS, write_sample
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.simulation import pretraining, random_detectors
from coffea_pu.simulation.detector_level import detect_chunk
from coffea_pu.simulation.overlay import flattened, overlay_chunk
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
    detector: str | None = None,
    seed: int = 1,
    tune: str = "4c",
    pool_size: int | None = None,
    overwrite: bool = False,
    progress: bool = True,
) -> Path:
    """Simulate `events` collisions of `process`, under a mean of `pileup` others.

    Samples that differ in seed, process, pileup, detector or tune share no collision, hard or pileup.

    Args:
        output: The ROOT file.
        process: A name from the manual's table, such as `"znunu"` or `"hbb"`.
        events: How many.
        pileup: The mean number of pileup collisions.
        detector: A fast detector: `"cms"`, `"delphes-cms"`, `"delphes-atlas"` or `"phase2"`. Without one, the events
            are at particle level.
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
    if detector is not None and detector not in random_detectors.BY_NAME:
        raise UserError(f"Unknown detector {detector!r}. Choose from: {', '.join(random_detectors.BY_NAME)}.")
    require_new(output, overwrite)
    stream: tuple[object, ...] = (seed, process, float(pileup), tune)
    generator, combine = partial(Generator, tune=tune), overlay_chunk
    if detector is not None:
        stream = (*stream, detector)
        generator = partial(generator, min_pt=0.0, max_eta=pretraining.MAX_ETA)
        combine = partial(detect_chunk, random_detectors.BY_NAME[detector])
    hard = generator(process, stream_seed("hard", *stream))
    if pool_size is None:
        pool_size = min(DEFAULT_POOL, math.ceil((events + 1) * pileup) + 50)
    pool = flattened(generator("pileup", stream_seed("pool", *stream)).take(pool_size, progress))
    rng = np.random.default_rng(stream_seed("overlay", *stream))

    def chunk(count: int) -> tuple[Events, Array]:
        collisions, partons = map(flattened, hard.take_with_partons(count))
        made, n_pileup = combine(collisions, pool, pileup, rng)
        return replace(made, load_partons=lambda: partons), n_pileup

    def chunks() -> Iterator[tuple[Events, Array]]:
        with tqdm(total=events, desc=process, unit="event", disable=not progress) as bar:
            for start in range(0, events, BASKET_EVENTS):
                yield chunk(count := min(BASKET_EVENTS, events - start))
                bar.update(count)

    write_sample(output, chunks())
    return Path(output)
