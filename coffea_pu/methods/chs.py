"""Charged hadron subtraction."""

from dataclasses import dataclass

import awkward as ak
import numpy as np

from coffea_pu.formats import as_events
from coffea_pu.methods.calling import weighing
from coffea_pu.record.events import Events
from coffea_pu.record.labels import PU


@dataclass(frozen=True)
class CHS:
    """Drop the pileup tracks and keep everything else. It has no parameters.

    On CMS's formats it keeps what CMS keeps: every loose track, and all with `fromPV` above 0.

    Example:
        >>> bool(ak.all(pu.CHS()(events) == (events.particles.label != pu.PU)))
        True
    """

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat, kept = events.flat, events.label != PU
        if "fromPV" in flat.further:
            kept |= (flat.further["fromPV"] > 0) & (flat.charge != 0)
        return flat.jagged((kept & (flat.pt > 0)).astype(np.float32))
