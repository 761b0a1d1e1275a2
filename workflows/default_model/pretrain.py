"""The default model's training, on random detectors: its weights for jets, and then those for MET."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import architectures, script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.simulation import pretraining
from coffea_pu.simulation.overlay import flattened
from coffea_pu.training.fit import Optimiser, train_only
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
ALL_STEPS = 22_000 + JET_STEPS
"""With those of `START`."""
MET = replace(Recipe.for_met("true_recoil"), response_hold=0.0)  # its many hard events hold the response
MET_BATCHES, MET_EPOCHS = 900, 3
LAYOUT = architectures.named("default")
_CPU = torch.device("cpu")


def supply(folder: Path, soft_repeats: int) -> pretraining.Pretraining:
    cache = Cache(folder, "pretraining", POOL, min_pt=0.0, max_eta=pretraining.MAX_ETA)
    hard, soft = ([cache.collisions("train", *item) for item in counts.items()] for counts in (HARD, SOFT))
    both = ak.concatenate(hard + soft * soft_repeats)
    return pretraining.Pretraining(*map(flattened, (both, cache.collisions("train", "pileup", POOL))))


def _widened(start: Network) -> Network:
    """Today's architecture with the weights of one that lacks its last features. Those start without effect."""
    network, known = architectures.build(LAYOUT), len(start.features.names)
    state = start.state_dict()
    for name in ("first.weight", "widen.weight"):
        added = state[name].new_zeros(len(state[name]), len(network.features.names) - known)
        state[name] = torch.cat([state[name][:, :known], added, state[name][:, known:]], 1)
    network.load_state_dict(network.state_dict() | state)
    return network


def _fit(network: Network, losses: Iterable[Tensor | None], recipe: Recipe, steps: int) -> None:
    """The last step's weights are the model: no event chooses a checkpoint."""
    optimiser = Optimiser(network, recipe, steps)
    with script.one_thread():
        for loss in tqdm(islice(losses, steps), recipe.objectives[0], steps, mininterval=30):
            optimiser.step(loss)


def _by_flow(network: Network, folder: Path, seed: int, recipe: Recipe, steps: int) -> dict[str, Any]:
    """Train the weights for jets, and return what the model file says of that."""
    place(network, _CPU, training=True)
    train_only(network, met=False)
    objective, rng = Flow(network, recipe), np.random.default_rng([seed, recipe.batch_events])
    batches = supply(folder, 1).batches(recipe.batch_events, rng)
    _fit(network, (objective(batch, rng) for batch in batches), recipe, steps)
    return {
        "supervised": True,
        "pretrained_on": "Pythia 8 through random detectors",
        "recipe": asdict(recipe),
        "seed": seed,
        "steps": steps,
        "collisions": HARD | SOFT | {"pileup": POOL},
    }


def for_jets(folder: Path, seed: int, steps: int = JET_STEPS) -> Model:
    torch.manual_seed(seed)
    start = Model.load(START)
    network = _widened(start.network())
    about = _by_flow(network, folder, seed, JETS, steps)
    return Model.of(
        network, LAYOUT, about | {"started_from": {"sha256": start.sha256, "training": start.about["training"]}}
    )


def from_scratch(folder: Path, architecture: str, steps: int, learning_rate: float) -> Model:
    """Any architecture, on the default's events and by its objective."""
    torch.manual_seed(0)
    layout = architectures.named(architecture)
    network = architectures.build(layout)
    return Model.of(network, layout, _by_flow(network, folder, 0, JETS.at_rate(learning_rate), steps))


def for_met(folder: Path, model: Model) -> Model:
    about = model.about["training"]
    torch.manual_seed(about["seed"])
    network = architectures.build(LAYOUT)
    of_jets = {name: tensor for name, tensor in model.network().state_dict().items() if not name.startswith("met.")}
    network.load_state_dict(network.state_dict() | of_jets)
    place(network, _CPU, training=True)
    train_only(network, met=True)
    objective = Recoil(of_truth, network, MET, GNN(model, "cpu"))  # type: ignore[arg-type]
    batches = supply(folder, SOFT_REPEATS).batches(
        MET.batch_events, np.random.default_rng([about["seed"], MET.batch_events])
    )
    with script.one_thread():
        objective.standardise_once(batches)
        prepared = list(filter(None, map(objective.prepare, islice(batches, MET_BATCHES))))
    _fit(network, map(objective.loss, cycle(prepared)), MET, MET_EPOCHS * MET_BATCHES)
    return Model.of(
        network, LAYOUT, about | {"met": {"recipe": asdict(MET), "batches": MET_BATCHES, "epochs": MET_EPOCHS}}
    )
