"""The networks' radius search: by numba on a CPU, and by tensor operations on a GPU and in an export."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from coffea_pu.kernels import neighbours
from coffea_pu.nn.checks import checked
from coffea_pu.nn.graph import Batch, Graph, offsets_of
from coffea_pu.nn.native import Native


class Search(Native):
    """Edges from every source within `radii[tier]` to each of `targets`. A negative tier is nobody's source.

    An event with more than `max_pairs` candidates is refused. A network sets it so that its edges take 1 GB at most.
    """

    def __init__(self, radii: Sequence[float], max_pairs: int = neighbours.MAX_PAIRS) -> None:
        super().__init__()
        if not all(0.01 <= radius <= 2 for radius in radii):
            raise ValueError(f"radii must lie between 0.01 and 2, got {radii}")
        self.radii = [float(radius) for radius in radii]
        self.max_pairs, self.too_dense = max_pairs, neighbours.too_dense(max_pairs)
        self.rows = [phi_rows(radius) for radius in radii]

    def forward(self, batch: Batch, tier: Tensor, targets: Tensor) -> Graph:
        return self.among(batch.eta, batch.phi, batch.event, batch.tracker_eta.shape[0], tier, targets)

    def among(self, eta: Tensor, phi: Tensor, event: Tensor, events: int, tier: Tensor, targets: Tensor) -> Graph:
        if self.native:
            return _by_numba(eta, phi, event, tier, self.radii, targets, self.max_pairs)
        members, starts, counts = candidates(eta, phi, event, events, tier, self.radii, self.rows, targets)
        # A GPU's batch may hold more pairs than the limit, but no event of it.
        pairs = counts.new_zeros(events).scatter_add(0, event.index_select(0, targets).long(), counts.sum(1))
        counts = checked(counts, pairs > self.max_pairs, self.too_dense)
        return compare(eta, phi, tier, self.radii, targets, members, starts, counts)

    def head(self, graph: Graph, count: int) -> Graph:
        """The edges of the first `count` targets."""
        edges = int(graph.offsets[count])
        return Graph(
            graph.targets[:count],
            graph.offsets[: count + 1],
            graph.source[:edges],
            graph.target[:edges],
            graph.delta_r[:edges],
            graph.seam[: int(torch.searchsorted(graph.seam, edges))],
        )


@torch.jit.ignore
def _by_numba(
    eta: Tensor, phi: Tensor, event: Tensor, tier: Tensor, radii: list[float], targets: Tensor, limit: int
) -> Graph:
    found = neighbours.search(eta.numpy(), phi.numpy(), event.numpy(), tier.numpy(), radii, targets.numpy(), limit)
    return Graph(targets, *map(torch.from_numpy, found))


def phi_rows(radius: float) -> int:
    """How many strips in φ are each at least `radius` wide: three or more, for a radius up to 2."""
    return min(int(2 * math.pi / (radius * neighbours.SLACK)), 64)


def eta_cell(eta: Tensor) -> Tensor:
    """One of 128 cells in η, of which the outermost reach to infinity."""
    return (eta * 12 + 64).clamp(0, 127).long()


def occupancy(cell: Tensor, cells: int) -> Tensor:
    return cell.new_zeros(cells).scatter_add(0, cell, torch.ones_like(cell))


def candidates(
    eta: Tensor,
    phi: Tensor,
    event: Tensor,
    events: int,
    tier: Tensor,
    radii: list[float],
    rows: list[int],
    targets: Tensor,
) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the sources by event, tier, φ strip and η cell; give each target a row of the runs that can be in reach."""
    turn, origin = (phi + math.pi) / (2 * math.pi), event.long() * (sum(rows) * 128)
    members = torch.nonzero(tier >= 0).squeeze(1)
    member_tier, member_turn = tier.index_select(0, members), turn.index_select(0, members)
    target_eta, target_turn, target_origin = [values.index_select(0, targets) for values in [eta, turn, origin]]
    cell = (origin + eta_cell(eta)).index_select(0, members)
    lowest, highest = [], []
    for number, strips in enumerate(rows):
        before, reach = sum(rows[:number]), radii[number] + 1e-4
        cell = cell + ((member_turn * strips).clamp(max=strips - 1).long() + before) * 128 * (member_tier == number)
        home = (target_turn * strips).clamp(max=strips - 1).long()
        low, high = target_origin + eta_cell(target_eta - reach), target_origin + eta_cell(target_eta + reach) + 1
        for step in [strips - 1, 0, 1]:
            strip = ((home + step) % strips + before) * 128
            lowest.append(strip + low)
            highest.append(strip + high)
    first = offsets_of(occupancy(cell, events * sum(rows) * 128))
    starts, stops = [torch.stack([first.index_select(0, end) for end in ends], 1) for ends in [lowest, highest]]
    return members.index_select(0, torch.sort(cell, stable=True)[1]), starts, stops - starts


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
    device, runs = eta.device, 3 * len(radii)
    bounds, run = offsets_of(counts.flatten()), torch.repeat_interleave(counts.flatten())
    slot = torch.arange(run.shape[0], device=device) + (starts.flatten() - bounds[:-1]).index_select(0, run)
    source = members.index_select(0, slot)
    owner = torch.arange(targets.shape[0], dtype=torch.int32, device=device).unsqueeze(1).expand(-1, runs)
    target = owner.flatten().index_select(0, run)
    centre = targets.index_select(0, target)
    source_phi, target_phi = phi.index_select(0, source), phi.index_select(0, centre)
    turns = torch.round((source_phi - target_phi) / (2 * math.pi))
    d_eta = eta.index_select(0, source) - eta.index_select(0, centre)
    d_phi = source_phi - 2 * math.pi * turns - target_phi
    squared = d_eta * d_eta + d_phi * d_phi
    limit = torch.tensor(radii, device=device, dtype=torch.float32).square().index_select(0, tier.clamp(min=0).long())
    inside = (squared < limit.index_select(0, source)) & (source.int() != centre)
    keep = torch.nonzero(inside).squeeze(1)
    offsets = offsets_of(inside.int()).index_select(0, offsets_of(counts.sum(1)))
    source, target, squared, turns = [values.index_select(0, keep) for values in [source, target, squared, turns]]
    return Graph(targets, offsets.int(), source.int(), target, squared.sqrt(), torch.nonzero(turns).squeeze(1).int())
