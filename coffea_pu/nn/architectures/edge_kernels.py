"""The sums over edges of the paper's layer. Two steps take torch several passes, so CPU inference has numba's."""

import math

import numpy as np
import torch
from torch import Tensor

from coffea_pu.kernels.jit import kernel
from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.graph import Graph, run_sums, segment_sum
from coffea_pu.nn.native import Native


class EdgeKernels(Native):
    trainable = False

    def forward(
        self, nodes: Tensor, of_source: Tensor, of_target: Tensor, w_phi: Tensor, w_r: Tensor, graph: Graph
    ) -> tuple[Tensor, Tensor]:
        """For each target, Σ g · nodes[source] and Σ g ΔR, where g = σ(of_source + of_target + w_r ΔR).

        The last but one column of `nodes` is φ, of which `of_source` holds `w_phi` times. On an edge that crosses
        φ = ±π, the source's φ is turned by 2π to lie beside the target's.
        """
        seam = graph.seam.long()
        crossing = graph.target.index_select(0, seam).long()
        turn = (2 * math.pi) * nodes.index_select(0, graph.targets.index_select(0, crossing))[:, -2].sign()
        gate = self.linear(of_source, of_target, w_r, graph).scatter_add_(0, seam, turn * w_phi).sigmoid_()
        sums = segment_sum(nodes, graph.offsets, graph.source, gate)
        sums[:, -2].scatter_add_(0, crossing, turn * gate.index_select(0, seam))
        return sums, self.distance(gate, graph)

    def linear(self, of_source: Tensor, of_target: Tensor, slope: Tensor, graph: Graph) -> Tensor:
        """For each edge, its source's term plus its target's term plus `slope` · ΔR."""
        if self.native:
            return _native_linear(of_source, of_target, slope, graph.offsets, graph.source, graph.delta_r)
        terms = of_source.index_select(0, graph.source).add_(of_target.index_select(0, graph.target))
        return terms.addcmul_(graph.delta_r, slope)

    def distance(self, weights: Tensor, graph: Graph) -> Tensor:
        """For each target, Σ weight · ΔR over its edges."""
        if self.native:
            return _native_distance(weights, graph.offsets, graph.delta_r)
        return run_sums(weights * graph.delta_r, graph.offsets)


@torch.jit.ignore
def _native_linear(
    of_source: Tensor, of_target: Tensor, slope: Tensor, offsets: Tensor, source: Tensor, delta_r: Tensor
) -> Tensor:
    return torch.from_numpy(_linear(*map(Tensor.numpy, (of_source, of_target, slope, offsets, source, delta_r))))


@torch.jit.ignore
def _native_distance(weights: Tensor, offsets: Tensor, delta_r: Tensor) -> Tensor:
    return torch.from_numpy(_distance(*map(Tensor.numpy, (weights, offsets, delta_r))))


@kernel
def _linear(of_source: Array, of_target: Array, slope: Array, offsets: Array, source: Array, delta_r: Array) -> Array:
    terms, factor = np.empty_like(delta_r), slope[0]
    for k, target_term in enumerate(of_target):
        for edge in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            terms[edge] = of_source[np.uint32(source[edge])] + target_term + factor * delta_r[edge]
    return terms


@kernel
def _distance(weights: Array, offsets: Array, delta_r: Array) -> Array:
    sums = np.empty(len(offsets) - 1, np.float32)
    for k in range(len(sums)):
        total = np.float32(0)
        for edge in range(np.uint64(offsets[k]), np.uint64(offsets[k + 1])):
            total += weights[edge] * delta_r[edge]
        sums[k] = total
    return sums
