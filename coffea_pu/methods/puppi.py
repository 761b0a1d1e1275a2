"""PUPPI (arXiv:1407.6013), as CMS runs it, and other tunes."""

import math
from dataclasses import dataclass, replace
from typing import Self

import awkward as ak
import numpy as np
from scipy.special import erf

from coffea_pu.errors import UserError
from coffea_pu.events import Array, Events, is_lepton
from coffea_pu.labels import LV, PU, UNLABELLED
from coffea_pu.methods import puppi_shape

_REFERENCE_ETA = 2.0
_PROTECTION = (20.0, 200.0)  # the least weight of a neutral rises from 0 to 1 over this range of pT


@dataclass(frozen=True)
class Region:
    """PUPPI's settings up to `eta_max`. A neutral is dropped if w · pT < `cut` + `cut_per_vertex` · vertices."""

    eta_max: float
    reference_pt: float
    cut: float
    cut_per_vertex: float
    median_scale: float = 1.0
    rms_scale: float = 1.0


@dataclass(frozen=True)
class Puppi:
    """PUPPI; with no arguments, CMS's tune.

    The `central` regions lie inside the input's tracker, wherever it ends, and take α from the leading vertex's
    tracks. The `forward` regions lie beyond it, and take α from all particles.
    """

    cone: float = 0.4
    central_cut_scale: float = 1.0
    forward_cut_scale: float = 1.0
    cuts: bool = True
    """False leaves the bare χ² weights: no cut, no least weight, and no protection of hard neutrals."""
    min_weight: float = 0.01
    protect_hard: bool = True
    keep_leptons: bool = False
    """Give every electron and muon weight 1, whatever its vertex, and leave them out of α."""
    exponent: int = 2
    central: tuple[Region, ...] = (Region(math.inf, 0.1, 0.2, 0.015),)
    forward: tuple[Region, ...] = (Region(3.0, 0.5, 1.7, 0.08, 0.9, 1.2), Region(math.inf, 0.5, 2.0, 0.08, 0.75, 0.95))

    def __post_init__(self) -> None:
        if not 0.01 <= self.cone <= 2 or self.exponent not in (1, 2):
            raise UserError(f"PUPPI needs a cone from 0.01 to 2 and an exponent of 1 or 2, got {self}")
        for regions in (self.central, self.forward):
            edges = [region.eta_max for region in regions]
            if edges != sorted(edges) or edges[-1:] != [math.inf]:
                raise UserError(f"PUPPI's regions must rise in eta_max and end with math.inf, got {edges}")

    @classmethod
    def cms(cls) -> Self:
        """CMS's tune for jets."""
        return cls()

    @classmethod
    def cms_no_lepton(cls) -> Self:
        """CMS's variant for MET (`puppiNoLep`)."""
        return cls(keep_leptons=True)

    @classmethod
    def phase2(cls) -> Self:
        """The settings of Delphes' CMS Phase II card."""
        central = (Region(1.5, 0.1, 0.2, 0.006), Region(math.inf, 0.5, 0.2, 0.013))
        forward = (Region(math.inf, 0.5, 0.5, 0.067),)
        return cls(cone=0.2, min_weight=0.05, protect_hard=False, central=central, forward=forward)

    @classmethod
    def paper(cls) -> Self:
        """Equation 2 of arXiv:2203.15823, with its authors' cuts: w ≥ 0.17 and w · pT ≥ 0.99 GeV."""
        central, forward = (Region(math.inf, 0.1, 0.99, 0.0),), (Region(math.inf, 0.5, 0.99, 0.0),)
        return cls(exponent=1, min_weight=0.17, protect_hard=False, central=central, forward=forward)

    def __call__(self, events: Events) -> ak.Array:
        index = np.flatnonzero(events.unlabelled)
        # A scan over the cuts shares the expensive part.
        bare = replace(self, central_cut_scale=1, forward_cut_scale=1, cuts=False)
        weights, region = events.memo(bare, lambda: self._probabilities(events, index))
        if self.cuts:
            weights = self._cut(weights, region, events.flat.pt[index], events.n_vertices[events.flat.event[index]])
        jagged = events.weights_from(weights)
        if not self.keep_leptons:
            return jagged
        leptons = is_lepton(events.flat.pdg_id) & (events.flat.pt > 0)
        return events.flat.jagged(np.maximum(events.flat_weights(jagged), leptons))

    def _regions(self, eta: Array, tracker_eta: Array) -> Array:
        """Each particle's place in `central + forward`."""
        central, forward = (
            sum((eta >= region.eta_max for region in regions[:-1]), np.int8(0))
            for regions in (self.central, self.forward)
        )
        return np.where(eta < tracker_eta, central, forward + np.int8(len(self.central)))

    def _probabilities(self, events: Events, index: Array) -> tuple[Array, Array]:
        """The χ² weight and the region of each particle in `index`."""
        flat = events.flat
        event, abs_eta = flat.event[index], np.abs(flat.eta)
        region = self._regions(abs_eta[index], events.tracker_eta[event])
        usable = flat.pt > 0
        if self.keep_leptons:
            usable &= ~is_lepton(flat.pdg_id)
        tracks = np.flatnonzero(usable & (events.label != UNLABELLED) & (abs_eta < _REFERENCE_ETA))
        weights = np.zeros(len(index))
        kinds = ((0, self.central, usable & (events.label == LV)), (len(self.central), self.forward, usable))
        for first, regions, sources in kinds:
            inside = np.flatnonzero((region >= first) & (region < first + len(regions)))
            if not len(inside):
                continue
            probes = tracks[flat.pt[tracks] >= min(settings.reference_pt for settings in regions)]
            of_probes, of_inside = (
                puppi_shape.alpha(flat, sources, targets, self.cone, self.exponent)
                for targets in (probes, index[inside])
            )
            for number, settings in enumerate(regions, first):
                hard = np.flatnonzero(flat.pt[probes] >= settings.reference_pt)
                offsets = np.searchsorted(probes[hard], flat.offsets)
                median, rms = puppi_shape.reference(of_probes[hard], events.label[probes[hard]] == PU, offsets)
                here = np.flatnonzero(region[inside] == number)
                own = event[inside[here]]
                weights[inside[here]] = _probability(
                    of_inside[here], median[own] * settings.median_scale, rms[own] * settings.rms_scale
                )
        return weights, region

    def _cut(self, weights: Array, region: Array, pt: Array, n_vertices: Array) -> Array:
        scales = [self.central_cut_scale] * len(self.central) + [self.forward_cut_scale] * len(self.forward)
        regions = self.central + self.forward
        cut, slope = np.array([(settings.cut, settings.cut_per_vertex) for settings in regions]).T * scales
        weights = weights * (weights * pt >= cut[region] + slope[region] * n_vertices)
        if self.protect_hard:
            low, high = _PROTECTION
            weights = np.maximum(weights, np.minimum(1, (pt - low) / (high - low)))
        return weights * (weights >= self.min_weight)


def _probability(alpha: Array, median: Array, rms: Array) -> Array:
    """The χ²₁ distribution function of the signed (α − median)² / RMS²; 1 where there is no pileup to compare with."""
    weights = np.isnan(median).astype(np.float64)
    above = np.flatnonzero((alpha > median) & (alpha != 0))
    weights[above] = erf((alpha[above] - median[above]) / (math.sqrt(2) * np.maximum(np.abs(rms[above]), 1e-12)))
    return weights
