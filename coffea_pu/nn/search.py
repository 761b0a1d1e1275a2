"""The networks' radius search: by numba on a CPU, and by tensor operations on a GPU and in an export."""

import math
from collections.abc import Sequence
from typing import Final

import torch
from torch import Tensor

from coffea_pu import neighbours
from coffea_pu.nn.graph import Batch, Graph
from coffea_pu.nn.native import Native


class Search(Native):
    """Edges from every source within `radii[tier]` to each of `targets`. A negative tier is nobody's source."""

    MAX_PAIRS: Final[int] = neighbours.MAX_PAIRS
    TOO_DENSE: Final[str] = neighbours.TOO_DENSE

    def __init__(self, radii: Sequence[float]) -> None:
        super().__init__()
        if not all(0.01 <= radius <= 2 for radius in radii):
            raise ValueError(f"radii must lie between 0.01 and 2, got {radii}")
        self.radii = [float(radius) for radius in radii]
        self.rows = [phi_rows(radius) for radius in radii]

    def forward(self, batch: Batch, tier: Tensor, targets: Tensor) -> Graph:
        return self.among(batch.eta, batch.phi, batch.event, tier, targets)

    def among(self, eta: Tensor, phi: Tensor, event: Tensor, tier: Tensor, targets: Tensor) -> Graph:
        if self.native:
            return _by_numba(eta, phi, event, tier, self.radii, targets)
        members, starts, counts = candidates(eta, phi, event, tier, self.radii, self.rows, targets)
        if int(counts.sum()) > self.MAX_PAIRS:  # a GPU's batch may hold more, but no event of it
            of_target = counts.view(targets.shape[0], -1).sum(1)
            pairs = int(counts.new_zeros(int(event.max()) + 1).index_add_(0, event[targets], of_target).max())
            if pairs > self.MAX_PAIRS:
                raise ValueError(self.TOO_DENSE.format(pairs, self.MAX_PAIRS))
        return compare(eta, phi, tier, self.radii, targets, members, starts, counts)


@torch.jit.ignore
def _by_numba(eta: Tensor, phi: Tensor, event: Tensor, tier: Tensor, radii: list[float], targets: Tensor) -> Graph:
    found = neighbours.search(eta.numpy(), phi.numpy(), event.numpy(), tier.numpy(), radii, targets.numpy())
    return Graph(targets, *map(torch.from_numpy, found))


def phi_rows(radius: float) -> int:
    """How many strips in φ are each at least `radius` wide: three or more, for a radius up to 2."""
    return min(int(2 * math.pi / (radius * neighbours.SLACK)), 256)


def candidates(
    eta: Tensor, phi: Tensor, event: Tensor, tier: Tensor, radii: list[float], rows: list[int], targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the sources by event, tier, φ strip and η; give each target the runs of them that can be in reach."""
    device = eta.device
    strips, reach = torch.tensor(rows, device=device), torch.tensor(radii, device=device).double() + 1e-4
    turn = (phi.double() + math.pi) / (2 * math.pi)
    # One double holds the whole sort key: strips lie 64 apart, and |η| is below 20.
    key = event.double() * (len(rows) * 256 * 64) + eta.double()

    members = torch.nonzero(tier >= 0).squeeze(1)
    member_tier = tier[members].long()
    strip = torch.minimum((turn[members] * strips[member_tier]).long(), strips[member_tier] - 1)
    keys, order = torch.sort(key[members] + (member_tier * 256 + strip) * 64, stable=True)

    steps = torch.arange(3, device=device)
    strip = torch.minimum((turn[targets].unsqueeze(1) * strips).long(), strips - 1)
    strip = (strip.unsqueeze(2) + steps - 1) % strips.unsqueeze(1)
    centre = key[targets].view(-1, 1, 1) + (torch.arange(len(rows), device=device).unsqueeze(1) * 256 + strip) * 64
    starts = torch.searchsorted(keys, centre - reach.unsqueeze(1))
    counts = torch.searchsorted(keys, centre + reach.unsqueeze(1)) - starts
    return members[order], starts.flatten(), counts.flatten()


def compare(
    eta: Tensor,
    phi: Tensor,
    tier: Tensor,
    radii: list[float],
    targets: Tensor,
    members: Tensor,
    starts: Tensor,
    counts: Tensor,
) -> Graph:
    """Keep the candidates within reach. The arithmetic is numba's, step for step, so both find the same edges."""
    device = eta.device
    run = torch.repeat_interleave(counts)
    source = members[torch.arange(len(run), device=device) + (starts + counts - torch.cumsum(counts, 0))[run]]
    target = torch.div(run, 3 * len(radii), rounding_mode="floor")
    centre = targets[target]
    source_phi, target_phi = phi[source], phi[centre]
    turns = torch.round((source_phi - target_phi) / (2 * math.pi))
    d_eta, d_phi = eta[source] - eta[centre], source_phi - 2 * math.pi * turns - target_phi
    squared = d_eta * d_eta + d_phi * d_phi
    limit = torch.tensor(radii, device=device, dtype=torch.float32).square()[tier[source].long()]
    keep = torch.nonzero((squared < limit) & (source != centre)).squeeze(1)
    target = target[keep]
    offsets = torch.searchsorted(target, torch.arange(len(targets) + 1, device=device))
    seam = torch.nonzero(turns[keep]).squeeze(1)
    return Graph(targets, offsets.int(), source[keep].int(), target.int(), squared[keep].sqrt(), seam.int())
