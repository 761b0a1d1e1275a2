"""What a network is asked about a batch of events, and how wrong it is."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coffea_pu.events import Array, Events
from coffea_pu.labels import LV, UNLABELLED
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn import inference
from coffea_pu.nn.network import Network, log_odds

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


def ask(network: Network, events: Events, particles: Array, device: torch.device) -> Tensor:
    """The network's log odds for these particles."""
    batch = inference.part(network_inputs(events, network.features), 0, len(events), device)
    return log_odds(network, batch, torch.from_numpy(particles.astype(np.int32)).to(device))


def cross_entropy(network: Network, question: Question, device: torch.device) -> Tensor | None:
    if not len(question.particles):
        return None
    answers = torch.from_numpy(question.answers.astype(np.float32)).to(device)
    return functional.binary_cross_entropy_with_logits(
        ask(network, question.events, question.particles, device), answers
    )
