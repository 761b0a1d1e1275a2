"""The weights for MET learn from a known recoil: a Z(μμ)'s, or the generator's. Those for jets stay as they are."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn.network import Network
from coffea_pu.physics import balanced
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.training.inputs import batch_and_queries
from coffea_pu.training.recipe import Recipe

_LEAST_VARIANCE = 50.0  # GeV², beside 1 GeV times the event's weighted scalar sum


def of_z(events: Events) -> tuple[Events, Array]:
    """The Z events without their muons, and the recoil that the muons give."""
    events, z_momentum = balanced.recoils(events)
    is_z = z_momentum.any(axis=1)
    return events[is_z], -z_momentum[is_z]


def of_truth(events: Events) -> tuple[Events, Array]:
    assert events.flat_truth is not None
    return events, -missing(events.flat_truth)


@dataclass(frozen=True)
class Recoil:
    """For the weighted sums u and the known recoils t of a batch: mean(|u − t| / σ), with the gradient of that over R.

    σ grows with the event's activity. R = Σ (u∥ / T) / Σ (|t| / T) is the response, with T = max(|t|, `soft_recoil`).
    Without R, shrinking soft recoils would lower the loss and improve nothing.
    """

    known: Callable[[Events], tuple[Events, Array]]
    network: Network
    recipe: Recipe
    for_jets: GNN
    """The same network, whose weights for jets are fixed."""

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        events, known = self.known(events)
        flat = events.flat
        for_jets = events.flat_weights(self.for_jets(events))
        batch, _ = batch_and_queries(self.network, events)
        tensor = batch.pt.new_tensor
        weights = self.network.for_met(batch, tensor(for_jets))
        if not len(events) or (torch.is_grad_enabled() and not weights.requires_grad):  # no particle takes part
            return None
        momenta = tensor(np.stack(flat.transverse, 1)) * weights.unsqueeze(1)
        recoil = momenta.new_zeros(len(events), 2).index_add(0, batch.event, momenta)
        width = np.sqrt(_LEAST_VARIANCE + flat.total(flat.pt * for_jets))
        error = (((recoil - tensor(known)).square().sum(1) + 1).sqrt() / tensor(width)).mean()

        size = np.maximum(np.hypot(*known.T), 1e-3)
        share = 1 / np.maximum(size, self.recipe.soft_recoil)
        response = (recoil * tensor(known * (share / size)[:, None])).sum() / float(max(share @ size, 1))
        return error * (1 - response + response.detach())


KNOWN = {"z_recoil": of_z, "true_recoil": of_truth}
"""By the objective's name."""
