"""How PUPPI sorts the tracks: the rules of CMSSW's `PuppiProducer`."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from coffea_pu.formats import cms
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class TrackRules:
    """The defaults are those of CMS's tune v18. Loose tracks that no rule takes are weighed as neutrals."""

    hard_pt: float = 20.0
    """`PtMaxCharged`: a loose track above it counts as LV."""
    dz_min_eta: float = 2.4
    """`EtaMinUseDeltaZ`: from here on, a loose track within `dz` of the LV counts as LV."""
    dz: float = 0.3
    split_vertices: int = 2
    """`NumOfPUVtxsForCharged`: tracks of this many next vertices are LV within `split_dz` of it."""
    split_dz: float = 0.2
    associated_pt: float = field(default=4.0, metadata={"before": math.inf})
    """`PtMinForFromPV2Recovery`: a loose track above it with `fromPV` 2 counts as LV."""
    dz_for_pileup: bool = field(default=False, metadata={"before": True})
    """`UseDeltaZCutForPileup`: from `dz_min_eta` on, a loose track beyond `dz` counts as PU."""

    @classmethod
    def v15(cls) -> Self:
        return cls(associated_pt=math.inf, dz_for_pileup=True)

    def labels(self, events: Events) -> Array:
        flat, known = events.flat, events.flat.further
        if not known.keys() & {"dz", "fromPV", "puppiWeight"}:  # the labels are all that the input says
            return events.label
        label, loose = events.label.copy(), np.flatnonzero(events.unlabelled & (flat.charge != 0))
        if "puppiWeight" in known and "fromPV" not in known:
            # Stock PFNano lacks dz for soft tracks, but holds the verdict of these rules, unless another vertex leads.
            stored = known["puppiWeight"][loose]
            label[loose] = cms.by_stored_weight(stored)
            loose = loose[np.isnan(stored)]
        dz = np.abs(known["dz"][loose]) if "dz" in known else np.full(len(loose), math.nan)
        by_dz = np.abs(flat.eta[loose]) >= self.dz_min_eta
        leading = (flat.pt[loose] > self.hard_pt) | (by_dz & (dz < self.dz))
        if "fromPV" in known:
            leading |= (known["fromPV"][loose] == 2) & (flat.pt[loose] > self.associated_pt)
        pileup = by_dz & (dz >= self.dz) & self.dz_for_pileup
        label[loose] = np.select([leading, pileup], [LV, PU], UNLABELLED)
        if "vertex" in known and "dz" in known:
            split = (known["vertex"] <= self.split_vertices) & (np.abs(known["dz"]) < self.split_dz)
            label[split & (events.label == PU)] = LV
        return label
