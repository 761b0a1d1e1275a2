"""Event-wide constituent subtraction (arXiv:1403.3108, 1905.03470): area subtraction, particle by particle."""

import math
from dataclasses import dataclass
from functools import lru_cache

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.kernels import neighbours
from coffea_pu.kernels.jit import kernel
from coffea_pu.methods import grid
from coffea_pu.methods.calling import weighing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, wrap_phi


@dataclass(frozen=True)
class ConstituentSubtraction:
    """After CHS, spread the median pT density ρ over ghosts, and cancel ghosts against nearby particles.

    Pairs are taken in the order of pT^`alpha` · ΔR (FastJet contrib's α is twice this one), and
    a particle's weight is the share of its pT that is left.
    ρ is found separately inside and beyond the tracker, because beyond it the charged pileup is still there.

    Args:
        max_distance: The largest ΔR between a particle and a ghost.
        alpha: The power of pT in the distance.
        ghost_area: The area of one ghost.
        grid_size: The size of the cells from which ρ is found.

    Example:
        >>> weights = pu.ConstituentSubtraction(max_distance=0.25)(events)
    """

    max_distance: float = 0.3
    alpha: float = 1.0
    ghost_area: float = 0.01
    grid_size: float = 0.6

    def __post_init__(self) -> None:
        if not (0.01 <= self.max_distance <= 2 and 0.001 <= self.ghost_area <= 1 and 0.05 <= self.grid_size <= 10):
            raise UserError(f"Expected max_distance in 0.01–2, ghost_area in 0.001–1, grid_size in 0.05–10: {self}")

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat = events.flat.where(events.unlabelled)
        left = flat.pt.astype(np.float64)
        for start, stop, tracker, edge in zip(
            flat.offsets[:-1], flat.offsets[1:], events.tracker_eta, events.max_eta, strict=True
        ):
            if stop > start:
                self._subtract(flat.rapidity[start:stop], flat.phi[start:stop], left[start:stop], tracker, edge)
        return events.weights_from(left / flat.pt)

    def _subtract(self, rapidity: Array, phi: Array, pt: Array, tracker: float, edge: float) -> None:
        """Take the pileup out of one event's `pt`, in place."""
        ghost_rapidity, ghost_phi = _ghosts(edge, math.sqrt(self.ghost_area))
        columns, rows = grid.shape(edge, self.grid_size)
        cells = grid.cell_values(rapidity, phi, pt, edge, self.grid_size, True).reshape(columns, rows)
        central = np.abs(_centres(-edge, edge, columns)) < tracker
        inside, beyond = (np.median(part if part.size else cells) for part in (cells[central], cells[~central]))
        ghost_pt = np.where(np.abs(ghost_rapidity) < tracker, inside, beyond) * cells.size / len(ghost_phi)

        tier = np.repeat(np.array([0, -1], np.int8), [len(ghost_pt), len(pt)])
        pairs = neighbours.search(
            np.concatenate([ghost_rapidity, rapidity]),
            np.concatenate([ghost_phi, phi]),
            np.zeros(len(tier), np.int32),
            tier,
            [self.max_distance],
            np.arange(len(ghost_pt), len(tier), dtype=np.int32),
        )
        distance = (pt**self.alpha).astype(np.float32)[pairs.target] * pairs.delta_r
        # Positive floats order as their bits do, and sorting keys is several times faster than argsort.
        keys = (distance.view(np.uint32).astype(np.uint64) << np.uint64(32)) | np.arange(len(distance), dtype=np.uint64)
        _cancel(np.sort(keys).astype(np.uint32), pairs.target, pairs.source, pt, ghost_pt)


def _centres(low: float, high: float, count: int) -> Array:
    return low + (np.arange(count) + 0.5) * (high - low) / count


@lru_cache(maxsize=8)
def _ghosts(edge: float, spacing: float) -> tuple[Array, Array]:
    columns, rows = grid.shape(edge, spacing)
    rapidity, phi = np.meshgrid(_centres(-edge, edge, columns), wrap_phi(_centres(0, 2 * math.pi, rows)))
    return rapidity.ravel().astype(np.float32), phi.ravel().astype(np.float32)


@kernel
def _cancel(order: Array, particle: Array, ghost: Array, pt: Array, ghost_pt: Array) -> None:
    for pair in order:
        i, j = np.uint32(particle[pair]), np.uint32(ghost[pair])
        cancelled = min(pt[i], ghost_pt[j])
        pt[i] -= cancelled
        ghost_pt[j] -= cancelled
