"""Momentum balance: where nothing invisible was made, the weighted transverse momenta must add up to zero.

That alone would shrink all weights, so two constraints hold the scale. Each has a Lagrange multiplier, which
climbs for as long as its constraint is broken.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from coffea_pu.events import Array, Events
from coffea_pu.labels import LV, PU
from coffea_pu.nn.context import SOFT_PT
from coffea_pu.training.cones import Cones

WIDTH = 15.0
"""GeV: a typical imbalance, in an event whose LV tracks carry 120 GeV."""

TAILS = 4
"""Degrees of freedom of Student's t, whose heavy tails let events with a neutrino count for little."""

DIJET_WEIGHT = 0.5  # a dijet balances at any scale, so it says less than a Z
Z_PT = 40.0
LEAST_RESPONSE = np.array([0.945, 0.947])
"""Without a calorimeter and with one. The rest is lost to thresholds and the acceptance."""

FORWARD_PULL = 0.35
"""The share of the pull on the scale that acts beyond the tracker, where a higher weight lets in the most pileup."""

_SCALE_RATE, _FLAT_RATE, _AVERAGE_RATE = 0.05, 0.04, 0.003
_LIMIT = 25.0  # of a multiplier, so that a constraint that cannot be met does not drown the rest of the loss
_DENSITY_EDGES = (45, 200, 480, 950)  # PU tracks per unit of |η|: pileup of about 8, 35, 85 and 170


def has_calorimeter(events: Events) -> Array:
    """Per event, as the network tells it: by the share of soft particles."""
    flat = events.flat
    return flat.total((flat.pt > 0) & (flat.pt < SOFT_PT)) > 0.025 * flat.counts


@dataclass
class Balance:
    """The loss, and the state of its multipliers: one set for events with a calorimeter, and one for those without."""

    scale: Array = field(default_factory=lambda: np.zeros(2))
    flatness: Array = field(default_factory=lambda: np.zeros((2, len(_DENSITY_EDGES) + 1)))
    average_gain: Array = field(default_factory=lambda: np.full(2, 0.4))

    def __call__(self, events: Events, weights: Tensor, balanced: Array, hidden: Array) -> Tensor:
        """`hidden` is the (px, py) of each event's Z, whose muons the events no longer hold; zero without one."""
        flat, tensor = events.flat, weights.new_tensor
        momenta, event = tensor(np.stack(flat.transverse, 1)), torch.as_tensor(flat.event, device=weights.device)
        pull = tensor(np.where(np.abs(flat.eta) < flat.spread(events.tracker_eta), 1, FORWARD_PULL))
        # The two have the same value, and differ in their gradient.
        imbalance, pulled = (
            tensor(hidden).index_add(0, event, own[:, None] * momenta)
            for own in (weights, torch.lerp(weights.detach(), weights, pull))
        )
        variance = WIDTH**2 * (flat.total(flat.pt * (events.label == LV)) + 60) / 180
        surprise = (TAILS + 2) / 2 * (imbalance.square().sum(1) / tensor(TAILS * variance)).log1p()
        loss = surprise @ tensor(balanced * np.where(hidden.any(axis=1), 1, DIJET_WEIGHT))
        kind = has_calorimeter(events).astype(int)
        return (loss + self._scale(pulled, hidden, kind) + self._flatness(events, weights, kind)) / len(events)

    def _scale(self, imbalance: Tensor, hidden: Array, kind: Array) -> Tensor:
        """On average the recoil must make up `LEAST_RESPONSE` of the Z's pT."""
        z_pt = np.hypot(*hidden.T)
        z = np.flatnonzero(z_pt > Z_PT)
        excess = -(imbalance[z] * imbalance.new_tensor(hidden[z] / z_pt[z, None] ** 2)).sum(1)
        precision, value = np.minimum(z_pt[z] / 80, 1.5), excess.detach().cpu().numpy()
        np.add.at(self.scale, kind[z], _SCALE_RATE * precision * (LEAST_RESPONSE[kind[z]] - 1 - value.clip(-0.4, 0.4)))
        self.scale = self.scale.clip(0, _LIMIT)
        return -excess.clamp(-0.6, 0.6) @ excess.new_tensor(self.scale[kind[z]] * precision)

    def _flatness(self, events: Events, weights: Tensor, kind: Array) -> Tensor:
        """What the neutrals add to a jet of LV tracks must not depend on the pileup, though towers merge with it."""
        tracks = (events.label == LV).astype(np.float32)
        cones = Cones.around_jets(events, tracks)
        gain = (cones.log_pt_and_mass(weights)[0] - cones.log_pt_and_mass(weights.new_tensor(tracks))[0]).float()
        density = events.flat.total((events.label == PU) & (events.flat.pt >= SOFT_PT)) / events.tracker_eta
        kind, level = kind[cones.event], np.digitize(density, _DENSITY_EDGES)[cones.event]
        excess = (gain.detach().cpu().numpy().clip(0, 1.2) - self.average_gain[kind]) * (level > 0) * kind
        np.add.at(self.average_gain, kind, _AVERAGE_RATE * excess)
        np.add.at(self.flatness, (kind, level), _FLAT_RATE * excess)
        self.flatness = self.flatness.clip(-_LIMIT, _LIMIT)
        return gain @ gain.new_tensor(self.flatness[kind, level])
