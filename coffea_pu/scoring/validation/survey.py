"""What is histogrammed of every selected event, balanced or not: its vertices, its MET's φ, a W's mass, its jets."""

from collections.abc import Mapping

import hist
import numpy as np
from hist import axis

from coffea_pu.calibration import pileup_weights
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.methods.calling import Method
from coffea_pu.physics import leptons
from coffea_pu.physics.met import missing
from coffea_pu.record.events import STORED_RADIUS, Events
from coffea_pu.record.particles import Array

W_LEPTON_PT, MAP_PT = 25.0, 20.0
Survey = Mapping[str, hist.Hist]

_VERTICES = axis.Integer(0, pileup_weights.MOST_VERTICES + 1, name="vertices", flow=False)
_PHI = axis.Regular(24, -np.pi, np.pi, name="phi")
_AXES = {
    "met_phi": (_VERTICES, _PHI),
    "w_mass": (_VERTICES, axis.Regular(48, 0, 192, name="mass", underflow=False)),
    "jet_map": (axis.Regular(24, -4.8, 4.8, name="eta"), _PHI),
}


def fill(events: Events, methods: Mapping[str, Method], source: str) -> Survey:
    """The stored estimates of MET count as methods too. A W is an event with one isolated lepton, above 25 GeV."""
    flat, weight, vertices = events.flat, events.weight, pileup_weights.place(events.n_vertices)
    by_method = axis.StrCategory([], name="method", growth=True)
    hists = {name: hist.Hist(by_method, *axes, storage="weight") for name, axes in _AXES.items()}
    hists["vertices"] = hist.Hist(_VERTICES, storage="weight").fill(vertices, weight=weight)
    hists["events"] = hist.Hist(_VERTICES, storage="weight").fill(vertices)

    isolated, mets = leptons.isolated(events), {}
    for name, method in methods.items():
        reconstruction = Reconstruction.of_method(events, name, method, source)
        mets[name] = reconstruction.met
        jets = leptons.cleaned(reconstruction.jets(STORED_RADIUS, MAP_PT).jets, STORED_RADIUS, flat, isolated)
        hists["jet_map"].fill(np.full(len(jets.pt), name), jets.eta, jets.phi, weight=weight[jets.event])

    is_isolated = np.zeros(len(flat.pt), bool)
    is_isolated[isolated] = True
    lepton = -missing(flat, is_isolated)
    is_w = (flat.total(is_isolated) == 1) & (np.hypot(*lepton.T) > W_LEPTON_PT)
    for name, met in (mets | dict(events.stored_met)).items():
        hists["met_phi"].fill(name, vertices, np.arctan2(*met.T[::-1]), weight=weight)
        hists["w_mass"].fill(
            np.full(is_w.sum(), name), vertices[is_w], transverse_mass(lepton, met)[is_w], weight=weight[is_w]
        )
    return hists


def transverse_mass(first: Array, second: Array) -> Array:
    """Of two massless momenta, as rows of (px, py)."""
    return np.sqrt(2 * np.maximum(np.hypot(*first.T) * np.hypot(*second.T) - (first * second).sum(axis=1), 0))


def reweighted(survey: Survey, factors: Array) -> Survey:
    """With these factors by number of vertices, in each histogram of weights that has that axis."""
    found = dict(survey)
    for name in ("vertices", "met_phi", "w_mass"):
        found[name] = survey[name].copy()
        view, factor = found[name].view(flow=True), factors if name == "vertices" else factors[:, None]
        view.value, view.variance = view.value * factor, view.variance * factor**2
    return found
