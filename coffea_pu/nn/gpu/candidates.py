"""The first half of the search: for each target, the runs of sources that can be in reach."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from coffea_pu.kernels import tiles
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.search import Search, candidates

_RUNS_PER_TIER = 3  # a target's own strip of φ, and those beside it


class Candidates(NamedTuple):
    """What the kernel takes in place of a `Graph`.

    Attributes:
        targets: Indices of particles.
        eta, phi: Of every particle.
        members, member_eta, member_phi: The sources, sorted by event, tier, strip of φ and cell of η.
        starts, counts: [target, run]: the stretches of `members` that hold all the sources in reach, and some more.
        inverse_area: For each run, 1 / radius² of its tier.
    """

    targets: Tensor
    eta: Tensor
    phi: Tensor
    members: Tensor
    member_eta: Tensor
    member_phi: Tensor
    starts: Tensor
    counts: Tensor
    inverse_area: Tensor


class CandidateSearch(nn.Module):
    """Stands in for a `Search`. Its memory grows only with the particles, so it has the limit of the CPU's tiles."""

    def __init__(self, search: Search) -> None:
        super().__init__()
        self.radii = search.radii
        self.rows = search.rows
        self.inverse_area = nn.Buffer(torch.tensor(search.radii).repeat_interleave(_RUNS_PER_TIER) ** -2)

    def forward(self, batch: Batch, tier: Tensor, targets: Tensor) -> Candidates:
        return self.among(batch.eta, batch.phi, batch.event, len(batch.tracker_eta), tier, targets)

    def among(self, eta: Tensor, phi: Tensor, event: Tensor, events: int, tier: Tensor, targets: Tensor) -> Candidates:
        members, starts, counts = candidates(eta, phi, event, events, tier, self.radii, self.rows, targets)
        if counts.sum() > tiles.MAX_PAIRS:  # or else no event can be over the limit
            self._check(counts, event[targets], events)
        return Candidates(
            targets, eta, phi, members.int(), eta[members], phi[members], starts, counts, self.inverse_area
        )

    def _check(self, counts: Tensor, target_event: Tensor, events: int) -> None:
        """As on a CPU, the limit is on one event's pairs with the sources of one tier."""
        by_tier = counts.view(len(counts), -1, _RUNS_PER_TIER).sum(2)
        pairs = by_tier.new_zeros(events, len(self.radii)).index_add_(0, target_event, by_tier)
        if pairs.max() > tiles.MAX_PAIRS:
            raise RuntimeError(tiles.TOO_DENSE)
