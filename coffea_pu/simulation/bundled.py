"""Events overlaid from a bundled pool of Pythia collisions, without and with a detector."""

from collections.abc import Iterator
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pu.record.events import Events
from coffea_pu.record.particles import FIELDS
from coffea_pu.simulation import random_detectors
from coffea_pu.simulation.detector import COLUMNS, reconstruct
from coffea_pu.simulation.overlay import baskets, overlay
from coffea_pu.simulation.pretraining import collisions, joined

POOL = Path(__file__).with_name("demo_pool.npz")
PILEUP = 80
_BEAM_LENGTH = 4.5  # cm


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
    rng, soft = np.random.default_rng(seed), collisions(ak.with_field(pool, 0.0, "rho"))
    for chunk in baskets(hard):
        signal, events = collisions(ak.with_field(chunk, 0.0, "rho")), []
        for start, stop in zip(signal.offsets[:-1], signal.offsets[1:], strict=True):
            truth = {name: values[start:stop] for name, values in signal.columns.items()}
            index, offsets = soft.locate(rng.choice(len(soft), rng.poisson(PILEUP), replace=False))
            collision = np.repeat(np.arange(len(offsets)), [stop - start, *np.diff(offsets)])
            both = {name: np.concatenate([truth[name], soft.columns[name][index]]) for name in truth}
            both["phi"] += np.append(0, rng.uniform(0, 2 * np.pi, len(offsets) - 1))[collision]
            inputs = (both[name] for name in ("pt", "eta", "phi", "charge", "pdgId", "rho"))
            z = rng.normal(0, _BEAM_LENGTH, len(offsets))
            rows = reconstruct(*inputs, collision, z, random_detectors.CMS, rng.integers(2**31))
            events.append((dict(zip(COLUMNS, rows.T, strict=True)), truth))
        yield joined(events)
