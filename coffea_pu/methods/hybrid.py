"""The slides' mixture of a network and PUPPI."""

from collections.abc import Callable
from dataclasses import dataclass

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.methods.calling import jet_tune, met_tune, weighing
from coffea_pu.record.events import Events


@dataclass(frozen=True)
class Hybrid:
    """β · gnn + (1 − β) · puppi. `tune_hybrid` chooses β on validation events.

    Args:
        gnn: The first method.
        puppi: The second.
        beta: The first one's share, from 0 to 1.

    Example:
        >>> weights = pu.Hybrid(pu.GNN("paper"), pu.Puppi(), beta=0.8)(events)
    """

    gnn: Callable[[Events], ak.Array]
    puppi: Callable[[Events], ak.Array]
    beta: float

    def __post_init__(self) -> None:
        if not 0 <= self.beta <= 1:
            raise UserError(f"beta must lie between 0 and 1, got {self.beta}")

    def met_tune(self, events: Events) -> Hybrid:
        return Hybrid(met_tune(self.gnn, events), met_tune(self.puppi, events), self.beta)

    def jet_tune(self) -> Hybrid:
        return Hybrid(jet_tune(self.gnn), self.puppi, self.beta)

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        gnn, puppi = (events.flat_weights(method(events)) for method in (self.gnn, self.puppi))
        return events.flat.jagged(np.clip(puppi + np.float32(self.beta) * (gnn - puppi), 0, np.maximum(gnn, puppi)))
