"""Events as a network in training sees them, and its output as a weight for every particle."""

import torch
from torch import Tensor

from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn import inference
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.network import Network
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, UNLABELLED
from coffea_pu.record.particles import Array

START_WEIGHT = "_start_weight"
"""A column of the stored events: the starting model's weights, or NaN. No network reads it."""


def batch_and_queries(network: Network, events: Events, particles: Array | None = None) -> tuple[Batch, Tensor]:
    """Both on the network's device. The queries are these `particles`, or all that the network weighs."""
    device = next(network.parameters()).device
    batch = network.relabelled(inference.part(network_inputs(events, network.columns), 0, len(events), device))
    if particles is None:
        return batch, torch.nonzero((batch.label == UNLABELLED) & (batch.pt > 0)).squeeze(1).int()
    return batch, torch.as_tensor(particles, dtype=torch.int32, device=device)


def every_weight(batch: Batch, queries: Tensor, weights: Tensor) -> Tensor:
    """`weights` for the queries, and their labels for the other particles."""
    return (batch.label == LV).float().index_copy(0, queries.long(), weights)


def pt_weighted(losses: Tensor, pt: Array) -> Tensor:
    """The mean of particles' losses, each counted by its pT between 0.3 and 10 GeV."""
    importance = losses.new_tensor(pt.clip(0.3, 10))
    return losses @ importance / importance.sum()
