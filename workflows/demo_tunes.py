"""Find the demo's tuned PUPPIs, on collisions that the demo does not use: python -m workflows.demo_tunes"""

import awkward as ak
from coffea.processor import accumulate

from coffea_pu.commands.demo import DATASETS
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.scoring import tuning
from coffea_pu.simulation.bundled import simulated
from coffea_pu.simulation.pythia import MAX_ETA, Generator, stream_seed

COLLISIONS = {"znunu": 600, "hbb": 600, "pileup": 3000}


def main() -> None:
    made = {name: Generator(name, stream_seed("demo tunes", name)).take(count) for name, count in COLLISIONS.items()}
    made = {name: ak.to_packed(each[abs(each.eta) < MAX_ETA]) for name, each in made.items()}
    candidates = tuning.puppi_candidates()
    for name, (process, detector) in DATASETS.items():
        chunks = simulated(made[process], made["pileup"], detector, 100)
        histograms = accumulate(tuning.fill(candidates, [DEFAULT_RADIUS], events, name) for events in chunks)
        print(name, tuning.Tuning.of(candidates, histograms), sep="\n", flush=True)


if __name__ == "__main__":
    main()
