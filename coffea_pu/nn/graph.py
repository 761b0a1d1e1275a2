"""What a network sees: particles and edges as tensors."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from coffea_pu import neighbours


class Batch(NamedTuple):
    """The particles of several events, one event after the other."""

    pt: Tensor
    eta: Tensor
    phi: Tensor
    label: Tensor
    charge: Tensor
    pdg_id: Tensor
    puppi: Tensor
    """PUPPI weights without cuts, for the networks that take them; otherwise empty."""
    event: Tensor
    offsets: Tensor
    """Event i owns `offsets[i]:offsets[i + 1]`."""
    tracker_eta: Tensor
    """One value an event."""


class Graph(NamedTuple):
    """`neighbours.Neighbours` as tensors, with the particles that are its targets."""

    targets: Tensor
    offsets: Tensor
    source: Tensor
    target: Tensor
    delta_r: Tensor
    seam: Tensor


def head(graph: Graph, count: int) -> Graph:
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


def segment_sum(table: Tensor, offsets: Tensor, rows: Tensor | None = None, weights: Tensor | None = None) -> Tensor:
    """For each run of `offsets`, Σ weights[k] · table[rows[k]], without forming the terms. `rows` defaults to all."""
    if rows is None:
        rows = torch.arange(table.shape[0], dtype=offsets.dtype, device=table.device)
    return functional.embedding_bag(
        rows, table, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
    )


def run_sums(values: Tensor, offsets: Tensor) -> Tensor:
    """The sum of each run of a vector."""
    return torch.segment_reduce(values, "sum", offsets=offsets, unsafe=True)


def connect(batch: Batch, tier: Tensor, radii: list[float], targets: Tensor) -> Graph:
    """Run `neighbours.search` where the batch is: by numba on the CPU, by tensor operations elsewhere."""
    if batch.pt.is_cpu:
        arrays = (tensor.numpy() for tensor in (batch.eta, batch.phi, batch.event, tier))
        eta, phi, event, tiers = arrays
        found = neighbours.search(eta, phi, event, tiers, radii, targets.numpy())
        return Graph(targets, *map(torch.from_numpy, found))
    members, starts, counts = candidates(batch, tier, radii, [phi_rows(radius) for radius in radii], targets)
    owner = batch.event[targets].repeat_interleave(3 * len(radii))
    neighbours.check_pairs(int(counts.new_zeros(len(batch.tracker_eta)).index_add_(0, owner, counts).max()))
    return compare(batch, tier, radii, targets, members, starts, counts)


def phi_rows(radius: float) -> int:
    """How many strips in φ are each at least `radius` wide: three or more, for a radius up to 2."""
    return min(int(2 * math.pi / (radius * neighbours.SLACK)), 256)


def candidates(
    batch: Batch, tier: Tensor, radii: list[float], rows: list[int], targets: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Sort the sources by event, tier, φ strip and η; give each target the runs of them that can be in reach."""
    device = batch.pt.device
    strips, reach = torch.tensor(rows, device=device), torch.tensor(radii, device=device).double() + 1e-4
    across = (batch.phi.double() + math.pi) / (2 * math.pi)
    # One double holds the whole sort key: strips lie 64 apart, and |η| is below 20.
    along = batch.event.double() * (len(rows) * 256 * 64) + batch.eta.double()

    members = torch.nonzero(tier >= 0).squeeze(1)
    own = tier[members].long()
    strip = torch.minimum((across[members] * strips[own]).long(), strips[own] - 1)
    keys, order = torch.sort(along[members] + (own * 256 + strip) * 64, stable=True)

    steps = torch.arange(3, device=device)
    strip = torch.minimum((across[targets].unsqueeze(1) * strips).long(), strips - 1)
    strip = (strip.unsqueeze(2) + steps - 1) % strips.unsqueeze(1)
    centre = along[targets].view(-1, 1, 1) + (torch.arange(len(rows), device=device).unsqueeze(1) * 256 + strip) * 64
    starts = torch.searchsorted(keys, centre - reach.unsqueeze(1))
    counts = torch.searchsorted(keys, centre + reach.unsqueeze(1)) - starts
    return members[order], starts.flatten(), counts.flatten()


def compare(
    batch: Batch, tier: Tensor, radii: list[float], targets: Tensor, members: Tensor, starts: Tensor, counts: Tensor
) -> Graph:
    """Keep the candidates within reach. The arithmetic is numba's, step for step, so both find the same edges."""
    device = batch.pt.device
    run = torch.repeat_interleave(counts)
    source = members[torch.arange(len(run), device=device) + (starts + counts - torch.cumsum(counts, 0))[run]]
    target = torch.div(run, 3 * len(radii), rounding_mode="floor")
    own = targets[target]
    phi, own_phi = batch.phi[source], batch.phi[own]
    turns = torch.round((phi - own_phi) / (2 * math.pi))
    d_eta, d_phi = batch.eta[source] - batch.eta[own], phi - 2 * math.pi * turns - own_phi
    squared = d_eta * d_eta + d_phi * d_phi
    limit = torch.tensor(radii, device=device, dtype=torch.float32).square()[tier[source].long()]
    keep = torch.nonzero((squared < limit) & (source != own)).squeeze(1)
    target = target[keep]
    offsets = torch.searchsorted(target, torch.arange(len(targets) + 1, device=device))
    seam = torch.nonzero(turns[keep]).squeeze(1)
    return Graph(targets, offsets.int(), source[keep].int(), target.int(), squared[keep].sqrt(), seam.int())
