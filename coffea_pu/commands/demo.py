"""The methods compared on the bundled collisions: `demo`."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import awkward as ak
from coffea.processor import accumulate
from tqdm.auto import tqdm

from coffea_pu.commands.run import describe, store
from coffea_pu.jobs.folder import Folder, alone_in, versions
from coffea_pu.jobs.sinks.sums import counted
from coffea_pu.methods.calling import Method
from coffea_pu.methods.names import named_methods
from coffea_pu.methods.puppi import Puppi
from coffea_pu.processor import PileupProcessor
from coffea_pu.record.events import Events
from coffea_pu.scoring.results import Results
from coffea_pu.simulation.bundled import bundled, simulated

DATASETS = {"Z(νν)+jets": ("znunu", False), "H(bb)": ("hbb", False), "Z(νν)+jets, detector": ("znunu", True)}
"""The process, and whether it passes through the detector."""

_DRAWN = ("Z(νν)+jets, detector", "H(bb)")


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
    "Z(νν)+jets": TunedPuppi(Puppi(0.2), Puppi(0.3, 1.4)),
    "H(bb)": TunedPuppi(Puppi(0.2, photon_pt=math.inf), Puppi(0.3, 1.4)),
    "Z(νν)+jets, detector": TunedPuppi(Puppi(photon_pt=math.inf), Puppi(0.3)),
}
"""The best of `tune_puppi`'s scan in jet pT and in MET, on other collisions: python -m workflows.demo_tunes."""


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
        total = accumulate(outputs)
        results = Results(total, counted(total) | {"settings": settings, "versions": versions(), "files": []})
        store(results, folder := Folder.of(output, "results", settings, False), report, _DRAWN)
        folder.tidy()
    return results
