"""Find the demo's tuned PUPPIs, on collisions that the demo does not use: python -m workflows.demo_tunes"""

from collections.abc import Mapping
from functools import partial

import awkward as ak
from coffea.processor import accumulate

from coffea_pu.commands.demo import DATASETS
from coffea_pu.methods.calling import Method
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.record.events import Events
from coffea_pu.scoring import tuning
from coffea_pu.simulation.bundled import simulated
from coffea_pu.simulation.pythia import MAX_ETA, Generator, stream_seed

COLLISIONS = {"znunu": 600, "hbb": 600, "pileup": 3000}


def main() -> None:
    made = {name: Generator(name, stream_seed("demo tunes", name)).take(count) for name, count in COLLISIONS.items()}
    made = {name: ak.to_packed(each[abs(each.eta) < MAX_ETA]) for name, each in made.items()}
    for name, (process, detector) in DATASETS.items():
        chunks = list(simulated(made[process], made["pileup"], detector, 100))
        print(name, tuning.scan_puppi(partial(_score, chunks)), sep="\n", flush=True)


def _score(chunks: list[Events], candidates: Mapping[str, Method]) -> tuning.Tuning:
    histograms = accumulate(tuning.fill(candidates, [DEFAULT_RADIUS], events, "demo") for events in chunks)
    return tuning.Tuning.of(candidates, histograms)


if __name__ == "__main__":
    main()
