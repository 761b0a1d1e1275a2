"""How PUPPI sorts the tracks: the rules of CMSSW's `PuppiProducer`."""

import math
from dataclasses import dataclass

import numpy as np

from coffea_pu.formats import cms
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class TrackRules:
    """The defaults are those of CMS's tune v15. Loose tracks that no rule takes are weighed as neutrals."""

    hard_pt: float = 20.0
    """`PtMaxCharged`: a loose track above it counts as LV."""
    dz_min_eta: float = 2.4
    """`EtaMinUseDeltaZ`: from here on, a loose track is LV or PU by `dz`."""
    dz: float = 0.3
    split_vertices: int = 2
    """`NumOfPUVtxsForCharged`: tracks of this many next vertices are LV within `split_dz` of it."""
    split_dz: float = 0.2

    def labels(self, events: Events) -> Array:
        flat, known = events.flat, events.flat.further
        if not known.keys() & {"dz", "fromPV", "puppiWeight"}:  # the labels are all that the input says
            return events.label
        label, loose = events.label.copy(), np.flatnonzero(events.unlabelled & (flat.charge != 0))
        if "puppiWeight" in known and "fromPV" not in known:
            # Stock PFNano lacks dz for soft tracks, but holds the verdict of these rules.
            label[loose] = cms.by_stored_weight(known["puppiWeight"][loose])
            return label
        dz = np.abs(known["dz"][loose]) if "dz" in known else np.full(len(loose), math.nan)
        by_dz = np.abs(flat.eta[loose]) >= self.dz_min_eta
        cases = [flat.pt[loose] > self.hard_pt, by_dz & (dz < self.dz), by_dz & (dz >= self.dz)]
        label[loose] = np.select(cases, [LV, LV, PU], UNLABELLED)
        if "vertex" in known and "dz" in known:
            split = (known["vertex"] <= self.split_vertices) & (np.abs(known["dz"]) < self.split_dz)
            label[split & (events.label == PU)] = LV
        return label
