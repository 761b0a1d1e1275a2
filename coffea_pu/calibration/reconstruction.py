"""A method's jets and MET on a chunk. The Python calls, the processor and every command take them from here."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import awkward as ak

from coffea_pu.calibration.corrected import TYPE_1_PT, Corrected
from coffea_pu.calibration.stored import Calibration
from coffea_pu.methods.calling import Method, flat_weights, met_tune
from coffea_pu.physics import area
from coffea_pu.physics.jets import Clustering, FoundJets
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@dataclass(frozen=True)
class Reconstruction:
    """Each set of weights is computed when it is first needed, and only once."""

    events: Events
    weigh: Callable[[], Array]
    weigh_for_met: Callable[[], Array] | None = None
    """None where the MET comes from the jets' weights."""
    subtracts: bool = False
    """Whether jets that get no calibration have ρA subtracted."""
    data: bool | None = None
    _corrected: dict[Calibration, tuple[float, Corrected]] = field(default_factory=dict)

    @classmethod
    def of_method(cls, events: Events, name: str, method: Method, source: str, data: bool | None = None) -> Self:
        """`name` and `source` say in an error which method failed on which file."""
        for_met = met_tune(method, events)
        return cls(
            events,
            lambda: flat_weights(name, method, events, source),
            None if for_met == method else lambda: flat_weights(name, for_met, events, source),
            area.needs_subtraction(method),
            data,
        )

    @classmethod
    def of_weights(cls, events: Events, weights: ak.Array, data: bool | None = None) -> Self:
        """Exactly these weights, for both jets and MET."""
        return cls(events, lambda: events.flat_weights(weights), data=data)

    @cached_property
    def weights(self) -> Array:
        return self.weigh()

    @cached_property
    def met_weights(self) -> Array:
        return self.weights if self.weigh_for_met is None else self.weigh_for_met()

    @cached_property
    def clustering(self) -> Clustering:
        return Clustering(self.events.flat, self.weights)

    def corrected(self, calibration: Calibration, min_pt: float) -> Corrected:
        if self._corrected.get(calibration, (None,))[0] != min_pt:
            made = Corrected(self.events, self.weights, calibration, min_pt, self.data, self.clustering)
            self._corrected[calibration] = min_pt, made
        return self._corrected[calibration][1]

    def jets(self, radius: float, min_pt: float = 0.0, calibration: Calibration | None = None) -> FoundJets:
        if calibration is not None:
            calibration.require_radius(radius)
            return self.corrected(calibration, min_pt).found
        if self.subtracts:
            return area.subtracted(self.events, self.weights, self.clustering, radius, min_pt)
        return FoundJets.of(self.clustering, radius, min_pt)

    def met_jets(self, calibration: Calibration) -> Corrected:
        """The jets that correct the MET. Softer ones take no part, so any that are at hand will do."""
        min_pt = self._corrected.get(calibration, (TYPE_1_PT,))[0]
        return self.corrected(calibration, min(min_pt, TYPE_1_PT))

    @cached_property
    def _raw_met(self) -> Array:
        return missing(self.events.flat, self.met_weights)

    def met(self, calibration: Calibration | None = None, variation: Array | float = 1.0) -> Array:
        """Rows of (px, py); with a calibration, of type 1. `variation` is a factor on each of `met_jets`."""
        return self._raw_met if calibration is None else self._raw_met + self.met_jets(calibration).type_1(variation)

    @cached_property
    def sum_et(self) -> Array:
        return self.events.flat.total(self.events.flat.pt * self.met_weights)
