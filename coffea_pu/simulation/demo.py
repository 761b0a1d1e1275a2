"""The whole job on events overlaid from a bundled pool of Pythia collisions."""

import tempfile
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pu.formats.sample import write_sample
from coffea_pu.particles import FIELDS
from coffea_pu.results import Results
from coffea_pu.running import folder
from coffea_pu.running.job import run
from coffea_pu.simulation.overlay import baskets, overlay

POOL = Path(__file__).with_name("demo_pool.npz")
PILEUP = 80
DATASETS = {"Z(νν)+jets": "znunu", "H(bb)": "hbb"}


def bundled(process: str) -> ak.Array:
    """The bundled collisions of `"znunu"`, `"hbb"` or `"pileup"`. No bundled model was trained on them."""
    with np.load(POOL) as pool:
        columns = {field: pool[f"{process}_{field}"] for field in FIELDS}
        wide = {name: v.astype(np.float32) if v.dtype.kind == "f" else v for name, v in columns.items()}
        return ak.unflatten(ak.zip(wide), pool[f"{process}_counts"])


def demo(output: str | Path = "demo", *, progress: bool = True) -> Results:
    """Compare the network with PUPPI and CHS at pileup 80. Needs neither Pythia nor a network connection.

    Args:
        output: The folder for the results.
        progress: Show a progress bar.

    Example:
        >>> pu.demo("demo", progress=False).datasets
        ['Z(νν)+jets', 'H(bb)']
    """
    folder.check(output, "results")
    with tempfile.TemporaryDirectory() as scratch:
        fileset = {}
        for seed, (name, process) in enumerate(DATASETS.items()):
            fileset[name] = [Path(scratch) / f"{process}.root"]
            write_sample(fileset[name][0], overlay(baskets(bundled(process)), bundled("pileup"), PILEUP, seed))
        return run(fileset, output, per_particle=True, progress=progress)
