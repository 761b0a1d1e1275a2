"""Momentum balance in Z(μμ) and dijet events: what is measured in each event, and the scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.methods.calling import Method
from coffea_pu.physics import balanced, matching
from coffea_pu.physics.jets import Jets
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.record.events import STORED_RADIUS, Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring.paired import Resamples, ratio
from coffea_pu.scoring.recoil import error_at_equal_response

BARREL = 1.3
"""The |η| within which a jet can be the tag of a dijet."""
TAIL = 50.0
"""The MET above which a balanced event counts as mismeasured."""
_FOUND_PT = 5.0


@dataclass(frozen=True)
class Imbalance:
    """One row for each balanced event. Momenta are rows of (px, py)."""

    weight: Array
    vertices: Array
    z: Array
    """Zeros in a dijet."""
    axis_pt: Array
    axis_eta: Array
    """Of the two PUPPI jets that selected a dijet, the more central one first; zeros in a Z event."""
    hadronic_met: Mapping[str, Array]
    """By method: minus the recoil, which is all but the muons of a Z."""
    jet_pt: Mapping[str, Array]
    """By method: of its jets at those two axes; 0 for one that it does not find."""

    @classmethod
    def of(cls, events: Events, found: balanced.Balanced, methods: Mapping[str, Method], source: str) -> Self:
        """The experiment's stored jets and estimates of MET count as methods too."""
        kept = found.z | found.dijet
        # The muons go before the weights are computed: they would make their surroundings look hard.
        z, recoils = -missing(events.flat, found.muons)[kept], events.without(found.muons)[kept]
        dijet, axes = found.dijet[kept], found.axes
        axes = axes._replace(event=(np.cumsum(kept) - 1)[axes.event])
        order = np.lexsort((np.abs(axes.eta), axes.event))

        def by_event(of_axes: Array) -> Array:
            rows = np.zeros((len(z), 2))
            rows[dijet] = of_axes[order].reshape(-1, 2)
            return rows

        met, jet_pt = {name: stored + z for name, stored in recoils.stored_met.items()}, {}
        for name, method in methods.items():
            reconstruction = Reconstruction.of_method(recoils, name, method, source)
            met[name] = reconstruction.met
            jet_pt[name] = by_event(_pt_at(axes, reconstruction.jets(balanced.DIJET_RADIUS, _FOUND_PT).jets))
        for name, stored in recoils.stored_jets.items():  # named with their radius, which is not the methods'
            jet_pt[f"{name}, R = {STORED_RADIUS}"] = by_event(_pt_at(axes, Jets.of_stored(stored)))
        met = {name: met[name] for name in (*methods, *recoils.stored_met)}
        return cls(recoils.weight, recoils.n_vertices, z, by_event(axes.pt), by_event(axes.eta), met, jet_pt)

    @property
    def z_pt(self) -> Array:
        return np.hypot(*self.z.T)

    @property
    def dijet(self) -> Array:
        return self.axis_pt[:, 0] > 0

    def recoil(self, method: str, events: Resamples, among: Array) -> dict[str, Array]:
        """Of these Z events. Resolutions are divided by the response, so that shrinking the weights gains nothing."""
        parallel, perpendicular = parallel_and_perpendicular(self.hadronic_met[method][among], self.z[among])
        z_pt = self.z_pt[among]
        events = events[among]
        response = events.median(parallel / z_pt)
        return {
            "response": response,
            "parallel": ratio(events.width(parallel - response[0] * z_pt), response),
            "perpendicular": ratio(events.width(perpendicular), response),
        }

    def dijets(self, method: str, events: Resamples, among: Array) -> dict[str, Array]:
        """Of these dijets: the 68% quantile of |pT₁ − pT₂| / (pT₁ + pT₂), and the median of pT₂ / pT₁."""
        tag_pt, probe_pt = self.jet_pt[method][among].T
        asymmetry = np.nan_to_num(ratio(np.abs(tag_pt - probe_pt), tag_pt + probe_pt), nan=1.0)
        return {
            "asymmetry": events[among].quantiles(asymmetry, np.array([0.68]))[0],
            "relative_response": events[among].median(probe_pt / np.maximum(tag_pt, _FOUND_PT)),
        }

    def met(self, method: str, scale: float = 1.0) -> Array:
        """The size of each event's imbalance, with the recoil divided by `scale`."""
        return np.hypot(*(self.hadronic_met[method] / scale - self.z).T)

    @property
    def methods(self) -> list[str]:
        """A stored MET has no jets, and stored jets have no MET."""
        return list(dict.fromkeys([*self.hadronic_met, *self.jet_pt]))

    def scores(self, method: str, events: Resamples) -> dict[str, Array]:
        found = self._met_scores(method, events) if method in self.hadronic_met else {}
        if method in self.jet_pt:
            found["dijet_asymmetry"] = self.dijets(method, events, self.dijet)["asymmetry"]
        return found

    def _met_scores(self, method: str, events: Resamples) -> dict[str, Array]:
        of_z = self.recoil(method, events, self.z_pt > balanced.HARD_Z)
        twice = events[np.repeat(np.arange(len(self.z)), 2)]
        found = {f"z_recoil_{name}": samples for name, samples in of_z.items()}
        is_z = ~self.dijet
        found["z_recoil_error"] = error_at_equal_response(self.hadronic_met[method][is_z], self.z[is_z], events[is_z])
        found["met_width"] = twice.width((self.hadronic_met[method] - self.z).ravel())
        if not events.enough:  # each event counted twice there
            found["met_width"] *= np.nan
        found["met_tail"] = events.mean(self.met(method) > TAIL)
        return found


def _pt_at(axes: Jets, jets: Jets) -> Array:
    return matching.response(axes, np.arange(len(axes.pt)), jets, matching.PARTNER_DELTA_R) * axes.pt
