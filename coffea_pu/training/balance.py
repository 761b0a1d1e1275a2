"""Momentum balance: where nothing invisible was made, the weighted transverse momenta must add up to zero."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from coffea_pu.events import Events
from coffea_pu.labels import LV
from coffea_pu.nn.network import Network
from coffea_pu.physics.balanced import recoils
from coffea_pu.training.inputs import batch_and_queries, every_weight
from coffea_pu.training.recipe import Recipe

_WIDTH = 15.0  # GeV: a typical imbalance, in an event whose LV tracks carry 120 GeV
_TAILS = 4  # degrees of freedom of Student's t, whose heavy tails let events with a neutrino count for little


@dataclass(frozen=True)
class Balance:
    """The negative log-likelihood of the imbalance in Z(μμ) and dijet events.

    A dijet balances at any scale, and best with no weight at all, so its imbalance counts relative to its scalar sum.
    """

    network: Network
    recipe: Recipe

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        batch_size, (events, z_momentum) = len(events), recoils(events)
        if not events.unlabelled.any():
            return None
        batch, queries = batch_and_queries(self.network, events, np.flatnonzero(events.unlabelled))
        weights = every_weight(batch, queries, self.network.weights(batch, queries))
        return (
            self.recipe.balance * negative_log_likelihood(events, weights, weights.new_tensor(z_momentum)) / batch_size
        )


def negative_log_likelihood(events: Events, weights: Tensor, z_momentum: Tensor) -> Tensor:
    flat, tensor = events.flat, weights.new_tensor
    event = torch.as_tensor(flat.event, device=weights.device)
    momenta = weights[:, None] * tensor(np.stack([*flat.transverse, flat.pt], 1))
    sums = momenta.new_zeros(len(events), 3).index_add(0, event, momenta)
    scalar_sum = sums[:, 2:] + 1
    scale = torch.where(z_momentum.any(1, keepdim=True), 1, scalar_sum.detach() / scalar_sum)
    variance = _WIDTH**2 * (flat.total(flat.pt * (events.label == LV)) + 60) / 180
    squared = (sums[:, :2] * scale + z_momentum).square().sum(1)
    return (_TAILS + 2) / 2 * (squared / tensor(_TAILS * variance)).log1p().sum()
