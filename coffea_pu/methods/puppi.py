"""PUPPI (arXiv:1407.6013), as CMS runs it, and other tunes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import awkward as ak
import numpy as np
from scipy.special import erf

from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.formats import as_events
from coffea_pu.formats.lazy import partitionwise
from coffea_pu.labels import LV, PU, UNLABELLED
from coffea_pu.methods import puppi_shape
from coffea_pu.methods.puppi_tracks import TrackRules
from coffea_pu.particles import PHOTON, Array, Particles, is_lepton

_REFERENCE_ETA = 2.0
_FULLY_PROTECTED_PT = 200.0
_CMS_TRACKERS = (2.5, 3.0)  # CMS left PUPPI's regions as they were when its tracks came to reach further


def is_protected_photon(flat: Particles) -> Array:
    """`PtMaxPhotons` and `EtaMaxPhotons` of CMS's tune for MET."""
    return (flat.pdg_id == PHOTON) & (flat.pt > 20) & (np.abs(flat.eta) < 2.5)


@dataclass(frozen=True)
class Region:
    """PUPPI's settings in a range of |η|, which starts where the region before it ends.

    Args:
        eta_max: Where it ends; `math.inf` for the last.
        reference_pt: The least pT of the pileup tracks that α is compared with.
        cut: A neutral is dropped if w · pT < `cut` + `cut_per_vertex` · vertices, in GeV.
        cut_per_vertex: See `cut`.
        median_scale: A factor on the pileup tracks' median α.
        rms_scale: A factor on their RMS.

    Example:
        >>> barrel, endcap = pu.Region(1.5, 0.1, 0.2, 0.01), pu.Region(float("inf"), 0.1, 0.4, 0.02)
        >>> weights = pu.Puppi(central=(barrel, endcap))(events)
    """

    eta_max: float
    reference_pt: float
    cut: float
    cut_per_vertex: float
    median_scale: float = 1.0
    rms_scale: float = 1.0


class _Side(NamedTuple):
    """The tracker, or what lies beyond it."""

    regions: dict[int, Region]
    probes: Array
    """The reference tracks."""
    inside: Array
    """The places, among the unlabelled particles, of those on this side."""
    probe_sums: Array
    inside_sums: Array


