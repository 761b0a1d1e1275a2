"""A calibration applied to a chunk: corrected jets, their variations, and what they do to the MET."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from coffea_pu.calibration.stored import COMPOUND, Calibration
from coffea_pu.physics import area, matching
from coffea_pu.physics.composition import composition
from coffea_pu.physics.jets import Clustering, FoundJets, Jets
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

TYPE_1_PT, TYPE_1_EM_FRACTION = 15.0, 0.9
"""CMS's choice of the jets that correct the MET."""

_MATCHED_SIGMAS = 3.0


class Corrected:
    """The jets of these flat weights whose corrected pT is at least `min_pt`, by falling corrected pT.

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
        calibration.require_acceptance(events)
        self._events = events
        self._weights = weights
        self._calibration = calibration
        self._data = calibration.treats_as_data(events) if data is None else data
        self.rho = area.rho(events)

        def factor(raw: Jets, areas: Array) -> Array:
            return calibration.evaluate(COMPOUND, areas, raw.eta, raw.pt, self.rho[raw.event], data=self._data)

        # Areas cost the most, and only lower a jet's pT: those that fail without one need none.
        found = FoundJets.of(clustering or Clustering(events.flat, weights), calibration.radius)
        found = found.take(np.flatnonzero(found.raw.pt * factor(found.raw, np.zeros_like(found.raw.pt)) >= min_pt))
        areas = np.zeros_like(found.raw.pt)
        if calibration.about["uses_area"]:
            areas = area.active(found.clustering, found.raw, calibration.radius)
        self.found, order = found.scaled(factor(found.raw, areas), min_pt)
        self.jets = self.found.jets
        self.area = areas[order]
        """0 unless the calibration reads it."""

    @cached_property
    def composition(self) -> dict[str, Array]:
        return composition(self._events.flat, self._weights, self.found.constituents)

    @cached_property
    def resolution(self) -> Array:
        """Each jet's σ(pT) / pT."""
        return self._calibration.evaluate("PtResolution", self.jets.eta, self.jets.pt, self.rho[self.jets.event])

    @cached_property
    def variations(self) -> dict[str, dict[str, Array]]:
        """The factors on each corrected jet of `JES` and `JER`, `up` and `down`."""
        jets = self.jets
        total = self._calibration.evaluate("Total", jets.eta, jets.pt)
        scale = {way: self._calibration.evaluate("ScaleFactor", jets.eta, jets.pt, way) for way in ("up", "down")}
        return {"JES": {"up": 1 + total, "down": 1 - total}, "JER": {way: self._smeared(scale[way]) for way in scale}}

    @cached_property
    def _deviation(self) -> Array:
        """1 − true pT / pT; NaN without a truth jet."""
        if (truth := self._events.flat_truth) is None:
            return np.full(len(self.jets.pt), np.nan)
        radius = self._calibration.radius
        true = Clustering(truth).jets(radius, 1.0)
        match = matching.nearest(self.jets, np.arange(len(self.jets.pt)), true, radius / 2)
        return 1 - np.append(true.pt, np.nan)[match] / self.jets.pt

    def _smeared(self, scale: Array) -> Array:
        """CMS's hybrid method: stretch the difference from the truth jet, or else add noise. Data is not smeared."""
        if self._data:
            return np.ones(len(scale))
        # The digits of φ are the random number, so a jet gets the same one in whichever chunk it comes.
        noise = ndtri(np.clip(self.jets.phi * 1e3 % 1, 1e-4, 1 - 1e-4)) * self.resolution
        matched = np.abs(self._deviation) < _MATCHED_SIGMAS * self.resolution
        change = np.where(matched, (scale - 1) * self._deviation, np.sqrt(np.maximum(scale**2 - 1, 0)) * noise)
        return np.maximum(1 + change, 0.01)

    @cached_property
    def _type_1_share(self) -> Array:
        """How much of each jet corrects the MET: none of a soft or electromagnetic one, and never its muons."""
        parts = self.composition
        hadronic = 1 - parts["muEF"]
        electromagnetic = parts["chEmEF"] + parts["neEmEF"]
        if self._calibration.version == 1:  # whose MET noise was fitted without the forward calorimeter's share
            electromagnetic -= parts["hfEmEF"]
        return hadronic * ((hadronic * self.jets.pt > TYPE_1_PT) & (electromagnetic < TYPE_1_EM_FRACTION))

    def type_1(self, variation: Array | float = 1.0) -> Array:
        """What to add to the MET, as rows of (px, py). The offset is the same in all directions, so it stays in."""
        jets, raw = self.jets, self.found.raw
        without_offset = raw.pt * self._calibration.evaluate("L1RC", self.area, raw.eta, raw.pt, self.rho[raw.event])
        change = self._type_1_share * (jets.pt * variation - without_offset)
        return -np.stack([jets.total(change * np.cos(jets.phi)), jets.total(change * np.sin(jets.phi))], axis=1)

    def principal_axes(self, met: Array) -> tuple[Array, Array]:
        """On the two principal axes of the covariance that each event's jets give: their variance, and `met`."""
        variance = (self._type_1_share * self.jets.pt * self.resolution) ** 2
        direction = np.cos(self.jets.phi), np.sin(self.jets.phi)
        covariance = np.array([[self.jets.total(variance * a * b) for a in direction] for b in direction])
        variances, axes = np.linalg.eigh(covariance.transpose(2, 0, 1))
        return np.maximum(variances, 0), np.einsum("ni,nij->nj", met, axes)

    def significance(self, met: Array, sum_et: Array) -> Array:
        """METᵀ V⁻¹ MET, which follows χ² with two degrees of freedom where nothing invisible was made."""
        variances, components = self.principal_axes(met)
        noise = self._calibration.about["met_noise"]
        isotropic = noise["constant"] + noise["rho"] * self.rho + noise["sum_et"] * sum_et
        return (components**2 / (noise["jets"] * variances + isotropic[:, None])).sum(axis=1)
