"""The histograms: their axes, and how one chunk fills them."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import hist
import numpy as np
from hist import axis

from coffea_pu.physics import leptons, matching, regions
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.physics.regions import FORWARD_ETA
from coffea_pu.physics.substructure import substructure
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, wrap_phi

JET_PT = 20.0
"""The pT from which a jet enters the distributions."""

SCORED_MET = 50.0
_PROFILE_DELTA_R = 1.0
_LEAST_RAW_PT = 1.0  # no correction lifts a softer jet to JET_PT


def _portable(edges: Array) -> Array:
    """Edges rounded so that workers whose maths libraries differ in the last bit still agree on them."""
    return edges.astype(np.float32).astype(np.float64)


def _logarithmic(bins: int, low: float, high: float, name: str, label: str) -> Any:
    # By its edges: the stored form has no transforms, and stored histograms must add to fresh ones.
    return axis.Variable(_portable(np.geomspace(low, high, bins + 1)), name=name, label=label)


def _response(what: str, bins: int = 1920) -> Any:
    """Bins of 0.4%, fine enough to read quantiles from."""
    return _logarithmic(bins, 1 / 64, 64, "response", f"{what}, reconstructed / true")


def _matched_share(pt: str, share: str) -> tuple[Any, ...]:
    return (
        _REGION,
        axis.Variable([20, 25, 30, 40, 50, 70, 100, 200, 500], name="pt", label=f"{pt} $p_T$ [GeV]", underflow=False),
        axis.Boolean(name="matched", label=share),
    )


_REGION = axis.StrCategory(["central", "forward"], name="region", label=f"Within or beyond |η| = {FORWARD_ETA}")
_ORIGIN = axis.StrCategory(["PU", "LV", "unknown"], name="origin", label="True origin")
_WEIGHT = axis.Regular(50, 0, 1.000001, name="particle_weight", label="Weight of a neutral particle")
_AGAINST = {
    "vertices": axis.Variable(
        [0, 8, 20, 35, 49, 63, 84, 112, 160, 220], name="vertices", label="Reconstructed vertices"
    ),
    "pt": axis.Variable([20, 35, 50, 70, 100, 150, 250, 500, 1000, 4000], name="pt", label="True jet $p_T$ [GeV]"),
    "eta": axis.Variable([0, 0.6, 1.2, 1.8, 2.4, 3.0, 3.6], name="eta", label=r"True jet $|\eta|$"),
}
_GROUP = axis.Integer(0, 24, name="group", label="Group of events", underflow=False, overflow=False)
_PAIRED = _logarithmic(240, 1 / 4, 4, "response", "Reconstructed / true")
_EVERY_JET = (
    axis.Variable([20, 30, 50, 100, 250, 4000], name="pt", label="True jet $p_T$ [GeV]", underflow=False),
    axis.Variable([0, 1.5, FORWARD_ETA, 3, 4, 5], name="eta", label=r"True jet $|\eta|$", underflow=False),
    # From below 0, where the jets that were not found lie; finest near 1.
    axis.Variable(
        _portable(np.r_[-1e-6, 1e-6, np.linspace(0.04, 0.68, 17), np.linspace(0.7, 1.3, 61), np.linspace(1.35, 4, 54)]),
        name="response",
        label="Jet $p_T$, reconstructed / true",
    ),
)
_JET_QUANTITIES = {"pt": "Jet $p_T$", "mass": "Jet mass"}

AXES: dict[str, tuple[Any, ...]] = {
    "met": (_logarithmic(500, 0.1, 1e4, "met", r"$p_T^\mathrm{miss}$ [GeV]"),),
    "met_error": (_logarithmic(200, 1, 1e4, "error", r"$|\vec{p}_T^\mathrm{\,miss}$ − truth$|$ [GeV]"),),
    "met_response": (_response(r"$p_T^\mathrm{miss}$"),),
    "met_response_vs_vertices": (_AGAINST["vertices"], _response(r"$p_T^\mathrm{miss}$", 640)),
    "met_along": (
        axis.Regular(1600, -200, 200, name="along", label=r"$p_T^\mathrm{miss}$ error along the truth [GeV]"),
    ),
    "met_across": (axis.Regular(1600, -200, 200, name="across", label=r"$p_T^\mathrm{miss}$ across the truth [GeV]"),),
    "jet_count": (axis.Integer(0, 100, name="jets", label="Jets above 20 GeV"),),
    "jet_pt": (_logarithmic(300, JET_PT, 1000 * JET_PT, "pt", "Leading jet $p_T$ [GeV]"),),
    "jet_mass": (_logarithmic(400, 0.5, 5000, "mass", "Leading jet mass [GeV]"),),
    "jet_eta": (axis.Regular(50, -5, 5, name="eta", label=r"$\eta$ of jets above 20 GeV"),),
    "jet_forward_pt": (
        _logarithmic(100, JET_PT, 100 * JET_PT, "pt", rf"$p_T$ of jets in $|\eta|$ > {FORWARD_ETA} [GeV]"),
    ),
    "jet_msoftdrop": (_logarithmic(400, 0.5, 5000, "mass", "Leading jet soft-drop mass [GeV]"),),
    "jet_tau21": (axis.Regular(120, 0, 1.2, name="tau21", label=r"Leading jet $\tau_{21}$"),),
    "jet_tau32": (axis.Regular(120, 0, 1.2, name="tau32", label=r"Leading jet $\tau_{32}$"),),
    "jet_efficiency": _matched_share("True jet", "Efficiency"),
    "jet_purity": _matched_share("Jet", "Purity"),
    "jet_found": (_REGION, axis.Boolean(name="found", label="A truth jet above 30 GeV was reconstructed")),
    "jet_fakes": (_REGION, axis.Integer(0, 100, name="fakes", label="Fake jets above 30 GeV")),
    **{f"jet_{name}_response": (_response(label),) for name, label in _JET_QUANTITIES.items()},
    **{
        f"jet_{name}_response_vs_{variable}": (against, _response(label, 640))
        for name, label in _JET_QUANTITIES.items()
        for variable, against in _AGAINST.items()
    },
    "jet_every": _EVERY_JET,
    # The same responses by group of events. Resampling the groups gives the error on a difference between methods.
    **dict.fromkeys(("met_groups", "jet_pt_groups", "jet_mass_groups"), (_GROUP, _PAIRED)),
    "jet_every_groups": (_GROUP, _EVERY_JET[-1]),
    # Most weights are small, so these bins are finest near 0.
    "roc": (_ORIGIN, axis.Variable(_portable(np.linspace(0, 1.000001, 1001) ** 2), name="score", label="Weight")),
    "weight_vs_pt": (_ORIGIN, _logarithmic(40, 0.1, 1000, "pt", "$p_T$ of a neutral particle [GeV]"), _WEIGHT),
    "weight_vs_puppi": (axis.Regular(50, 0, 1.000001, name="puppi", label="PUPPI weight (CMS tune)"), _WEIGHT),
    "jet_profile": (
        _ORIGIN,
        axis.Regular(20, 0, _PROFILE_DELTA_R, name="delta_r", label=r"$\Delta R$ to the true jet"),
    ),
}
"""The axes after `dataset`, `method` and, for the names that start with `jet_`, `radius`."""


def radius_label(radius: float) -> str:
    return f"{radius:g}"


class Truth:
    """What a chunk's truth gives to compare with. It is the same for every method."""

    def __init__(self, events: Events, radii: Sequence[float]) -> None:
        assert events.flat_truth is not None
        self.clustering = clustering = Clustering(events.flat_truth)
        self.met = missing(events.flat_truth)
        # From the event's own content, so that it does not depend on the chunks.
        self.group = (events.flat.total(events.flat.pt) * 1000).astype(np.int64) % _GROUP.size
        self.all_jets = {radius: clustering.jets(radius, matching.PARTNER_PT) for radius in radii}
        isolated = leptons.isolated_in_truth(events.flat_truth)
        self.jets = {
            radius: leptons.cleaned(jets, radius, events.flat_truth, isolated) for radius, jets in self.all_jets.items()
        }
        """Those without an isolated lepton."""
        self.scored = {radius: matching.scored_jets(self.jets[radius], events.tracker_eta, radius) for radius in radii}


