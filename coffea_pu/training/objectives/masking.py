"""Cross-entropy on labels: those of masked tracks, as in the paper, or the neutrals' true origin."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor
from torch.nn import functional

from coffea_pu.nn.network import Network
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, UNLABELLED
from coffea_pu.record.particles import Array
from coffea_pu.training.inputs import batch_and_queries
from coffea_pu.training.recipe import Recipe


class Labelled(NamedTuple):
    """Events as the network sees them, the particles that it is trained on, and their labels."""

    events: Events
    particles: Array
    labels: Array


def masked(events: Events, recipe: Recipe, rng: np.random.Generator) -> Labelled:
    """The paper's random masking: some tracks become neutrals, before any feature is computed."""
    chosen = (events.label != UNLABELLED) & (rng.random(len(events.label), np.float32) < recipe.masked_share)
    return Labelled(events.masked(chosen), np.flatnonzero(chosen), events.label[chosen] == LV)


def origin(events: Events, recipe: Recipe, rng: np.random.Generator) -> Labelled:
    assert events.hard_fraction is not None
    return Labelled(events, np.flatnonzero(events.unlabelled), events.hard_fraction[events.unlabelled])


@dataclass(frozen=True)
class CrossEntropy:
    label: Callable[[Events, Recipe, np.random.Generator], Labelled]
    network: Network
    recipe: Recipe

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        events, particles, labels = self.label(events, self.recipe, rng)
        if not len(particles):
            return None
        logits = self.network(*batch_and_queries(self.network, events, particles))
        return functional.binary_cross_entropy_with_logits(logits, logits.new_tensor(labels))
