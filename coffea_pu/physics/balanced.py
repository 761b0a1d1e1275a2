"""Finding, from reconstructed particles alone, the events in which nothing invisible was made."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.leptons import isolated
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, Particles, wrap_phi

Z_MASS, Z_WINDOW = 91.19, 15.0
DIJET_PT, DIJET_DELTA_PHI, DIJET_RADIUS = 40.0, 2.6, 0.7
HARD_Z = 30.0
"""The least pT of a Z whose recoil tells the scale."""
CANDIDATES = ("Z: opposite muons within 15 GeV of the Z mass", "dijet: back to back")
"""The last cut of each kind of event."""
ROLE, Z_MUON = "_balance_role", 2
"""A column of the stored training events: 1 in a balanced event, `Z_MUON` for the muons of its Z, and otherwise 0."""


class Balanced(NamedTuple):
    z: Array
    """Per event: a Z(μμ) candidate."""
    dijet: Array
    muons: Array
    """Per particle: a muon of a Z candidate."""
    axes: Jets
    """The two PUPPI jets of each dijet."""
    cutflow: dict[str, int]

    def roles(self, flat: Particles) -> Array:
        """The column `ROLE`."""
        return (flat.spread(self.z | self.dijet).astype(np.int8) + self.muons).astype(np.int8)


def find_z(events: Events, leptons: Array) -> Array:
    """Rows of two particle indices: the muons of events whose only isolated leptons are a pair from a Z."""
    flat = events.flat
    event = flat.event[leptons]
    pairs = leptons[np.bincount(event, minlength=len(events))[event] == 2].reshape(-1, 2)
    d_eta, d_phi = (np.diff(column[pairs].astype(np.float64))[:, 0] for column in (flat.eta, flat.phi))
    mass = np.sqrt(2 * flat.pt[pairs].prod(axis=1) * (np.cosh(d_eta) - np.cos(d_phi)))
    muons = (np.abs(flat.pdg_id[pairs]) == 13).all(axis=1) & (flat.charge[pairs].sum(axis=1) == 0)
    return pairs[muons & (np.abs(mass - Z_MASS) < Z_WINDOW)]


def z_momentum(events: Events) -> Array:
    """Each event's Z(μμ) as a row of (px, py), or zeros."""
    muons = np.zeros(len(events.label), bool)
    muons[find_z(events, isolated(events))] = True
    return -missing(events.flat, muons)


def find(events: Events) -> Balanced:
    """Select Z(μμ) and dijet events. No cut looks at the imbalance itself, which would favour PUPPI's mistakes."""
    known = {name: values for name, values in events.flat.further.items() if name != "puppiWeight"}
    events = replace(events, flat=replace(events.flat, further=known))  # no stored verdict may choose the events
    flat, leptons = events.flat, isolated(events)
    n_leptons = np.bincount(flat.event[leptons], minlength=len(events))
    muons, z, dijet = np.zeros(len(flat.pt), bool), np.zeros(len(events), bool), np.zeros(len(events), bool)
    muons[find_z(events, leptons)] = True
    z[flat.event[muons]] = True

    jets = Clustering(flat, events.flat_weights(Puppi()(events))).jets(DIJET_RADIUS, DIJET_PT)
    two_jets = np.flatnonzero((np.diff(jets.offsets) >= 2) & (n_leptons == 0))
    first = jets.offsets[two_jets]
    dijet[two_jets] = np.abs(wrap_phi(jets.phi[first] - jets.phi[first + 1])) > DIJET_DELTA_PHI
    cutflow = {
        "Z: two isolated leptons": int((n_leptons == 2).sum()),
        CANDIDATES[0]: int(z.sum()),
        "dijet: no isolated lepton": int((n_leptons == 0).sum()),
        "dijet: two jets above 40 GeV": len(two_jets),
        CANDIDATES[1]: int(dijet.sum()),
    }
    axes = jets.take(np.ravel(jets.offsets[np.flatnonzero(dijet), None] + np.arange(2)))
    return Balanced(z, dijet, muons, axes, cutflow)


def recoils(events: Events) -> tuple[Events, Array]:
    """The balanced ones of these stored events, without the muons of their Z; and each Z's (px, py), or zeros."""
    events = events[events.flat.total(events.flat.further[ROLE]) > 0]
    muons = events.flat.further[ROLE] == Z_MUON
    return events.without(muons), -missing(events.flat, muons)
