"""The methods compared on events overlaid from a bundled pool of Pythia collisions, without and with a detector."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import awkward as ak
import numpy as np
from coffea.processor import accumulate
from tqdm.auto import tqdm

from coffea_pu.events import Events
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import named_methods
from coffea_pu.methods.puppi import Puppi
from coffea_pu.particles import FIELDS
from coffea_pu.processor import PileupProcessor
from coffea_pu.results import Results
from coffea_pu.running.folder import Folder, alone_in, versions
from coffea_pu.running.job import describe, store
from coffea_pu.simulation import random_detectors
from coffea_pu.simulation.detector import reconstruct
from coffea_pu.simulation.overlay import baskets, overlay
from coffea_pu.simulation.pretraining import collisions, joined

POOL = Path(__file__).with_name("demo_pool.npz")
PILEUP = 80
DATASETS = {"Z(νν)+jets": ("znunu", False), "H(bb)": ("hbb", False), "Z(νν)+jets, detector": ("znunu", True)}
"""The process, and whether it passes through the detector."""

_DRAWN = ("Z(νν)+jets, detector", "H(bb)")
_BEAM_LENGTH = 4.5  # cm


@dataclass(frozen=True)
class TunedPuppi:
    """One tune for jets, and another for MET."""

    jets: Puppi
    met: Puppi

    def met_tune(self, events: Events) -> Method:
        return self.met.met_tune(events)

    def __call__(self, events: Events) -> ak.Array:
        return self.jets(events)


TUNES = {
    "Z(νν)+jets": TunedPuppi(Puppi(0.2), Puppi(0.2)),
    "H(bb)": TunedPuppi(Puppi(0.2), Puppi(0.2)),
    "Z(νν)+jets, detector": TunedPuppi(Puppi(0.3, 1.4), Puppi(0.2, 0.5, 2.0)),
}
"""The best of `tune_puppi`'s scan in jet pT and in MET, on other collisions: python -m workflows.demo_tunes."""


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
            events.append(
                (dict(zip(("pt", "eta", "phi", "charge", "pdgId", "label", "dz"), rows.T, strict=True)), truth)
            )
        yield joined(events)


def demo(output: str | Path = "demo", *, report: bool = True, progress: bool = True) -> Results:
    """Compare the network with CMS's PUPPI, a tuned PUPPI and CHS at pileup 80. Needs neither Pythia nor a connection.

    Args:
        output: The folder for the results.
        report: Draw the figures and the report.
        progress: Show a progress bar.

    Example:
        >>> pu.demo("demo", report=False, progress=False).datasets
        ['Z(νν)+jets', 'H(bb)', 'Z(νν)+jets, detector']
    """
    with alone_in(output, "results"):
        methods, pool, outputs = named_methods(["gnn", "puppi", "chs"]), bundled("pileup"), []
        for seed, (name, (process, detector)) in enumerate(tqdm(DATASETS.items(), unit="sample", disable=not progress)):
            processor = PileupProcessor(
                methods | {"tuned puppi": TUNES[name]}, per_particle=not detector, substructure=True
            )
            outputs += [processor.fill(events, name) for events in simulated(bundled(process), pool, detector, seed)]
        settings = describe(replace(processor, per_particle=True))
        settings["methods"]["tuned puppi"] = "; ".join(f"{name}: {tune}" for name, tune in TUNES.items())
        results = Results(accumulate(outputs), {"settings": settings, "versions": versions(), "files": []})
        store(results, folder := Folder.of(output, "results", settings, False), report, _DRAWN)
        folder.tidy()
    return results
