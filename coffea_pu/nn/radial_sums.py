"""Sums over neighbours at four scales of distance: in torch, and as one pass of numba with its gradient."""

from typing import Any

import numba
import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from coffea_pu.kernels.jit import kernel
from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.graph import Graph, segment_sum
from coffea_pu.nn.native import Native

CHANNELS, SCALES = 8, 4


class RadialSums(Native):
    """For each target i, scale k and channel c: Σ_j K_k(x) · table[j, c], where x = ΔR_ij² / reach_j².

    K = (1 − x)₊² / (1 + 1600 x), (1 − 16 x)₊², (1 − 4 x)₊² and (1 − x)₊². All reach zero with the edge's end, so no
    sum jumps when rounding moves a neighbour across it.
    """

    def forward(self, table: Tensor, inverse_reach: Tensor, graph: Graph) -> Tensor:
        if self.native:
            return _native(table, inverse_reach, graph.offsets, graph.source, graph.delta_r)
        table = table.contiguous()
        x = (graph.delta_r * inverse_reach.index_select(0, graph.source)).square()
        return torch.cat([segment_sum(table, graph.offsets, graph.source, each) for each in radial_kernels(x)], 1)


def radial_kernels(x: Tensor) -> list[Tensor]:
    near, middle, far = [rest * rest for rest in [(1 - 16 * x).relu(), (1 - 4 * x).relu(), (1 - x).relu()]]
    return [far / (1 + 1600 * x), near, middle, far]


@torch.jit.ignore
def _native(table: Tensor, inverse_reach: Tensor, offsets: Tensor, source: Tensor, delta_r: Tensor) -> Tensor:
    return _Sums.apply(table, *map(Tensor.numpy, (inverse_reach, offsets, source, delta_r)))


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, inverse_reach: Array, offsets: Array, source: Array, delta_r: Array) -> Tensor:
        ctx.edges, ctx.sources = (_kernels(inverse_reach, source, delta_r), offsets, source), len(table)
        return torch.from_numpy(_gather(_rows(table.detach().numpy()), *ctx.edges))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return torch.from_numpy(_scatter(gradient.contiguous().numpy(), ctx.sources, *ctx.edges)), *[None] * 4


@kernel
def _kernels(inverse_reach: Array, source: Array, delta_r: Array) -> Array:
    kernels, zero, one = np.empty((SCALES, len(source)), np.float32), np.float32(0), np.float32(1)
    for edge in range(len(source)):
        kernels[0, edge] = delta_r[edge] * inverse_reach[np.uint32(source[edge])]
    for edge in range(len(source)):
        x = kernels[0, edge] * kernels[0, edge]
        near, middle, far = max(one - np.float32(16) * x, zero), max(one - np.float32(4) * x, zero), max(one - x, zero)
        kernels[0, edge] = far * far / (one + np.float32(1600) * x)
        kernels[1, edge], kernels[2, edge], kernels[3, edge] = near * near, middle * middle, far * far
    return kernels


@kernel
def _rows(table: Array) -> Array:
    """A copy in row order, several times faster than torch makes it of such short rows."""
    rows = np.empty((len(table), CHANNELS), np.float32)
    for row in range(len(table)):
        for channel in range(CHANNELS):
            rows[row, channel] = table[row, channel]
    return rows


@kernel
def _gather(table: Array, kernels: Array, offsets: Array, source: Array) -> Array:
    sums = np.zeros((len(offsets) - 1, SCALES * CHANNELS), np.float32)
    for target in range(len(sums)):
        for edge in range(np.uint64(offsets[target]), np.uint64(offsets[target + 1])):
            row = np.uint64(source[edge]) * np.uint64(CHANNELS)
            for scale in range(SCALES):
                _add_scaled(sums, target * SCALES * CHANNELS + scale * CHANNELS, table, row, kernels[scale, edge])
    return sums


@kernel
def _scatter(gradient: Array, sources: int, kernels: Array, offsets: Array, source: Array) -> Array:
    table = np.zeros((sources, CHANNELS), np.float32)
    for target in range(len(gradient)):
        for edge in range(np.uint64(offsets[target]), np.uint64(offsets[target + 1])):
            row = np.uint64(source[edge]) * np.uint64(CHANNELS)
            for scale in range(SCALES):
                _add_scaled(table, row, gradient, target * SCALES * CHANNELS + scale * CHANNELS, kernels[scale, edge])
    return table


@numba.extending.intrinsic
def _add_scaled(typing: Any, to: Any, to_place: Any, of: Any, of_place: Any, factor: Any) -> Any:
    """to.flat[to_place:][:8] += factor · of.flat[of_place:][:8] as one vector operation, which numba does not find."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector = ir.VectorType(ir.FloatType(), CHANNELS)
        arrays = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 2))
        target, source = (
            builder.bitcast(builder.gep(array.data, [place]), vector.as_pointer())
            for array, place in zip(arrays, arguments[1:4:2], strict=True)
        )
        first = builder.insert_element(vector(ir.Undefined), arguments[4], ir.IntType(32)(0))
        factors = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), CHANNELS)([0] * CHANNELS))
        term = builder.fmul(factors, builder.load(source, align=4))
        builder.store(builder.fadd(builder.load(target, align=4), term), target, align=4)

    return numba.void(to, to_place, of, of_place, factor), generate
