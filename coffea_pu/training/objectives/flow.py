"""The generator's energy flow: the weighted particles must carry the true pT, everywhere. No particle needs a label."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.network import Network
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering
from coffea_pu.physics.met import missing
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Particles
from coffea_pu.training.inputs import batch_and_queries, every_weight
from coffea_pu.training.objectives.cones import Cones
from coffea_pu.training.recipe import Recipe

_CELL, _COLUMNS, _ROWS = 0.1, 104, 64
_JET_PT = 20.0


@dataclass(frozen=True)
class Flow:
    """A loss on the blurred map of pT, MET, and ln pT and ln mass about the true jets, with a pull towards zero.

    Each variance grows with the predicted pT. One that grew with the true pT would bias the weights low.
    """

    network: Network
    recipe: Recipe

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        flat, truth, recipe = events.flat, events.flat_truth, self.recipe
        assert truth is not None
        batch, queries = batch_and_queries(self.network, events)
        if not len(queries):
            return None
        stages = self.network.stages(batch, queries)
        accepted = batch.pt.new_tensor(np.abs(flat.eta) <= flat.spread(events.max_eta))
        weights, first = (accepted * every_weight(batch, queries, w) for w in (stages.weights, stages.first.sigmoid()))
        cells, true_map = (
            _cells(flat, batch.pt),
            _map(_cells(truth, batch.pt), batch.pt.new_tensor(truth.pt), len(flat)),
        )
        maps = (self._flow(_map(cells, w * batch.pt, len(flat)), true_map) for w in (weights, first))
        loss = sum(share * term for share, term in zip((recipe.flow, recipe.first_round), maps, strict=True))
        loss = loss + recipe.met * self._met(flat, truth, weights) + self._jets(flat, truth, weights, first)
        if not isinstance(self.network, Cascade):  # which alone gains speed from weights that are exactly 0
            return loss / len(events)
        openness = torch.sigmoid(
            2 * (stages.logits + batch.pt[queries].log() / 2 - math.log(self.network.negligible[0]))
        )
        return loss / len(events) + recipe.sparsity * openness.mean()

    def _flow(self, predicted: Tensor, true: Tensor) -> Tensor:
        total, (constant, linear, quadratic) = predicted.new_zeros(()), self.recipe.flow_variance
        for width in self.recipe.flow_widths:
            in_eta, in_phi, area = _blur(width, predicted.device)
            error, level = (in_eta @ values @ in_phi for values in (predicted - true, predicted.detach()))
            pull = error * (constant + level * (linear + quadratic * level)).rsqrt()
            per_event = (
                functional.huber_loss(pull, torch.zeros_like(pull), "none", self.recipe.huber).sum((1, 2)) * area
            )
            # The logarithm gives an event with a precise detector as much say as one with a coarse one.
            total = total + (per_event * width + 2).log().sum()
        return total

    def _met(self, flat: Particles, truth: Particles, weights: Tensor) -> Tensor:
        momenta = weights.new_tensor(np.stack([*flat.transverse, flat.pt]))
        sums = momenta.new_zeros(3, len(flat)).index_add(
            1, torch.as_tensor(flat.event).to(weights.device), momenta * weights
        )
        error = (sums[:2] + weights.new_tensor(missing(truth).T)).square().sum(0)
        return (error / (50 + sums[2].detach())).log1p().sum()

    def _jets(self, flat: Particles, truth: Particles, weights: Tensor, first: Tensor) -> Tensor:
        jets = Clustering(truth).jets(DEFAULT_RADIUS, _JET_PT)
        cones = Cones.around(jets, flat, (first > 0).cpu().numpy())
        true_pt, true_mass = Cones.around(jets, truth, truth.pt > 0).log_pt_and_mass(weights.new_ones(len(truth.pt)))
        pt, mass = cones.log_pt_and_mass(weights)
        terms = ((self.recipe.jet_pt, pt - true_pt), (self.recipe.jet_mass, mass - true_mass))
        errors = torch.stack([share * (error / width).square().log1p().sum() for (share, width), error in terms])
        # Those terms level off, and so give up on a jet that is lost. This one does not, in the first round either.
        central, forward, response = self.recipe.lost_jets
        shortfall = (true_pt + math.log(response) - torch.stack([pt, cones.log_pt_and_mass(first)[0]])).relu()
        shares = shortfall.new_tensor(np.where(is_forward(jets.eta), forward, central))
        return (errors.sum() + shortfall.new_tensor([1, self.recipe.first_round]) @ shortfall @ shares).float()


def _cells(flat: Particles, like: Tensor) -> Tensor:
    column = (flat.eta / _CELL + _COLUMNS / 2).astype(np.int64).clip(0, _COLUMNS - 1)
    row = ((flat.phi + np.pi) * (_ROWS / (2 * np.pi))).astype(np.int64) % _ROWS
    return torch.as_tensor((flat.event * _COLUMNS + column) * _ROWS + row, device=like.device)


def _map(cells: Tensor, pt: Tensor, events: int) -> Tensor:
    return pt.new_zeros(events * _COLUMNS * _ROWS).scatter_add(0, cells, pt).view(events, _COLUMNS, _ROWS)


@cache
def _blur(width: float, device: torch.device) -> tuple[Tensor, Tensor, float]:
    """Gaussians of height 1 as matrices, sampled no finer than they need; and one sample's share of a Gaussian."""
    stride = 2 ** max(round(math.log2(width / _CELL) - 0.3), 0)
    d_eta = (torch.arange(0, _COLUMNS, stride)[:, None] - torch.arange(_COLUMNS)) * _CELL
    steps = (torch.arange(_ROWS)[:, None] - torch.arange(0, _ROWS, stride)) % _ROWS
    d_phi = torch.minimum(steps, _ROWS - steps) * (2 * math.pi / _ROWS)
    # Cut at 4σ: the far tails are subnormal numbers, on which a CPU is a hundred times slower.
    in_eta, in_phi = (((d / width) ** 2 / -2).exp().mul(d.abs() < 4 * width).to(device) for d in (d_eta, d_phi))
    return in_eta, in_phi, (stride * _CELL / width) ** 2 / math.pi
