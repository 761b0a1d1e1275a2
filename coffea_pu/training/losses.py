"""What a network is asked about a batch of events, and how wrong it is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from coffea_pu.events import Array, Events
from coffea_pu.labels import LV, UNLABELLED
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn import inference
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.network import Network, log_odds
from coffea_pu.training.store import Store

MASKED_SHARE = 0.1


class Question(NamedTuple):
    """Events as the network sees them, the particles that it is asked about, and the answers."""

    events: Events
    particles: Array
    answers: Array


def masked(events: Events, rng: np.random.Generator) -> Question:
    """The paper's random masking: a tenth of the tracks become neutrals, before any feature is computed."""
    chosen = (events.label != UNLABELLED) & (rng.random(len(events.label), np.float32) < MASKED_SHARE)
    return Question(events.disguised(chosen), np.flatnonzero(chosen), events.label[chosen] == LV)


def from_truth(events: Events) -> Question:
    assert events.hard_fraction is not None
    return Question(events, np.flatnonzero(events.unlabelled), events.hard_fraction[events.unlabelled])


def inputs(network: Network, events: Events) -> Batch:
    """The events as the network sees them, on its device."""
    return inference.part(network_inputs(events, network.features), 0, len(events), next(network.parameters()).device)


@dataclass
class Masking:
    """The paper's training: cross-entropy on masked tracks or, if `supervised`, on the neutrals' truth."""

    network: Network
    store: Store
    supervised: bool
    batch_events: int = 4

    def __call__(self, which: Array, rng: np.random.Generator) -> Tensor | None:
        events = self.store.get(which)
        question = from_truth(events) if self.supervised else masked(events, rng)
        if not len(question.particles):
            return None
        batch = inputs(self.network, question.events)
        guesses = log_odds(self.network, batch, batch.event.new_tensor(question.particles))
        return functional.binary_cross_entropy_with_logits(guesses, batch.pt.new_tensor(question.answers))
