"""Isolated electrons and muons, and the jets that hold none of them."""

from dataclasses import replace

import numpy as np

from coffea_pu.methods.puppi_tracks import TrackRules
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Jets
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV
from coffea_pu.record.particles import Array, Particles, is_lepton, wrap_phi

LEPTON_PT, ISOLATION_CONE, ISOLATION = 15.0, 0.3, 0.15


def _isolated(flat: Particles, tracks: Array) -> Array:
    """Among these tracks: the electrons and muons above 15 GeV with little pT of the others around them."""
    tracks = np.flatnonzero(tracks)
    leptons = tracks[(flat.pt[tracks] > LEPTON_PT) & is_lepton(flat.pdg_id[tracks])]
    around = replace(flat, further={}).take(tracks, np.searchsorted(tracks, flat.offsets))
    index, offsets = around.locate(flat.event[leptons])
    lepton = np.repeat(np.arange(len(leptons)), np.diff(offsets))
    centre = leptons[lepton]
    delta_r = np.hypot(around.eta[index] - flat.eta[centre], wrap_phi(around.phi[index] - flat.phi[centre]))
    in_cone = np.bincount(lepton, around.pt[index] * (delta_r < ISOLATION_CONE), len(leptons))
    return leptons[in_cone < (1 + ISOLATION) * flat.pt[leptons]]


def isolated(events: Events) -> Array:
    """The indices of the leading vertex's isolated leptons.

    A hard one is often loose, so PUPPI's rules sort them. They are those of tune v15, since v18 takes every lepton
    above 4 GeV, whatever its vertex.
    """

    def find() -> Array:
        if not (is_lepton(events.flat.pdg_id[events.flat.pt > LEPTON_PT])).any():
            return np.empty(0, np.intp)
        return _isolated(events.flat, TrackRules.v15().labels(events) == LV)

    return events.memo("isolated leptons", find)


def isolated_in_truth(truth: Particles) -> Array:
    return _isolated(truth, truth.charge != 0)


def without_isolated(events: Events) -> Events:
    dropped = np.zeros(len(events.label), bool)
    dropped[isolated(events)] = True
    return events.without(dropped)


def cleaned(jets: Jets, radius: float, flat: Particles, leptons: Array) -> Jets:
    """The jets that have none of these particles within their radius."""
    if not len(leptons):
        return jets
    as_jets = Jets.of_particles(flat, leptons)
    return jets.take(np.flatnonzero(matching.nearest(jets, np.arange(len(jets.pt)), as_jets, radius) < 0))