@dataclass(frozen=True)
class Puppi:
    """PUPPI; with no arguments, CMS's tune v15 for jets.

    Args:
        cone: The radius of α's sum.
        central_cut_scale: A factor on the `central` regions' cuts.
        forward_cut_scale: A factor on the `forward` regions' cuts.
        cuts: False leaves the bare χ² weights: no cut, no least weight, and no protection.
        min_weight: Smaller weights become 0.
        protect_hard: Give a neutral at least a weight that rises from 0 at `protect_from` to 1 at 200 GeV.
        keep_leptons: Give every electron and muon weight 1, whatever its vertex, and leave them out of α.
        exponent: α = ln Σ (pT / ΔR)^exponent; 1 or 2.
        central: The regions inside the tracker, which take α from the LV tracks. They end at 2.5 where the tracker
            ends by 3, as in CMS.
        forward: The regions beyond, which take α from all particles.
        keep_photons: Give photons above 20 GeV in |η| < 2.5 weight 1.
        protect_from: See `protect_hard`; in GeV.
        tracks: The rules for the tracks that are in no vertex's fit.
        follow_tracker: Let `central` end with the tracker also where that ends between 2.5 and 3.

    Example:
        >>> narrow = pu.Puppi(cone=0.2, central_cut_scale=1.4)
        >>> len(narrow(events)) == len(events)
        True
    """

    cone: float = 0.4
    central_cut_scale: float = 1.0
    forward_cut_scale: float = 1.0
    cuts: bool = True
    min_weight: float = 0.01
    protect_hard: bool = True
    keep_leptons: bool = False
    exponent: int = 2
    central: tuple[Region, ...] = (Region(math.inf, 0.1, 0.2, 0.015),)
    forward: tuple[Region, ...] = (Region(3.0, 0.5, 1.7, 0.08, 0.9, 1.2), Region(math.inf, 0.5, 2.0, 0.08, 0.75, 0.95))
    keep_photons: bool = False
    protect_from: float = 20.0
    tracks: TrackRules = TrackRules()  # noqa: RUF009 (frozen)
    follow_tracker: bool = False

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
        return cls(keep_leptons=True, keep_photons=True)

    @classmethod
    def cms_v11(cls) -> Self:
        """CMS's tune for jets before v14, as in most Run 2 MiniAOD: every loose track goes by dz."""
        return cls(protect_from=0.0, tracks=TrackRules(hard_pt=math.inf, dz_min_eta=0.0, split_vertices=0))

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

    def met_tune(self, events: Events) -> Self:
        """The method that the processor takes MET from: these settings, with CMS's changes for MET."""
        return replace(self, keep_leptons=True, keep_photons=True) if self.cuts and self.protect_hard else self

    @partitionwise
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat, leptons = events.flat, is_lepton(events.flat.pdg_id) & (events.flat.pt > 0)
        # A scan over the cuts shares the probabilities, and the tune for MET shares the sums over cones.
        bare = replace(self, central_cut_scale=1, forward_cut_scale=1, cuts=False, keep_photons=False)
        ruled = events.memo(self.tracks, lambda: replace(events, label=self.tracks.labels(events)))
        index = np.flatnonzero(ruled.unlabelled)
        weights, region = ruled.memo(bare, lambda: self._probabilities(ruled, index, leptons))
        if self.cuts:
            weights = self._cut(weights, region, flat.pt[index], events.n_vertices[flat.event[index]])
        result = (ruled.label == LV).astype(np.float32)
        result[index] = weights
        if self.keep_leptons:
            result[leptons] = 1
        if self.keep_photons and self.cuts:
            result[is_protected_photon(flat)] = 1
        return flat.jagged(result)

    def _regions(self, eta: Array, tracker_eta: Array) -> Array:
        """Each particle's place in `central + forward`."""
        central, forward = (
            sum((eta >= region.eta_max for region in regions[:-1]), np.int8(0))
            for regions in (self.central, self.forward)
        )
        as_in_cms = (tracker_eta <= _CMS_TRACKERS[1]) & (not self.follow_tracker)
        edge = np.where(as_in_cms, np.minimum(tracker_eta, _CMS_TRACKERS[0]), tracker_eta)
        return np.where(eta < edge, central, forward + np.int8(len(self.central)))

    def _cone_sums(self, events: Events, index: Array, leptons: Array) -> tuple[Array, list[_Side]]:
        """The region of each particle in `index`, and the sums inside and beyond the tracker."""
        flat, live, abs_eta = events.flat, events.flat.pt > 0, np.abs(events.flat.eta)
        region = self._regions(abs_eta[index], events.tracker_eta[flat.event[index]])
        tracks = np.flatnonzero((events.label != UNLABELLED) & (abs_eta < _REFERENCE_ETA))
        sides = []
        for first, regions, sources in ((0, self.central, events.label == LV), (len(self.central), self.forward, live)):
            inside = np.flatnonzero((region >= first) & (region < first + len(regions)))
            if len(inside):
                probes = tracks[flat.pt[tracks] >= min(settings.reference_pt for settings in regions)]
                of_probes, of_inside = (
                    puppi_shape.cone_sums(flat, sources, leptons, targets, self.cone, self.exponent)
                    for targets in (probes, index[inside])
                )
                sides.append(_Side(dict(enumerate(regions, first)), probes, inside, of_probes, of_inside))
        return region, sides

    def _probabilities(self, events: Events, index: Array, leptons: Array) -> tuple[Array, Array]:
        """The χ² weight and the region of each particle in `index`."""
        flat, key = events.flat, (self.cone, self.exponent, self.central, self.forward, self.follow_tracker)
        region, sides = events.memo(key, lambda: self._cone_sums(events, index, leptons))
        weights, event = np.zeros(len(index)), flat.event[index]
        for regions, probes, inside, *sums in sides:
            of_probes, of_inside = (puppi_shape.alpha(each, not self.keep_leptons) for each in sums)
            for number, settings in regions.items():
                hard = np.flatnonzero(
                    (flat.pt[probes] >= settings.reference_pt) & ~(leptons[probes] & self.keep_leptons)
                )
                offsets = np.searchsorted(probes[hard], flat.offsets)
                median, rms = puppi_shape.reference(of_probes[hard], events.label[probes[hard]] == PU, offsets)
                here = np.flatnonzero(region[inside] == number)
                of_event = event[inside[here]]
                weights[inside[here]] = _probability(
                    of_inside[here], median[of_event] * settings.median_scale, rms[of_event] * settings.rms_scale
                )
        return weights, region

    def _cut(self, weights: Array, region: Array, pt: Array, n_vertices: Array) -> Array:
        scales = [self.central_cut_scale] * len(self.central) + [self.forward_cut_scale] * len(self.forward)
        regions = self.central + self.forward
        cut, slope = np.array([(settings.cut, settings.cut_per_vertex) for settings in regions]).T * scales
        weights = weights * (weights * pt >= cut[region] + slope[region] * n_vertices)
        if self.protect_hard:
            low, high = self.protect_from, _FULLY_PROTECTED_PT
            weights = np.maximum(weights, np.minimum(1, (pt - low) / (high - low)))
        return weights * (weights >= self.min_weight)


def _probability(alpha: Array, median: Array, rms: Array) -> Array:
    """The χ²₁ distribution function of the signed (α − median)² / RMS²; 1 where there is no pileup to compare with."""
    weights = np.isnan(median).astype(np.float64)
    above = np.flatnonzero((alpha > median) & (alpha != 0))
    weights[above] = erf((alpha[above] - median[above]) / (math.sqrt(2) * np.maximum(np.abs(rms[above]), 1e-12)))
    return weights
