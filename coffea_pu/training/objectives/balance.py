"""Momentum balance: where nothing invisible was made, the weighted transverse momenta must add up to zero."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coffea_pu.nn.network import Network
from coffea_pu.physics.balanced import HARD_Z, recoils
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV
from coffea_pu.training.inputs import batch_and_queries, every_weight
from coffea_pu.training.recipe import Recipe

_WIDTH = 15.0  # GeV: a typical imbalance, in an event whose LV tracks carry 120 GeV
_TAILS = 4  # degrees of freedom of Student's t, whose heavy tails let events with a neutrino count for little


@dataclass(frozen=True)
class Balance:
    """The negative log-likelihood of the imbalance in Z(μμ) and dijet events.

    Smaller weights give a smaller imbalance, so in the gradient it counts relative to the event's scale: the recoil
    along the Z, or a dijet's Σ pT exp(2iφ). Unlike the scalar sum, neither grows when pileup is let in.
    """

    network: Network
    recipe: Recipe

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        batch_size, (events, z_momentum) = len(events), recoils(events)
        if not events.unlabelled.any():
            return None
        batch, queries = batch_and_queries(self.network, events)
        weights = every_weight(batch, queries, self.network.weights(batch, queries))
        return (
            self.recipe.balance * negative_log_likelihood(events, weights, weights.new_tensor(z_momentum)) / batch_size
        )


def negative_log_likelihood(events: Events, weights: Tensor, z_momentum: Tensor) -> Tensor:
    flat, tensor = events.flat, weights.new_tensor
    harmonics = np.stack([*flat.transverse, flat.pt * np.cos(2 * flat.phi), flat.pt * np.sin(2 * flat.phi)], 1)
    event = torch.as_tensor(flat.event, device=weights.device)
    sums = weights.new_zeros(len(events), 4).index_add(0, event, weights[:, None] * tensor(harmonics))
    recoil, quadrupole, z_pt = sums[:, :2], sums[:, 2:].norm(dim=1), z_momentum.norm(dim=1)
    of_z = -(recoil * z_momentum).sum(1) / (z_pt.clamp(min=1e-3) * z_pt.clamp(min=HARD_Z))
    scale = torch.where(z_pt > 0, of_z, quadrupole / quadrupole.detach().clamp(min=2 * HARD_Z))
    squared = (recoil + z_momentum).square().sum(1) * (1 - scale + scale.detach()).square()
    variance = _WIDTH**2 * (flat.total(flat.pt * (events.label == LV)) + 60) / 180
    return (_TAILS + 2) / 2 * (squared / tensor(_TAILS * variance)).log1p().sum()
