"""SoftKiller (arXiv:1407.0408)."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.kernels import order
from coffea_pu.kernels.jit import kernel
from coffea_pu.methods.calling import weighing
from coffea_pu.methods.grid import cell_values
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class SoftKiller:
    """Drop every particle up to the pT that leaves half of the cells of a grid empty.

    With `chs` the tracks keep their labels and only the other particles are seen, which calls for larger cells
    than the 0.4 of the original.

    Args:
        grid_size: The cells' size in rapidity and φ.
        chs: Apply it after charged hadron subtraction.

    Example:
        >>> pu.SoftKiller(grid_size=0.6).threshold(events).shape == (len(events),)
        True
    """

    grid_size: float = 0.7
    chs: bool = True

    def __post_init__(self) -> None:
        if not 0.05 <= self.grid_size <= 10:
            raise UserError(f"grid_size must lie between 0.05 and 10, got {self.grid_size}")

    def threshold(self, events: Events) -> Array:
        """Each event's pT threshold."""
        flat = events.flat
        pt = flat.pt * events.unlabelled if self.chs else flat.pt
        return _thresholds(flat.offsets, flat.rapidity, flat.phi, pt, events.max_eta, self.grid_size)

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat = events.flat
        above = flat.pt > flat.spread(self.threshold(events))
        return events.weights_from(above[events.unlabelled]) if self.chs else flat.jagged(above.astype(np.float32))


@kernel
def _thresholds(offsets: Array, rapidity: Array, phi: Array, pt: Array, edge: Array, size: float) -> Array:
    thresholds = np.empty(len(edge), np.float32)
    for event in range(len(edge)):
        span = slice(offsets[event], offsets[event + 1])
        hardest = cell_values(rapidity[span], phi[span], pt[span], edge[event], size, False)
        thresholds[event] = order.select(hardest, len(hardest) // 2)
    return thresholds
