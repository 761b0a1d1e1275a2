"""Charged hadron subtraction."""

from dataclasses import dataclass

import awkward as ak

from coffea_pu.events import Events


@dataclass(frozen=True)
class CHS:
    """Drop the pileup tracks and keep everything else."""

    def __call__(self, events: Events) -> ak.Array:
        return events.weights_from(1.0)
