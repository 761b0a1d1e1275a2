"""Reading Delphes beside uproot, and PUPPI beside Delphes' own C++ module."""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import uproot

import coffea_pu as pu
from workflows.benchmarks.inputs import DELPHES, Inputs
from workflows.benchmarks.timing import best_of
from workflows.markdown import table

_READ = [
    *(f"EFlowTrack.{leaf}" for leaf in ("PT", "Eta", "Phi", "Mass", "Charge", "PID", "IsRecoPU", "DZ")),
    *(f"{name}.{leaf}" for name in ("EFlowPhoton", "EFlowNeutralHadron") for leaf in ("ET", "Eta", "Phi")),
    *("Vertex.Z", "Vertex.Index", "Event.Weight"),
]
_EVENTS, _COPIES = 50, 10
_REGIONS = {  # the CMS tune's three
    "EtaMinBin": "0 2.5 3",
    "EtaMaxBin": "2.5 3 10",
    "PtMinBin": "0 0 0",
    "ConeSizeBin": "0.4 0.4 0.4",
    "RMSPtMinBin": "0.1 0.5 0.5",
    "RMSScaleFactorBin": "1 1 1",
    "NeutralMinEBin": "0.2 1.7 2",
    "NeutralPtSlope": "0.015 0.08 0.08",
    "ApplyCHS": "true true true",
    "UseCharged": "true false false",
    "ApplyLowPUCorr": "true true true",
    "MetricId": "5 5 5",
    "CombId": "0 0 0",
}
_MODULE = "\n".join(
    [
        "set TrackInputArray HCal/eflowTracks",
        "set NeutralInputArray NeutralTowerMerger/towers",
        "set PVInputArray PileUpMerger/vertices",
        *(f"add {name} {values}" for name, values in _REGIONS.items()),
    ]
)


def delphes(inputs: Inputs) -> Iterator[str]:
    if inputs.delphes is None:
        return
    program, path = inputs.delphes, inputs.others()[DELPHES]

    def generate(copies: int) -> None:
        """Delphes times no single module, so its run is timed with several copies of it and with none."""
        modules = (
            f"module RunPUPPI P{number} {{\n{_MODULE}\n}}\nadd ExecutionPath P{number}\n" for number in range(copies)
        )
        more = "add ExecutionPath NeutralTowerMerger\n" + "".join(modules)
        with tempfile.TemporaryDirectory() as folder:
            program.sample(Path(folder), "znunu", _EVENTS, 60, inputs.delphes_pool(), "benchmark", more_card=more)

    events = pu.read(path)
    seconds = best_of(
        {
            "uproot": lambda: uproot.open(path)["Delphes"].arrays(filter_name=_READ),
            "read": partial(pu.read, path),
            "puppi": lambda: pu.Puppi()(events[:]),
            "with": partial(generate, _COPIES),
            "without": partial(generate, 0),
        },
        2,
        time.perf_counter,  # Delphes is another process
    )
    ours, theirs = seconds["puppi"] / len(events), (seconds["with"] - seconds["without"]) / _EVENTS / _COPIES
    pairs = {"Reading, against uproot": (seconds["read"] / len(events), seconds["uproot"] / len(events))}
    pairs["PUPPI, against Delphes' RunPUPPI"] = (ours, theirs)
    rows = [[name, f"{1000 * a:.3g}", f"{1000 * b:.3g}", f"{a / b:.2f}"] for name, (a, b) in pairs.items()]
    yield table(["Delphes, pileup 60, ms an event", "coffea-pu", "Peer", "Ratio"], rows)
