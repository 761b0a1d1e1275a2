"""The weights for MET learn from a known recoil: a Z(μμ)'s, or the generator's. Those for jets stay as they are."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.architectures.met_weights import MetInputs
from coffea_pu.physics import balanced
from coffea_pu.physics.jets import Clustering
from coffea_pu.physics.met import missing
from coffea_pu.physics.prompt import is_prompt
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.training.inputs import batch_and_queries
from coffea_pu.training.recipe import Recipe

_STANDARDISING_BATCHES = 20
_ISOLATION_RADIUS = 0.4
_LEAST_VARIANCE = 50.0  # GeV², beside 1 GeV times the event's weighted scalar sum


class Known(NamedTuple):
    """Events, and what their visible momenta should add up to, as rows of (px, py)."""

    events: Events
    recoil: Array
    forward: Array
    """The part of it that is forward; zeros where that is not known."""


def of_z(events: Events) -> Known:
    """The Z events without their muons, which give the recoil."""
    events, z_momentum = balanced.recoils(events)
    is_z = z_momentum.any(axis=1)
    return Known(events[is_z], -z_momentum[is_z], np.zeros_like(z_momentum[is_z]))


def of_truth(events: Events) -> Known:
    truth = events.flat_truth
    assert truth is not None
    return Known(events, -missing(truth), -missing(truth, is_forward(truth.eta)))


KNOWN = {"z_recoil": of_z, "true_recoil": of_truth}
"""By the objective's name."""


class Prepared(NamedTuple):
    """All that the loss needs of a batch, whatever the weights for MET are. Momenta are rows of (px, py)."""

    inputs: MetInputs
    event: Tensor
    momentum: Tensor
    is_hadronic: Tensor
    is_forward: Tensor
    """These four are of the particles that take part; the momentum is weighted as for jets."""
    total: Tensor
    width: Tensor
    recoil: Tensor
    forward: Tensor
    """These four are of each event: its sum with the weights for jets, σ, and what is known."""


class _ResponseHold:
    """A proportional and integral control of the response of the recoils above 30 GeV."""

    HARD, MEMORY, INTEGRAL = 30.0, 0.8, 0.04

    def __init__(self) -> None:
        self._parallel_and_true, self._integral = np.full(2, 1000.0), 0.0

    def offset(self, response: Tensor, size: Tensor) -> float:
        """After a further batch: the logarithm of the running response, plus a share of its sum so far."""
        hard, sums = size * (size > self.HARD), self._parallel_and_true
        sums[:] = self.MEMORY * sums + [(response * hard).sum().item(), hard.sum().item()]
        now = math.log(np.clip(sums[0] / sums[1], 0.5, 2))
        self._integral = float(np.clip(self._integral + self.INTEGRAL * now, -0.5, 1))
        return now + self._integral


@dataclass(frozen=True)
class Recoil:
    """For an event's weighted sum u and its known recoil t, the loss is (|u − t| − c u∥ / |t|) / σ.

    σ grows with the event's activity. The second term makes the gradient that of the error at a fixed response:
    without it, shrinking soft recoils would lower the loss and improve nothing. c = π |u⊥| / 2 is an estimate of the
    error that is independent of u∥, and has no gradient. A lone photon gets no gradient from that term, which would
    scale it up with the hadrons. A third term does the same as the second for the forward particles alone, whose
    response the second lets sink: they are few, and noisy.

    Where the noise is as large as the recoil, a response above 1 raises c, and so runs away. Therefore c is lowered
    while the response of the hard recoils lies above 1, and raised while it lies below.
    """

    known: Callable[[Events], Known]
    network: Cascade
    recipe: Recipe
    for_jets: GNN
    """The same network, whose weights for jets are fixed."""
    _hold: _ResponseHold = field(default_factory=_ResponseHold)

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        prepared = self.prepare(events)
        return None if prepared is None else self.loss(prepared)

    def standardise_once(self, batches: Iterable[Events]) -> None:
        """Fit the inputs' centre and spread to the first few batches, unless the weights for MET have been trained."""
        met = self.network.met
        assert met is not None
        if not met.centre.any():
            prepared = filter(None, map(self.prepare, islice(batches, _STANDARDISING_BATCHES)))
            met.standardise(torch.cat([each.inputs.y for each in prepared]))

    @torch.no_grad()
    def prepare(self, events: Events) -> Prepared | None:
        """None if no particle takes part."""
        events, recoil, forward = self.known(events)
        flat, weights = events.flat, events.flat_weights(self.for_jets(events))
        batch, _ = batch_and_queries(self.network, events)
        tensor = batch.pt.new_tensor
        assert self.network.met is not None
        if not self.network.met.gates(batch, tensor(weights)).any():
            return None
        inputs = self.network.met_inputs(batch, tensor(weights))
        kept = inputs.kept.cpu().numpy()
        return Prepared(
            inputs,
            event=batch.event.index_select(0, inputs.kept),
            momentum=tensor(np.stack(flat.transverse, 1)[kept] * weights[kept, None]),
            is_hadronic=tensor(~is_prompt(flat, weights, Clustering(flat, weights), _ISOLATION_RADIUS)[kept]),
            is_forward=tensor(is_forward(flat.eta[kept])),
            total=tensor(-missing(flat, weights)),
            width=tensor(np.sqrt(_LEAST_VARIANCE + flat.total(flat.pt * weights))),
            recoil=tensor(recoil),
            forward=tensor(forward),
        )

    def loss(self, batch: Prepared) -> Tensor:
        assert self.network.met is not None
        change = batch.momentum * (self.network.met(batch.inputs) - 1).unsqueeze(1)
        seen = batch.total.index_add(0, batch.event, change)
        error = ((seen - batch.recoil).square().sum(1) + 1).sqrt()
        size = batch.recoil.norm(dim=1).clamp(min=self.recipe.least_recoil)
        perpendicular = (seen[:, 0] * batch.recoil[:, 1] - seen[:, 1] * batch.recoil[:, 0]).abs() / size
        hadronic_change = torch.zeros_like(seen).index_add(0, batch.event, change * batch.is_hadronic.unsqueeze(1))
        response = ((batch.total + hadronic_change) * batch.recoil).sum(1) / size.square()

        forward_change = torch.zeros_like(seen).index_add(0, batch.event, change * batch.is_forward.unsqueeze(1))
        share, soft_pt = self.recipe.forward_response
        forward = (forward_change * batch.forward).sum(1) / (batch.forward.square().sum(1) + soft_pt**2).sqrt()
        hold = math.exp(self.recipe.response_hold * self._hold.offset(response.detach(), size))
        losses = error - math.pi / 2 * perpendicular.detach() * response / hold - share * forward
        return (losses * (size > self.recipe.least_recoil) / batch.width).mean()
