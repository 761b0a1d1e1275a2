"""The search and the sums over neighbours as dense tensors, which ONNX Runtime does several times faster than edges.

Sixteen targets that lie close together make a tile. The sources that can reach it are cut into blocks, and each block
meets its tile as one matrix of distances, so that a sum over neighbours is a product of matrices.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn

from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.architectures.edge_kernels import EdgeKernels
from coffea_pu.nn.architectures.two_layers import GatedLayer, TwoLayers
from coffea_pu.nn.checks import checked
from coffea_pu.nn.graph import Batch, offsets_of, run_sums
from coffea_pu.nn.network import Network
from coffea_pu.nn.radial_sums import RadialSums, radial_kernels
from coffea_pu.nn.search import Search, eta_cell, occupancy

_TILE, _BLOCK, _FAR = 16, 48, 1e3


def _take(values: Tensor, index: Tensor) -> Tensor:
    return values.index_select(0, index.flatten()).view(*index.shape, *values.shape[1:])


class Blocks(NamedTuple):
    """One tier's sources and the targets."""

    radius: float
    slot: Tensor
    """Each target's place among the tiles' rows."""
    tile: Tensor
    """Each block's tile; tile t owns the blocks `offsets[t]:offsets[t + 1]`."""
    offsets: Tensor
    source: Tensor
    """[block, source]"""
    turns: Tensor
    """[block, source]: how many times 2π must be taken from a source's φ."""
    squared: Tensor
    """[block, target, source]: ΔR², or a large number for padding and for a particle with itself."""

    def of_targets(self, values: Tensor) -> Tensor:
        """From one value a target to [block, target]."""
        rows = values.new_zeros((self.offsets.shape[0] - 1) * _TILE).scatter(0, self.slot, values)
        return rows.view(-1, _TILE).index_select(0, self.tile)

    def total(self, terms: Tensor) -> Tensor:
        """From [block, target, ...] to each target's sum."""
        return run_sums(terms, self.offsets).flatten(0, 1).index_select(0, self.slot)

    def inside(self) -> Tensor:
        return (self.squared < torch.tensor(self.radius).square()).float()


class TiledGraph(NamedTuple):
    targets: Tensor
    tiers: list[Blocks]

    @property
    def offsets(self) -> Tensor:
        """As if the edges were listed."""
        return offsets_of(torch.stack([tier.total(tier.inside().sum(2)) for tier in self.tiers]).sum(0).int())


