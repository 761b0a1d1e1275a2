"""Generator weights so unequal that a few events outweigh all the others."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pu.record.particles import Array
from coffea_pu.scoring.paired import MIN_ENTRIES, effective, enough

_FEW_EVENTS = 3
_FEW_SHARE = 0.02
"""At most this share of the events is capped, or `_FEW_EVENTS` if those are more."""


@dataclass(frozen=True)
class EventWeights:
    """The weights to score with: the generator's, unless only capping a few of them leaves any score.

    Methods see the same weights either way, so their comparison stays fair. But capped scores are of another mixture of
    events than the generator's, which the note says.
    """

    generated: Array
    used: Array

    @classmethod
    def of(cls, weight: Array) -> Self:
        if len(weight) < MIN_ENTRIES or enough(effective(weight)):
            return cls(weight, weight)
        few = max(_FEW_EVENTS, int(_FEW_SHARE * len(weight)))
        cap = np.sort(np.abs(weight))[-1 - few]
        capped = weight.clip(-cap, cap)
        return cls(weight, capped if enough(effective(capped)) else weight)

    def note(self, events: str) -> str | None:
        capped = self.used != self.generated
        if not capped.any():
            return None
        share = np.abs(self.generated[capped]).sum() / np.abs(self.generated).sum()
        return (
            f"With their generator weights the {len(capped)} {events} count as {effective(self.generated):.1f} "
            f"effective events, and a score needs {MIN_ENTRIES}. So the weights of {capped.sum()} of them, which hold "
            f"{share:.1%} of the total, are capped at {np.abs(self.used).max():.4g}. The scores compare the methods "
            "on the bulk of the events; they are not those of the weighted sample."
        )
