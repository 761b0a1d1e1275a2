"""How the default architecture is trained: on tracks as they are, on masked and decayed ones, and on balance."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from coffea_pu.events import Array, Events
from coffea_pu.labels import LV
from coffea_pu.nn.context import Context, Terms
from coffea_pu.nn.graph import connect
from coffea_pu.training import decays, losses
from coffea_pu.training.balance_loss import Balance, has_calorimeter
from coffea_pu.training.cones import Cones
from coffea_pu.training.store import Store

TRACK_SHARE = 0.3
"""With the masked tracks, about as many as the event has neutrals."""

JET_PT, JET_MASS = (0.003, 0.06), (0.015, 0.17)
"""The weight of each jet term in the loss, and the relative error at which it starts to level off."""

BALANCE = 0.02
RESTRAINT = np.array([1.0, 0.001])
"""On the detector term inside the tracker, without a calorimeter and with one: without, the tracks say nearly all."""


@dataclass
class LeaveOneOut:
    network: Context
    store: Store
    supervised: bool
    balance: bool
    batch_events: int = 8
    _balance: Balance = field(default_factory=Balance)

    def __call__(self, which: Array, rng: np.random.Generator) -> Tensor | None:
        # The multipliers change the balance loss from epoch to epoch, so it has no say in the choice between them.
        if not (self.balance and torch.is_grad_enabled()):
            return self._labels(self.store.get(which), rng)
        # An event has two thousand labels but one balance, so the labels of half of the events are plenty.
        labels = self._labels(self.store.get(which[::2]), rng)
        return BALANCE * self._momentum(which) + (0 if labels is None else labels)

    def _terms(self, events: Events, particles: Array) -> Terms:
        batch = losses.inputs(self.network, events)
        tier, targets = self.network.plan(batch, batch.event.new_tensor(particles))
        return self.network.terms(batch, connect(batch, tier, self.network.radii, targets))

    def _labels(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        """Cross-entropy, and the errors that the guesses make in the pT and mass of jets."""
        question = losses.from_truth(events) if self.supervised else decays.decayed(events, rng)
        events, known = question.events, (question.events.label == LV).astype(np.float32)
        known[question.particles] = question.answers
        asked = np.zeros(len(known), bool) if self.supervised else decays.hadrons(events, TRACK_SHARE, rng)
        asked[question.particles] = True
        if not asked.any():
            return None
        particles = np.flatnonzero(asked | events.unlabelled)
        track, neutral, detector, _ = self._terms(events, particles)
        # Truth and balance disagree about towers. If both taught the detector term, the other terms would run away.
        guesses = track + neutral + (detector if self.supervised and not self.balance else 0)
        answers, scored = guesses.new_tensor(known[particles]), torch.as_tensor(asked[particles], device=guesses.device)
        importance = guesses.new_tensor(events.flat.pt[particles].clip(0.3, 10)) * scored
        entropy = functional.binary_cross_entropy_with_logits(guesses, answers, importance, reduction="sum")

        # The jets that the labels give, against those that the guesses give. Real neutrals are the same in both.
        others = (track + neutral + detector).detach().sigmoid()
        right, guessed = (
            _weights(events, particles, torch.where(scored, own, others)) for own in (answers, guesses.sigmoid())
        )
        cones = Cones.around_jets(events, right.cpu().numpy())
        differences = map(torch.sub, cones.log_pt_and_mass(guessed), cones.log_pt_and_mass(right))
        errors = zip((JET_PT, JET_MASS), differences, strict=True)
        jets = sum(weight * (error / width).square().log1p().sum() for (weight, width), error in errors)
        return entropy / importance.sum() + jets / (2 * len(events))

    def _momentum(self, which: Array) -> Tensor:
        events, rows = self.store.get(which), self.store.index[which]
        particles = np.flatnonzero(events.unlabelled)
        track, neutral, detector, _ = self._terms(events, particles)
        weights = _weights(events, particles, ((track + neutral).detach() + detector).sigmoid())
        event = events.flat.event[particles]
        inside = np.abs(events.flat.eta[particles]) < events.tracker_eta[event]
        strength = RESTRAINT[has_calorimeter(events).astype(int)][event] * inside / max(len(inside), 1)
        restraint = detector.square() @ detector.new_tensor(strength)
        return self._balance(events, weights, rows["balanced"], rows["hidden"].copy()) + restraint


def _weights(events: Events, particles: Array, values: Tensor) -> Tensor:
    """A weight for every particle: `values` for these, and their labels for the others."""
    return values.new_tensor(events.label == LV).index_copy(0, torch.as_tensor(particles, device=values.device), values)
