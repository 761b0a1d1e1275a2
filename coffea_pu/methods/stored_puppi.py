"""The weights that the experiment stored."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.formats import as_events
from coffea_pu.methods.calling import weighing
from coffea_pu.methods.puppi import is_protected_photon
from coffea_pu.record.events import Events


@dataclass(frozen=True)
class StoredPuppi:
    """The PUPPI weights in a MiniAOD or a PFNano, with whatever tune the file was made.

    Args:
        for_met: Those of CMS's MET: `puppiWeightNoLep`, and weight 1 for photons above 20 GeV in |η| < 2.5, which
            CMSSW applies on top of the stored weights.

    Example:
        >>> stored = pu.from_arrays(ak.with_field(events.particles, 0.5, "puppiWeight"))
        >>> float(pu.StoredPuppi()(stored)[0, 0])
        0.5
    """

    FOR_MET: ClassVar[dict[str, Any]] = {"for_met": True}

    for_met: bool = False

    @property
    def column(self) -> str:
        return "puppiWeightNoLep" if self.for_met else "puppiWeight"

    def holds_for(self, events: Events) -> bool:
        """Whether these events have such weights, and are still led by the vertex that they were computed for."""
        known = events.flat.further
        return self.column in known and not np.isnan(np.asarray(known[self.column])[events.flat.pt > 0]).any()

    def met_tune(self, events: Events) -> Self:
        """The method that gives its MET."""
        return replace(self, **self.FOR_MET) if "puppiWeightNoLep" in events.flat.further else self

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat = events.flat
        if len(flat.pt) and self.column not in flat.further:
            raise InputError(f"the particles have no stored PUPPI weights ({self.column}). Use Puppi() instead.")
        if len(flat.pt) and not self.holds_for(events):
            raise InputError(
                f"some stored PUPPI weights ({self.column}) are NaN, as they are once with_vertex has chosen another "
                "leading vertex. Use Puppi() instead."
            )
        weights = np.asarray(flat.further.get(self.column, ()), np.float32)
        if self.for_met:
            weights = np.maximum(weights, is_protected_photon(flat))
        return flat.jagged(np.where(flat.pt > 0, weights, np.float32(0)))