class TiledSearch(nn.Module):
    def __init__(self, search: Search) -> None:
        super().__init__()
        self.radii, self.rows = search.radii, search.rows
        self.max_pairs, self.too_dense = search.max_pairs, search.too_dense

    def forward(self, batch: Batch, tier: Tensor, targets: Tensor) -> TiledGraph:
        return self.among(batch.eta, batch.phi, batch.event, batch.tracker_eta.shape[0], tier, targets)

    def among(self, eta: Tensor, phi: Tensor, event: Tensor, events: int, tier: Tensor, targets: Tensor) -> TiledGraph:
        tier = tier.int()  # older runtimes do no arithmetic on bytes
        tiers = [
            self._blocks(
                eta, phi, event.long(), events, torch.nonzero(tier == number).squeeze(1), targets.long(), *size
            )
            for number, size in enumerate(zip(self.radii, self.rows, strict=True))
        ]
        return TiledGraph(targets, tiers)

    def head(self, graph: TiledGraph, count: int) -> TiledGraph:
        tiers = [tier._replace(slot=tier.slot.narrow(0, 0, count)) for tier in graph.tiers]
        return TiledGraph(graph.targets.narrow(0, 0, count), tiers)

    def _blocks(
        self,
        eta: Tensor,
        phi: Tensor,
        event: Tensor,
        events: int,
        sources: Tensor,
        targets: Tensor,
        radius: float,
        rows: int,
    ) -> Blocks:
        strip = event * rows + ((phi + math.pi) * (rows / (2 * math.pi))).clamp(max=rows - 1).long()
        cell = strip * 128 + eta_cell(eta)
        sources, ordered = (_take(each, torch.sort(_take(cell, each), stable=True)[1]) for each in (sources, targets))
        first = offsets_of(occupancy(_take(cell, sources), events * rows * 128))

        # Each strip's targets fill its tiles in the order of η. The last tile repeats the last target.
        in_strip = occupancy(_take(strip, targets), events * rows)
        bounds, tiles = offsets_of(in_strip), _parts(in_strip, _TILE)
        tile_strip, padding = torch.repeat_interleave(tiles), offsets_of(tiles) * _TILE - bounds
        tile_start = torch.arange(tile_strip.shape[0]) * _TILE
        rank = (tile_start - _take(padding, tile_strip)).unsqueeze(1) + torch.arange(_TILE)
        members = _take(ordered, torch.minimum(rank, _take(bounds, tile_strip + 1).unsqueeze(1) - 1))
        slots = torch.arange(ordered.shape[0]) + _take(padding, _take(strip, ordered))
        slot = torch.full_like(cell, -1).scatter(0, ordered, slots)
        tile_eta, tile_phi = _take(eta, members), _take(phi, members)

        # A tile's candidates are a run of sources in its own strip and in each next to it.
        low, high = eta_cell(tile_eta.amin(1) - (radius + 1e-4)), eta_cell(tile_eta.amax(1) + (radius + 1e-4)) + 1
        row, runs, count = tile_strip % rows, [], torch.zeros_like(low)
        for step in (rows - 1, 0, 1):
            origin = (tile_strip - row + (row + step) % rows) * 128
            start = _take(first, origin + low)
            runs.append((count, start - count))
            count = count + _take(first, origin + high) - start
        pairs = count.new_zeros(events).scatter_add(0, _take(event, members[:, 0]), count * _TILE)
        blocks = checked(_parts(count, _BLOCK), pairs > self.max_pairs, self.too_dense)
        tile, offsets = torch.repeat_interleave(blocks), offsets_of(blocks)

        def by_block(values: Tensor) -> Tensor:
            return _take(values, tile).unsqueeze(1)

        number = (torch.arange(tile.shape[0]).unsqueeze(1) - by_block(offsets)) * _BLOCK + torch.arange(_BLOCK)
        place, real = number + by_block(runs[0][1]), number < by_block(count)
        for (_, earlier), (begin, shift) in pairwise(runs):
            place = place + (number >= by_block(begin)) * by_block(shift - earlier)
        source = _take(sources, place * real)

        # The arithmetic is numba's, step for step, so both find the same neighbours.
        source_phi, centre = _take(phi, source), (row + 0.5) * (2 * math.pi / rows) - math.pi
        turns = torch.round((source_phi - by_block(centre)) / (2 * math.pi))
        d_eta = (_take(eta, source) + _FAR * ~real).unsqueeze(1) - _take(tile_eta, tile).unsqueeze(2)
        d_phi = (source_phi - 2 * math.pi * turns).unsqueeze(1) - _take(tile_phi, tile).unsqueeze(2)
        lane = (_take(slot, source) - by_block(tile_start)).flatten()
        itself = torch.nonzero((lane >= 0) & (lane < _TILE)).squeeze(1)
        itself = (itself - itself % _BLOCK) * _TILE + _take(lane, itself) * _BLOCK + itself % _BLOCK
        squared = (d_eta * d_eta + d_phi * d_phi).flatten().scatter(0, itself, _FAR).view(-1, _TILE, _BLOCK)
        return Blocks(radius, _take(slot, targets), tile, offsets, source, turns, squared)


def _parts(counts: Tensor, size: int) -> Tensor:
    return (counts / size).ceil().long()


class TiledRadialSums(nn.Module):
    def forward(self, table: Tensor, inverse_reach: Tensor, graph: TiledGraph) -> Tensor:
        sums = []
        for tier in graph.tiers:
            rows, kernels = _take(table, tier.source), radial_kernels(tier.squared * tier.radius**-2)
            sums.append(torch.cat([tier.total(kernel @ rows) for kernel in kernels], 1))
        return sum(sums[1:], sums[0])


class TiledEdgeKernels(nn.Module):
    def forward(
        self, nodes: Tensor, of_source: Tensor, of_target: Tensor, w_phi: Tensor, w_r: Tensor, graph: TiledGraph
    ) -> tuple[Tensor, Tensor]:
        [tier], turn = graph.tiers, 2 * math.pi * torch.eye(nodes.shape[1])[-2]
        turned = tier.source + (tier.turns.long() + 1) * nodes.shape[0]
        rows = _take(torch.cat([nodes + turn, nodes, nodes - turn]), turned)
        of_source = _take(of_source, tier.source) - 2 * math.pi * w_phi * tier.turns
        delta_r = tier.squared.sqrt()
        gate = (w_r * delta_r + of_source.unsqueeze(1) + tier.of_targets(of_target).unsqueeze(2)).sigmoid()
        gate = gate * tier.inside()
        return tier.total(gate @ rows), tier.total((gate * delta_r).sum(2))


def use_tiles(network: Network) -> None:
    """Swap these modules into a network that is known to use its graphs through them alone."""
    if type(network) is Cascade or (type(network) is TwoLayers and isinstance(network.first, GatedLayer)):
        for module in list(network.modules()):
            for name, child in module.named_children():
                if isinstance(child, Search):
                    setattr(module, name, TiledSearch(child))
                elif isinstance(child, RadialSums | EdgeKernels):
                    setattr(module, name, TiledRadialSums() if isinstance(child, RadialSums) else TiledEdgeKernels())
