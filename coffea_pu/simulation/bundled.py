"""Events overlaid from a bundled pool of Pythia collisions, without and with a detector."""

from collections.abc import Iterator
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pu.record.events import Events
from coffea_pu.record.particles import FIELDS
from coffea_pu.simulation import random_detectors
from coffea_pu.simulation.detector_level import detect_chunk
from coffea_pu.simulation.overlay import baskets, flattened, overlay

POOL = Path(__file__).with_name("demo_pool.npz")
PILEUP = 80


def bundled(process: str) -> ak.Array:
    """The bundled collisions of `"znunu"`, `"hbb"` or `"pileup"`. No bundled model was trained on them."""
    with np.load(POOL) as pool:
        columns = {field: pool[f"{process}_{field}"] for field in FIELDS}
        wide = {name: v.astype(np.float32) if v.dtype.kind == "f" else v for name, v in columns.items()}
        return ak.unflatten(ak.zip(wide), pool[f"{process}_counts"])


def simulated(hard: ak.Array, pool: ak.Array, detector: bool, seed: int) -> Iterator[Events]:
    """Chunks of the `hard` collisions with pileup, as they are or as a parametrised CMS sees them."""
    if not detector:
        yield from (events for events, _ in overlay(baskets(hard), pool, PILEUP, seed))
        return
    rng, soft = np.random.default_rng(seed), flattened(ak.with_field(pool, 0.0, "rho"))
    for chunk in baskets(hard):
        yield detect_chunk(random_detectors.CMS, flattened(ak.with_field(chunk, 0.0, "rho")), soft, PILEUP, rng)[0]
