"""The default model's training: the generator's energy flow, on random detectors."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path

import awkward as ak
import numpy as np
import torch
from tqdm.auto import tqdm

from coffea_pu.nn import architectures, script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.simulation import pretraining
from coffea_pu.training.fit import Optimiser
from coffea_pu.training.objectives.flow import Flow
from coffea_pu.training.recipe import Recipe
from workflows.collisions import Cache

HARD = {
    "boostedw": 2000,
    "flatqcd": 5000,
    "hbb": 4000,
    "photonjet": 600,
    "ttbar": 1000,
    "vbf": 5000,
    "wlnu": 1000,
    "znunu": 4000,
    "ztautau": 1000,
}
POOL, STEPS = 30_000, 22_000
RECIPE = Recipe(("flow",), batch_events=12, learning_rate=0.004, muon_rate=0.012)


def pretrain(folder: Path, seed: int = 0, steps: int = STEPS) -> Model:
    """The last step's weights are the model: no event chooses a checkpoint."""
    cache = Cache(folder, "pretraining", POOL, min_pt=0.0, max_eta=pretraining.MAX_ETA)
    hard = ak.concatenate([cache.collisions("train", process, count) for process, count in HARD.items()])
    supply = pretraining.Pretraining(*map(pretraining.collisions, (hard, cache.collisions("train", "pileup", POOL))))
    torch.manual_seed(seed)
    layout, rng = architectures.named("default"), np.random.default_rng(seed)
    network = architectures.build(layout)
    place(network, torch.device("cpu"), training=True)
    objective, optimiser = Flow(network, RECIPE), Optimiser(network, RECIPE, steps)  # type: ignore[arg-type]
    with script.one_thread():
        for events in tqdm(
            islice(supply.batches(RECIPE.batch_events, rng), steps), "pretraining", steps, mininterval=30
        ):
            optimiser.step(objective(events, rng))
    about = {
        "supervised": True,
        "pretrained_on": "Pythia 8 through random detectors",
        "recipe": asdict(RECIPE),
        "seed": seed,
        "steps": steps,
        "collisions": HARD | {"pileup": POOL},
    }
    return Model.of(network, layout, about)
