"""A calibration applied to a chunk's jets: their correction, their smearing, and their variations."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from coffea_pu.calibration.stored import COMPOUND, Calibration
from coffea_pu.physics import area, matching
from coffea_pu.physics.composition import composition
from coffea_pu.physics.jets import Clustering, FoundJets, Jets
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

Variations = dict[str, dict[str, Array]]
"""By source, and then `up` and `down`."""

_MATCHED_SIGMAS = 3.0
_SMEARING = (0.01, 2.0)  # the range of its factor


class Corrected:
    """The corrected jets of these flat weights, before any smearing. Among them are all that may reach `min_pt`.

    With `data` they get the residual correction too; by default, if the events are collision data.
    """

    def __init__(
        self,
        events: Events,
        weights: Array,
        calibration: Calibration,
        min_pt: float,
        data: bool | None = None,
        clustering: Clustering | None = None,
    ) -> None:
        calibration.require_input(events)
        self.events = events
        self.weights = weights
        self.calibration = calibration
        self.min_pt = min_pt
        self.data = calibration.treats_as_data(events) if data is None else data
        self._smears = not self.data and "resolution" in calibration.about
        self._event_rho = area.rho(events)
        least_pt = min_pt / _SMEARING[1] if self._smears else min_pt

        found = FoundJets.of(clustering or Clustering(events.flat, weights), calibration.radius)
        areas = found.areas if calibration.about["uses_area"] else np.zeros_like(found.raw.pt)
        self.found, order = found.scaled(self._factor(COMPOUND, found.raw, areas, self.data), least_pt)
        self.jets = self.found.jets
        self.rho = self._event_rho[self.jets.event]
        self._area = areas[order]

    def _factor(self, level: str, raw: Jets, areas: Array, data: bool) -> Array:
        return self.calibration.evaluate(level, areas, raw.eta, raw.pt, self._event_rho[raw.event], data=data)

    def pt_after(self, level: str) -> Array:
        """Each jet's pT after one of simulation's corrections that take the uncorrected jet."""
        return self.found.raw.pt * self._factor(level, self.found.raw, self._area, False)

    def smeared(self, min_pt: float) -> tuple[FoundJets, Array]:
        """The jets that users get, by falling pT; and where each lies among these."""
        return self.found.scaled(self.nominal_smearing, min_pt)

    @cached_property
    def composition(self) -> dict[str, Array]:
        return composition(self.events.flat, self.weights, self.found.constituents)

    @cached_property
    def resolution(self) -> Array:
        """Each jet's σ(pT) / pT in simulation."""
        return self.calibration.evaluate("PtResolution", self.jets.eta, self.jets.pt, self.rho)

    def scale_factor(self, way: str = "nom") -> Array:
        """The resolution in data over that in simulation."""
        return self.calibration.evaluate("ScaleFactor", self.jets.eta, self.jets.pt, way)

    @cached_property
    def nominal_smearing(self) -> Array:
        return self.smearing(self.scale_factor()) if self._smears else np.ones(len(self.jets.pt))

    @cached_property
    def variations(self) -> Variations:
        """The factors on each smeared jet."""
        found = {}
        for source in ("Total", *self.calibration.about.get("sources", ())):
            shift = self.calibration.uncertainty(source, self.jets.eta, self.jets.pt * self.nominal_smearing, self.rho)
            found["JES" if source == "Total" else f"JES_{source}"] = {"up": 1 + shift, "down": 1 - shift}
        return found | {
            "JER": {way: self.smearing(self.scale_factor(way)) / self.nominal_smearing for way in ("up", "down")}
        }

    @cached_property
    def _deviation(self) -> Array:
        """1 − true pT / pT; NaN without a truth jet."""
        if (truth := self.events.flat_truth) is None:
            return np.full(len(self.jets.pt), np.nan)
        radius = self.calibration.radius
        true = Clustering(truth).jets(radius, 1.0)
        match = matching.nearest(self.jets, np.arange(len(self.jets.pt)), true, radius / 2)
        return 1 - np.append(true.pt, np.nan)[match] / self.jets.pt

    def smearing(self, scale: Array) -> Array:
        """The factors that widen the resolution by `scale`. Data is not smeared.

        This is CMS's hybrid method: it stretches the difference from the truth jet, or else adds noise.
        """
        if self.data:
            return np.ones(len(scale))
        # The digits of φ are the random number, so a jet gets the same one in whichever chunk it comes.
        noise = ndtri(np.clip(self.jets.phi * 1e3 % 1, 1e-4, 1 - 1e-4)) * self.resolution
        matched = np.abs(self._deviation) < _MATCHED_SIGMAS * self.resolution
        change = np.where(matched, (scale - 1) * self._deviation, np.sqrt(np.maximum(scale**2 - 1, 0)) * noise)
        return np.clip(1 + change, *_SMEARING)
