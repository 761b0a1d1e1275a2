"""The default model's training, on random detectors: its weights for jets, and then those for MET."""

from dataclasses import asdict
from itertools import islice
from pathlib import Path

import awkward as ak
import numpy as np
import torch
from tqdm.auto import tqdm

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import architectures, script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.simulation import pretraining
from coffea_pu.training.fit import Objective, Optimiser, train_only
from coffea_pu.training.objectives.flow import Flow
from coffea_pu.training.objectives.recoil import Recoil, of_truth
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
SOFT = {"inclusivez": 2500, "inclusivew": 1000, "softznunu": 1500}
SOFT_REPEATS = 5
"""The weights for MET matter most in soft events, which are half of what they learn from."""

POOL = 30_000
START = "default_0_2"
JETS, JET_STEPS = Recipe(("flow",), batch_events=12, learning_rate=0.0015, muon_rate=0.0045), 8000
MET, MET_STEPS = Recipe(("true_recoil",), batch_events=32, learning_rate=0.006, muon_rate=0.02), 1500
LAYOUT = architectures.named("default")
_CPU = torch.device("cpu")


def supply(folder: Path, soft_repeats: int) -> pretraining.Pretraining:
    cache = Cache(folder, "pretraining", POOL, min_pt=0.0, max_eta=pretraining.MAX_ETA)
    hard, soft = ([cache.collisions("train", *item) for item in counts.items()] for counts in (HARD, SOFT))
    both = ak.concatenate(hard + soft * soft_repeats)
    return pretraining.Pretraining(*map(pretraining.collisions, (both, cache.collisions("train", "pileup", POOL))))


def _widened(start: Network) -> Network:
    """Today's architecture with the weights of one that lacks its last features. Those start without effect."""
    network, known = architectures.build(LAYOUT), len(start.features.names)
    state = start.state_dict()
    for name in ("first.weight", "widen.weight"):
        added = state[name].new_zeros(len(state[name]), len(network.features.names) - known)
        state[name] = torch.cat([state[name][:, :known], added, state[name][:, known:]], 1)
    network.load_state_dict(network.state_dict() | state)
    return network


def _fit(
    network: Network, objective: Objective, recipe: Recipe, steps: int, events: pretraining.Pretraining, seed: int
) -> None:
    """The last step's weights are the model: no event chooses a checkpoint."""
    place(network, _CPU, training=True)
    optimiser, rng = Optimiser(network, recipe, steps), np.random.default_rng([seed, recipe.batch_events])
    with script.one_thread():
        batches = islice(events.batches(recipe.batch_events, rng), steps)
        for batch in tqdm(batches, recipe.objectives[0], steps, mininterval=30):
            optimiser.step(objective(batch, rng))


def for_jets(folder: Path, seed: int, steps: int = JET_STEPS) -> Model:
    torch.manual_seed(seed)
    start = Model.load(START)
    network = _widened(start.network())
    train_only(network, met=False)
    _fit(network, Flow(network, JETS), JETS, steps, supply(folder, 1), seed)  # type: ignore[arg-type]
    about = {
        "supervised": True,
        "pretrained_on": "Pythia 8 through random detectors",
        "started_from": {"sha256": start.sha256, "training": start.about["training"]},
        "recipe": asdict(JETS),
        "seed": seed,
        "steps": steps,
        "collisions": HARD | SOFT | {"pileup": POOL},
    }
    return Model.of(network, LAYOUT, about)


def for_met(folder: Path, model: Model, steps: int = MET_STEPS) -> Model:
    network, about = model.network(), model.about["training"]
    train_only(network, met=True)
    objective = Recoil(of_truth, network, MET, GNN(model, "cpu"))
    _fit(network, objective, MET, steps, supply(folder, SOFT_REPEATS), about["seed"])
    return Model.of(network, LAYOUT, about | {"met": {"recipe": asdict(MET), "steps": steps}})
