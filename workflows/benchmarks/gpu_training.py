"""The steps that `train` takes, for the GPU's benchmark and tests. Unlike inference, they need the whole package."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace

import numpy as np
import torch

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.physics.balanced import ROLE
from coffea_pu.record.events import Events
from coffea_pu.record.store import Store, detached
from coffea_pu.scoring.validation.pileup_pool import MIN_EVENTS, PileupPool
from coffea_pu.simulation.bundled import bundled
from coffea_pu.simulation.overlay import overlay
from coffea_pu.training import fit, objectives
from coffea_pu.training.inputs import START_WEIGHT
from coffea_pu.training.objectives.recoil import KNOWN, Recoil
from coffea_pu.training.recipe import Recipe

OBJECTIVES = {objective: name for name in ("default", "paper") for objective in Model.load(name).network().objectives}
"""Every objective, and the bundled model that it trains."""
OBJECTIVES["true_recoil"] = "default"  # z_recoil differs from it only in where the recoil comes from


@contextmanager
def training_sample(count: int, pileup: float) -> Iterator[tuple[Events, PileupPool]]:
    """Z(νν) events with all that any objective reads, each marked as balanced; and single collisions to mix in."""
    hard, soft = bundled("znunu"), bundled("pileup")
    events, _ = next(overlay([hard[np.arange(count) % len(hard)]], soft, pileup, seed=0))
    further = {ROLE: np.ones_like(events.label), START_WEIGHT: events.hard_fraction}
    collisions, _ = next(overlay([soft[:MIN_EVENTS]], soft, pileup=0, seed=0))
    with closing(Store()) as store:
        rows = store.add(detached(collisions))
        pool = PileupPool.of(store, [np.zeros(len(rows))])
        yield replace(events, flat=events.flat.with_columns(**further)), pool


def one_epoch(objective: str, events: Events, pool: PileupPool, device: torch.device) -> tuple[Network, float]:
    """Fine-tune as `train` does, without its reading. Returns the network, on the CPU, and its loss on a batch."""
    network = Model.load(OBJECTIVES[objective]).network()
    place(network, device, training=True)
    recipe = Recipe.of((objective,), fine_tuning=True)
    size = recipe.batch_events
    fit.train_only(network, met=objective in KNOWN)
    if objective in KNOWN:
        loss_of: fit.Objective = Recoil(KNOWN[objective], network, recipe, GNN(OBJECTIVES[objective], "cpu"))  # type: ignore[arg-type]
    else:
        loss_of = objectives.build(objective, network, recipe, pool)
    with script.one_thread():
        (loss,) = fit.fit(
            network,
            [loss_of],
            recipe,
            batches=lambda rows: (events[rows[start : start + size]] for start in range(0, len(rows), size)),
            training=np.arange(len(events)),
            held_out_loss=lambda: fit.held_out_losses(loss_of, iter([events[:size]])),
            epochs=1,
            rng=np.random.default_rng(0),
            progress=False,
        )
    return network.cpu(), loss