class Book:
    """The histograms of one chunk. Each is made when it is first filled, so none is there without its input."""

    def __init__(self, events: Events, event_weight: Array, dataset: str, radii: Sequence[float]) -> None:
        self.hists: dict[str, hist.Hist] = {}
        self._events, self._weight, self._dataset, self._radii = events, event_weight, dataset, radii

    def _fill(self, name: str, method: str, radius: float | None, *values: Any, weight: Array) -> None:
        labels = [self._dataset, method] + ([] if radius is None else [radius_label(radius)])
        if name not in self.hists:
            leading = [
                axis.StrCategory([self._dataset], name="dataset", label="Dataset", growth=True),
                axis.StrCategory([], name="method", label="Method", growth=True),
                axis.StrCategory(list(map(radius_label, self._radii)), name="radius", label="Jet radius"),
            ]
            self.hists[name] = hist.Hist(*leading[: len(labels)], *AXES[name], storage="weight")
        if len(weight):
            self.hists[name].fill(*labels, *values, weight=weight)
        else:  # so that the method is on the axis all the same
            self.hists[name].fill(*labels, *(value if isinstance(value, str) else 0 for value in values), weight=0)

    def met(self, method: str, met: Array, truth: Truth | None) -> None:
        size = np.hypot(*met.T)
        self._fill("met", method, None, size, weight=self._weight)
        if truth is None:
            return
        self._fill("met_error", method, None, np.hypot(*(met - truth.met).T), weight=self._weight)
        true_size = np.hypot(*truth.met.T)
        scored = true_size > SCORED_MET
        response, weight = size[scored] / true_size[scored], self._weight[scored]
        parallel, perpendicular = parallel_and_perpendicular((met - truth.met)[scored], truth.met[scored])
        self._fill("met_response", method, None, response, weight=weight)
        self._fill("met_response_vs_vertices", method, None, self._events.n_vertices[scored], response, weight=weight)
        self._fill("met_groups", method, None, truth.group[scored], response, weight=weight)
        self._fill("met_along", method, None, parallel, weight=weight)
        self._fill("met_across", method, None, perpendicular, weight=weight)

    def jets(self, method: str, radius: float, all_jets: Jets, truth: Truth | None) -> Jets:
        """Fill and return the jets that hold no isolated lepton. Any jet can be the partner in a match."""
        jets = leptons.cleaned(all_jets, radius, self._events.flat, leptons.isolated(self._events))
        self.distributions(method, radius, jets)
        if truth is not None:
            self._responses(method, radius, all_jets, truth)
            self._every_jet(method, radius, all_jets, truth)
            self._found(method, radius, truth.jets[radius], all_jets)
            self._fakes(method, radius, jets, truth.all_jets[radius])
            self._matched("jet_efficiency", method, radius, truth.jets[radius], all_jets, JET_PT)
            self._matched("jet_purity", method, radius, jets, truth.all_jets[radius], matching.PARTNER_PT)
        return jets

    def distributions(self, method: str, radius: float, jets: Jets) -> None:
        hard = jets.pt > JET_PT
        first = matching.leading(jets, hard)
        self._fill("jet_count", method, radius, self._per_event(jets.event[hard]), weight=self._weight)
        self._fill("jet_eta", method, radius, jets.eta[hard], weight=self._weight[jets.event[hard]])
        forward = hard & regions.is_forward(jets.eta)
        self._fill("jet_forward_pt", method, radius, jets.pt[forward], weight=self._weight[jets.event[forward]])
        for name in _JET_QUANTITIES:
            self._fill(
                f"jet_{name}", method, radius, getattr(jets, name)[first], weight=self._weight[jets.event[first]]
            )

    def substructure(self, method: str, radius: float, jets: Jets, clustering: Clustering) -> None:
        """Of the leading one of these jets, which may have been corrected since `clustering` gave them."""
        first = matching.leading(jets, jets.pt > JET_PT)
        raw, constituents = clustering.with_constituents(radius, _LEAST_RAW_PT)
        found = substructure(constituents.take(matching.same(jets, first, raw)), radius)
        weight = self._weight[jets.event[first]]
        self._fill("jet_msoftdrop", method, radius, found["msoftdrop"], weight=weight)
        for upper, lower in ("21", "32"):
            known = found[f"tau{lower}"] > 0
            ratio = found[f"tau{upper}"][known] / found[f"tau{lower}"][known]
            self._fill(f"jet_tau{upper}{lower}", method, radius, ratio, weight=weight[known])

    def _matched(self, name: str, method: str, radius: float, jets: Jets, partners: Jets, min_pt: float) -> None:
        for region, inside in regions.masks(jets.eta).items():
            index = np.flatnonzero((jets.pt > JET_PT) & inside)
            matched = matching.nearest(jets, index, partners, radius / 2, min_pt) >= 0
            self._fill(name, method, radius, region, jets.pt[index], matched, weight=self._weight[jets.event[index]])

    def _per_event(self, event: Array) -> Array:
        return np.bincount(event, minlength=len(self._events))

    def _responses(self, method: str, radius: float, jets: Jets, truth: Truth) -> None:
        true, scored = truth.jets[radius], truth.scored[radius]
        match = matching.nearest(true, scored, jets, matching.SCORED_DELTA_R)
        scored, match = scored[match >= 0], match[match >= 0]
        event = true.event[scored]
        against = {"vertices": self._events.n_vertices[event], "pt": true.pt[scored], "eta": np.abs(true.eta[scored])}
        for name in _JET_QUANTITIES:
            response, weight = getattr(jets, name)[match] / getattr(true, name)[scored], self._weight[event]
            self._fill(f"jet_{name}_response", method, radius, response, weight=weight)
            self._fill(f"jet_{name}_groups", method, radius, truth.group[event], response, weight=weight)
            for variable, values in against.items():
                self._fill(f"jet_{name}_response_vs_{variable}", method, radius, values, response, weight=weight)

    def _every_jet(self, method: str, radius: float, jets: Jets, truth: Truth) -> None:
        true = truth.jets[radius]
        index = np.flatnonzero(true.pt > JET_PT)
        response = matching.response(true, index, jets, radius / 2)
        abs_eta = regions.binned_abs_eta(true.eta[index])
        weight = self._weight[true.event[index]]
        self._fill("jet_every", method, radius, true.pt[index], abs_eta, response, weight=weight)
        counted = true.pt[index] > matching.COUNTED_PT
        group = truth.group[true.event[index]]
        self._fill("jet_every_groups", method, radius, group[counted], response[counted], weight=weight[counted])

    def _found(self, method: str, radius: float, true: Jets, jets: Jets) -> None:
        wanted, found = matching.partnered(true, jets)
        for region, inside in regions.masks(true.eta[wanted]).items():
            weight = self._weight[true.event[wanted[inside]]]
            self._fill("jet_found", method, radius, region, found[inside], weight=weight)

    def _fakes(self, method: str, radius: float, jets: Jets, true: Jets) -> None:
        claimed, real = matching.partnered(jets, true)
        fakes = claimed[~real]
        for region, inside in regions.masks(jets.eta[fakes]).items():
            counts = self._per_event(jets.event[fakes[inside]])
            self._fill("jet_fakes", method, radius, region, counts, weight=self._weight)

    @cached_property
    def _origins(self) -> dict[str, Array]:
        fraction, live = self._events.hard_fraction, self._events.flat.pt > 0
        return (
            {"unknown": live} if fraction is None else {"PU": live & (fraction <= 0.5), "LV": live & (fraction > 0.5)}
        )

    def neutrals(self, method: str, weights: Array, puppi: Array) -> None:
        flat = self._events.flat
        for origin, mask in self._origins.items():
            index = np.flatnonzero(mask & (flat.charge == 0))
            values, weight = weights[index], self._weight[flat.event[index]]
            self._fill("weight_vs_pt", method, None, origin, flat.pt[index], values, weight=weight)
            self._fill("weight_vs_puppi", method, None, puppi[index], values, weight=weight)
            if origin != "unknown":
                self._fill("roc", method, None, origin, values, weight=weight)

    def profile(self, method: str, weights: Array, truth: Truth) -> None:
        """The weighted pT around the scored truth jet, as a share of that jet's pT."""
        flat, fraction = self._events.flat, self._events.hard_fraction
        if fraction is None:
            return
        for radius, true in truth.jets.items():
            scored = truth.scored[radius]
            index, offsets = flat.locate(true.event[scored])
            jet = np.repeat(scored, np.diff(offsets))
            delta_r = np.hypot(flat.eta[index] - true.eta[jet], wrap_phi(flat.phi[index] - true.phi[jet]))
            near = delta_r < _PROFILE_DELTA_R
            index, jet = index[near], jet[near]
            share = weights[index] * flat.pt[index] / true.pt[jet] * self._weight[true.event[jet]]
            for origin, part in (("LV", fraction[index]), ("PU", 1 - fraction[index])):
                self._fill("jet_profile", method, radius, origin, delta_r[near], weight=share * part)
