"""The pT and mass of jets as differentiable functions of the weights: each jet is a cone about a fixed axis."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from coffea_pu.events import Array, Events, wrap_phi
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering

_MIN_PT, _MIN_WEIGHT, _MOST_JETS = 20.0, 0.15, 3


class Cones(NamedTuple):
    event: Array
    """Each cone's event."""
    cone: Array
    particle: Array
    momentum: Array
    """For each pair of `cone` and `particle`: (E, px, py, pz), turned and boosted so that the axis is along x."""

    @classmethod
    def around_jets(cls, events: Events, weights: Array) -> "Cones":
        """The cones of the hardest jets that these weights give inside the tracker."""
        flat = events.flat
        jets = Clustering(flat, weights * (weights > _MIN_WEIGHT)).jets(DEFAULT_RADIUS, _MIN_PT)
        rank = np.arange(len(jets.pt)) - jets.offsets[jets.event]
        kept = np.flatnonzero(
            (np.abs(jets.eta) + DEFAULT_RADIUS < events.tracker_eta[jets.event]) & (rank < _MOST_JETS)
        )
        particle, offsets = flat.locate(jets.event[kept])
        cone = np.repeat(np.arange(len(kept)), np.diff(offsets))
        d_eta = flat.eta[particle] - jets.eta[kept][cone]
        band = np.flatnonzero((np.abs(d_eta) < DEFAULT_RADIUS) & (flat.pt[particle] > 0))
        d_phi = wrap_phi(flat.phi[particle[band]] - jets.phi[kept][cone[band]])
        near = np.hypot(d_eta[band], d_phi) < DEFAULT_RADIUS
        cone, particle, d_eta, d_phi = cone[band[near]], particle[band[near]], d_eta[band[near]], d_phi[near]
        directions = np.stack([np.cosh(d_eta), np.cos(d_phi), np.sin(d_phi), np.sinh(d_eta)], 1)
        return cls(jets.event[kept], cone, particle, flat.pt[particle, None] * directions)

    def log_pt_and_mass(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Each with 1 GeV added in quadrature, which keeps the logarithms finite."""
        momentum, cone = (torch.as_tensor(values, device=weights.device) for values in (self.momentum, self.cone))
        total = (
            momentum.new_zeros(len(self.event), 4).index_add(0, cone, weights[self.particle, None] * momentum).square()
        )
        mass_squared = (total[:, 0] - total[:, 1:].sum(1)).clamp(min=0)
        return (total[:, 1] + total[:, 2]).log1p() / 2, mass_squared.log1p() / 2
