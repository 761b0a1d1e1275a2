"""A method's jets and MET on a chunk. The Python calls, the processor and every command take them from here."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import awkward as ak

from coffea_pu.calibration.corrected import Corrected
from coffea_pu.calibration.met import TYPE_1_PT, CalibratedMET
from coffea_pu.calibration.stored import BY_RESPONSE, TYPE_1, Calibration
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, flat_weights, is_network, jet_tune, met_tune, origin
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
    by_response: bool = False
    """Whether the MET is a network's own, which a calibration scales as a whole."""
    weigh_for_calibration: Callable[[], Array] | None = None
    """A network's weights for jets, where `weigh` gives those for MET."""
    _corrected: dict[Calibration, Corrected] = field(default_factory=dict)

    @classmethod
    def of_method(cls, events: Events, name: str, method: Method, source: str, data: bool | None = None) -> Self:
        """`name` and `source` say in an error which method failed on which file."""

        def weigh(variant: Method) -> Callable[[], Array] | None:
            return None if variant == method else lambda: flat_weights(name, variant, events, source)

        return cls(
            events,
            lambda: flat_weights(name, method, events, source),
            weigh(met_tune(method, events)),
            area.needs_subtraction(method),
            data,
            is_network(method),
            weigh(jet_tune(method)),
        )

    @classmethod
    def of_weights(cls, events: Events, weights: ak.Array, data: bool | None = None) -> Self:
        """Exactly these weights, for both jets and MET. Those that a network gives for MET are calibrated as such."""
        exactly = cls(events, lambda: events.flat_weights(weights), data=data)
        if (method := origin(weights)) is None or not is_network(method) or met_tune(method, events) != method:
            return exactly
        of_network = cls.of_method(events, "network", method, "these events", data)
        return replace(of_network, weigh=exactly.weigh)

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
        """Any that are at hand will do, if they reach down to `min_pt`."""
        if calibration not in self._corrected or self._corrected[calibration].min_pt > min_pt:
            other = self.weigh_for_calibration
            weights, clustering = (self.weights, self.clustering) if other is None else (other(), None)
            self._corrected[calibration] = Corrected(self.events, weights, calibration, min_pt, self.data, clustering)
        return self._corrected[calibration]

    def jets(self, radius: float, min_pt: float = 0.0, calibration: Calibration | None = None) -> FoundJets:
        if calibration is not None:
            calibration.require_radius(radius)
            return self.corrected(calibration, min_pt).smeared(min_pt)[0]
        if self.subtracts:
            return area.subtracted(self.events, self.weights, self.clustering, radius, min_pt)
        return FoundJets.of(self.clustering, radius, min_pt)

    @cached_property
    def met(self) -> Array:
        """The raw MET, as rows of (px, py)."""
        return missing(self.events.flat, self.met_weights)

    def calibrated_met(self, calibration: Calibration) -> CalibratedMET:
        of_network = BY_RESPONSE in calibration.about["met"]
        if of_network and not self.by_response and (self.met_weights > 1).any():
            raise UserError(
                "These weights exceed 1, as a network's weights for MET do. Their calibration also needs the weights "
                "for jets: give pu.met the method, or the weights exactly as the method returned them."
            )
        form = BY_RESPONSE if self.by_response and of_network else TYPE_1
        return CalibratedMET(self.met, self.met_weights, self.corrected(calibration, TYPE_1_PT), form)
