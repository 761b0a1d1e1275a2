"""The pT and mass of jets as differentiable functions of the weights: each jet is a cone about a fixed axis."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering, Jets
from coffea_pu.record.particles import Array, Particles, wrap_phi

_JET_PT, _JET_WEIGHT = 20.0, 0.15  # of the jets, and of the particles that find their axes


class Cones(NamedTuple):
    event: Array
    """Each cone's event."""
    cone: Array
    particle: Array
    momentum: Array
    """For each pair of `cone` and `particle`: (E, px, py, pz), turned and boosted so that the axis is along x."""

    @classmethod
    def around(cls, jets: Jets, flat: Particles, among: Array) -> Cones:
        """The particles in the mask `among` that lie around each jet's axis."""
        index = np.flatnonzero(among)
        place, offsets = flat.where(among).locate(jets.event)
        particle, cone = index[place], np.repeat(np.arange(len(jets.pt)), np.diff(offsets))
        d_eta, d_phi = flat.eta[particle] - jets.eta[cone], wrap_phi(flat.phi[particle] - jets.phi[cone])
        near = np.hypot(d_eta, d_phi) < DEFAULT_RADIUS
        cone, particle, d_eta, d_phi = cone[near], particle[near], d_eta[near], d_phi[near]
        directions = np.stack([np.cosh(d_eta), np.cos(d_phi), np.sin(d_phi), np.sinh(d_eta)], 1)
        return cls(jets.event, cone, particle, flat.pt[particle, None] * directions)

    def log_pt_and_mass(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Each with 1 GeV added in quadrature, which keeps the logarithms finite."""
        momentum, cone, particle = (
            torch.as_tensor(values, device=weights.device) for values in (self.momentum, self.cone, self.particle)
        )
        weighted = weights.index_select(0, particle)[:, None] * momentum
        total = momentum.new_zeros(len(self.event), 4).index_add(0, cone, weighted).square()
        mass_squared = (total[:, 0] - total[:, 1:].sum(1)).clamp(min=0)
        return (total[:, 1] + total[:, 2]).log1p() / 2, mass_squared.log1p() / 2


def jet_errors(flat: Particles, weights: Tensor, target: Tensor, terms: Iterable[tuple[float, float]]) -> Tensor:
    """Per event, how far `weights` move the jets that the `target` weights give.

    `terms` has a weight and a relative width for pT, and for mass. Each counts as ln(1 + (error / width)²).
    """
    known = target.cpu().numpy()
    jets = Clustering(flat, known * (known > _JET_WEIGHT)).jets(DEFAULT_RADIUS, _JET_PT)
    cones = Cones.around(jets, flat, (known + weights.detach().cpu().numpy()) > 0)
    errors = map(torch.sub, cones.log_pt_and_mass(weights), cones.log_pt_and_mass(target), strict=True)
    losses = [share * (e / width).square().log1p().sum() for (share, width), e in zip(terms, errors, strict=True)]
    return torch.stack(losses).sum().float() / len(flat)
