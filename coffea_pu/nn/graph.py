"""What a network sees: particles and edges as tensors."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional


class Batch(NamedTuple):
    """The particles of several events, one event after the other, as tensors.

    Attributes:
        pt, eta, phi, label: One value a particle.
        columns: The other columns that the network's features declare, by their names in `events.particles`.
        event: Each particle's event.
        offsets: Event i owns `offsets[i]:offsets[i + 1]`.
        tracker_eta: One value an event.

    Example:
        >>> def is_negative(batch: pu.extend.Batch):
        ...     return batch.columns["charge"] < 0
    """

    pt: Tensor
    eta: Tensor
    phi: Tensor
    label: Tensor
    columns: dict[str, Tensor]
    event: Tensor
    offsets: Tensor
    tracker_eta: Tensor


class Graph(NamedTuple):
    """`neighbours.Neighbours` as tensors, with the particles that are its targets."""

    targets: Tensor
    offsets: Tensor
    source: Tensor
    target: Tensor
    delta_r: Tensor
    seam: Tensor


def offsets_of(counts: Tensor) -> Tensor:
    """Where runs of these lengths start, and where the last one ends."""
    return torch.cat([counts.new_zeros(1), counts]).cumsum(0, dtype=counts.dtype)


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
