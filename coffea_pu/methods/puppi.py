"""PUPPI (arXiv:1407.6013), as CMS runs it, and other tunes."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, NamedTuple, Self

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.kernels.jit import kernel
from coffea_pu.methods.calling import weighing
from coffea_pu.methods.puppi_shape import ConeSums, cone_sums, reference
from coffea_pu.methods.puppi_tracks import TrackRules
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import PHOTON, Array, Particles, is_lepton

_REFERENCE_ETA = 2.0
_FULLY_PROTECTED_PT = 200.0
_PHOTON_PT = 20.0
_CMS_TRACKERS = (2.5, 3.0)  # CMS left PUPPI's regions as they were when its tracks came to reach further


def is_protected_photon(flat: Particles, min_pt: float = _PHOTON_PT) -> Array:
    """CMS's `PtMaxPhotons` and `EtaMaxPhotons`."""
    return (flat.pdg_id == PHOTON) & (flat.pt > min_pt) & (np.abs(flat.eta) < 2.5)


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

    regions: tuple[Region, ...]
    cuts: Array
    """For each region and event, the least w · pT that is kept."""
    probes: ConeSums
    """The reference tracks."""
    candidates: ConeSums
    """The unlabelled particles on this side that can pass a cut."""


@dataclass(frozen=True)
class Puppi:
    """PUPPI; with no arguments, CMS's tune v18 for jets.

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
        keep_photons: Give photons above `photon_pt` in |η| < 2.5 weight 1. The variant for MET always does.
        protect_from: See `protect_hard`; in GeV.
        tracks: The rules for the tracks that are in no vertex's fit.
        follow_tracker: Let `central` end with the tracker also where that ends between 2.5 and 3.
        photon_pt: See `keep_photons`; in GeV. `math.inf` switches the rule off, for jets and for MET.
        central_eta: The |η| at which `central` ends at the latest, however far the tracker reaches.

    Example:
        >>> narrow = pu.Puppi(cone=0.2, central_cut_scale=1.4)
        >>> len(narrow(events)) == len(events)
        True
    """

    FOR_MET: ClassVar[dict[str, Any]] = {"keep_leptons": True, "keep_photons": True}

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
    keep_photons: bool = field(default=True, metadata={"before": False})
    protect_from: float = 20.0
    tracks: TrackRules = field(default=TrackRules(), metadata={"before": TrackRules.v15()})
    follow_tracker: bool = False
    photon_pt: float = _PHOTON_PT
    central_eta: float = math.inf

    def __post_init__(self) -> None:
        if not 0.01 <= self.cone <= 2 or self.exponent not in (1, 2):
            raise UserError(f"PUPPI needs a cone from 0.01 to 2 and an exponent of 1 or 2, got {self}")
        for regions in (self.central, self.forward):
            edges = [region.eta_max for region in regions]
            if edges != sorted(edges) or edges[-1:] != [math.inf]:
                raise UserError(f"PUPPI's regions must rise in eta_max and end with math.inf, got {edges}")

    @classmethod
    def cms(cls) -> Self:
        """CMS's tune for jets, v18."""
        return cls()

    @classmethod
    def cms_no_lepton(cls) -> Self:
        """CMS's variant for MET (`puppiNoLep`)."""
        return cls(keep_leptons=True)

    @classmethod
    def cms_v15(cls) -> Self:
        """CMS's tune v15: photons are protected only for MET, and the loose tracks have older rules."""
        return cls(keep_photons=False, tracks=TrackRules.v15())

    @classmethod
    def cms_v11(cls) -> Self:
        """CMS's tune for jets before v14, as in most Run 2 MiniAOD: every loose track goes by dz."""
        tracks = replace(TrackRules.v15(), hard_pt=math.inf, dz_min_eta=0.0, split_vertices=0)
        return replace(cls.cms_v15(), protect_from=0.0, tracks=tracks)

    @classmethod
    def cms_phase2(cls) -> Self:
        """CMSSW's tune for Phase II: `phase2_common` in `Puppi_cff.py`."""
        return cls(
            central=(Region(2.5, 0.1, 0.2, 0.015), Region(math.inf, 0.1, 0.2, 0.030)),
            forward=(Region(math.inf, 0.5, 2.0, 0.08, median_scale=0.75),),
            central_eta=3.5,
            tracks=TrackRules(dz_min_eta=4.0, dz=0.1),
        )

    @classmethod
    def phase2(cls) -> Self:
        """The settings of Delphes' CMS Phase II card."""
        central = (Region(1.5, 0.1, 0.2, 0.006), Region(math.inf, 0.5, 0.2, 0.013))
        forward = (Region(math.inf, 0.5, 0.5, 0.067),)
        return replace(cls.cms_v15(), cone=0.2, min_weight=0.05, protect_hard=False, central=central, forward=forward)

    @classmethod
    def paper(cls) -> Self:
        """Equation 2 of arXiv:2203.15823, with its authors' cuts: w ≥ 0.17 and w · pT ≥ 0.99 GeV."""
        central, forward = (Region(math.inf, 0.1, 0.99, 0.0),), (Region(math.inf, 0.5, 0.99, 0.0),)
        return replace(cls.cms_v15(), exponent=1, min_weight=0.17, protect_hard=False, central=central, forward=forward)

    def met_tune(self, events: Events) -> Self:
        """The method that gives its MET: these settings, with CMS's changes for MET."""
        return replace(self, **self.FOR_MET) if self.cuts and self.protect_hard else self

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        flat = events.flat
        label, leptons = events.memo(self.tracks, lambda: (self.tracks.labels(events), is_lepton(flat.pdg_id)))
        # The tune for MET shares the sums over cones. Only the last are kept, since a scan calls hundreds of tunes.
        tune, last = replace(self, keep_leptons=False, keep_photons=False), events.memo(_Side, dict[Puppi, list[_Side]])
        if tune not in last:
            last.clear()
            last[tune] = self._sides(events, label, leptons)
        weights = (label == LV).astype(np.float32)
        for side in last[tune]:
            self._weigh(side, flat, label, leptons, weights)
        if self.cuts and self.protect_hard:
            hard = np.flatnonzero((flat.pt > self.protect_from) & (label == UNLABELLED))
            least = np.minimum(1, (flat.pt[hard] - self.protect_from) / (_FULLY_PROTECTED_PT - self.protect_from))
            weights[hard] = np.maximum(weights[hard], least * (least >= np.float64(self.min_weight)))
        if self.keep_leptons:
            weights[leptons & (flat.pt > 0)] = 1
        if self.keep_photons and self.cuts:
            weights[is_protected_photon(flat, self.photon_pt)] = 1
        return flat.jagged(weights)

    def _sides(self, events: Events, label: Array, leptons: Array) -> list[_Side]:
        flat, live, abs_eta = events.flat, events.flat.pt > 0, np.abs(events.flat.eta)
        as_in_cms = (events.tracker_eta <= _CMS_TRACKERS[1]) & (not self.follow_tracker)
        edge = np.where(as_in_cms, np.minimum(events.tracker_eta, _CMS_TRACKERS[0]), events.tracker_eta)
        inside = abs_eta < flat.spread(np.minimum(edge, self.central_eta).astype(np.float32))
        unlabelled, tracks = live & (label == UNLABELLED), (label != UNLABELLED) & (abs_eta < _REFERENCE_ETA)
        sides = []
        for regions, scale, here, sources in (
            (self.central, self.central_cut_scale, inside, label == LV),
            (self.forward, self.forward_cut_scale, ~inside, live),
        ):
            cuts = np.array([region.cut + region.cut_per_vertex * events.n_vertices for region in regions])
            cuts *= scale * self.cuts
            candidates = unlabelled & here & (flat.pt >= flat.spread(cuts.min(0).astype(np.float32)))
            if candidates.any():
                probes = tracks & (flat.pt >= min(region.reference_pt for region in regions))
                sums = cone_sums(flat, sources, leptons, probes, candidates, self.cone, self.exponent)
                sides.append(_Side(regions, cuts, *sums))
        return sides

    def _weigh(self, side: _Side, flat: Particles, label: Array, leptons: Array, weights: Array) -> None:
        """Write the χ² weights that pass their cuts."""
        of_probes, alpha = (sums.alpha(not self.keep_leptons) for sums in (side.probes, side.candidates))
        probes, start = side.probes.particle.astype(np.intp), 0.0

        @cache
        def on_pileup(least_pt: float) -> tuple[Array, Array]:
            hard = np.flatnonzero((flat.pt[probes] >= least_pt) & ~(leptons[probes] & self.keep_leptons))
            return reference(of_probes[hard], label[probes[hard]] == PU, hard.searchsorted(side.probes.offsets))

        for region, cut in zip(side.regions, side.cuts, strict=True):
            median, rms = on_pileup(region.reference_pt)
            per_event = (median * region.median_scale, rms * region.rms_scale, cut)
            limits = (start, float(region.eta_max), float(self.min_weight * self.cuts))
            _probabilities(weights, side.candidates, alpha, flat.pt, flat.eta, *per_event, *limits)
            start = float(region.eta_max)


@kernel
def _probabilities(
    weights: Array,
    candidates: ConeSums,
    alpha: Array,
    pt: Array,
    eta: Array,
    median: Array,
    rms: Array,
    cut: Array,
    eta_min: float,
    eta_max: float,
    min_weight: float,
) -> None:
    """The χ²₁ distribution function of the signed (α − median)² / RMS²; 1 where there is no pileup to compare with."""
    for event in range(len(cut)):
        no_pileup, width = math.isnan(median[event]), math.sqrt(2) * max(abs(rms[event]), 1e-12)
        for k in range(candidates.offsets[event], candidates.offsets[event + 1]):
            i = candidates.particle[k]
            if (no_pileup | ((alpha[k] > median[event]) & (alpha[k] != 0))) and eta_min <= abs(eta[i]) < eta_max:
                weight = 1.0 if no_pileup else math.erf((alpha[k] - median[event]) / width)
                weights[i] = weight * ((weight * pt[i] >= cut[event]) & (weight >= min_weight))
