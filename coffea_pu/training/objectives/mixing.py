"""Event mixing: the network tells the particles of a signal event from those of pileup events laid over it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coffea_pu.nn.network import Network
from coffea_pu.physics.mixing import Mixed, mix
from coffea_pu.record.events import Events
from coffea_pu.scoring.validation.embedding import FEW_VERTICES
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.training.inputs import START_WEIGHT, batch_and_queries, every_weight, pt_weighted
from coffea_pu.training.objectives.cones import jet_errors
from coffea_pu.training.recipe import Recipe


def cross_entropy(logits: Tensor, added: Tensor, own_share: Tensor) -> Tensor:
    """Of each particle. With a weight w, it is from the signal event with probability w + (1 − w) `own_share`."""
    likelihood = torch.where(added, (1 - own_share).log(), torch.logaddexp(logits, own_share.log()))
    return functional.softplus(logits) - likelihood


@dataclass(frozen=True)
class Mixing:
    """That cross-entropy, weighted by pT. An event with few vertices must also keep the jets that it had before."""

    network: Network
    recipe: Recipe
    pool: PileupPool

    def mixed(self, events: Events, rng: np.random.Generator) -> Mixed:
        """A whole event with many vertices would double the pileup, far beyond what the network will meet."""
        thinned = self.pool.vertices > FEW_VERTICES
        counts = rng.integers(1, 1 if thinned else self.pool.added, len(events), endpoint=True)
        added = self.pool.draw(counts, rng, list(events.flat.further))
        if thinned:
            kept = added.flat.spread(rng.uniform(*self.recipe.thinning, len(added)))
            added = added.without(rng.random(len(kept)) > kept)
        return mix(events, added, counts, rng)

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        clean = events.n_vertices <= FEW_VERTICES
        events, added, own_share = self.mixed(events, rng)
        batch, queries = batch_and_queries(self.network, events)
        flat, unlabelled = events.flat, queries.cpu().numpy()
        if not len(unlabelled):
            return None
        stages = self.network.stages(batch, queries)
        is_added = torch.as_tensor(added[unlabelled], device=queries.device)
        share = batch.pt.new_tensor(own_share.clip(1e-3, 0.99)[flat.event[unlabelled]])
        first, last = (cross_entropy(logits, is_added, share) for logits in (stages.first, stages.logits))
        loss = pt_weighted(last + self.recipe.first_round * first, flat.pt[unlabelled])
        before = batch.pt.new_tensor(np.nan_to_num(flat.further[START_WEIGHT]) * flat.spread(clean))
        if before.any():
            terms = (self.recipe.mixed_jet_pt, self.recipe.mixed_jet_mass)
            loss = loss + jet_errors(flat, every_weight(batch, queries, stages.weights), before, terms)
        return loss
