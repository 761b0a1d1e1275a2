"""Masked tracks that look like real neutrals.

Most neutral particles are photons from π⁰ → γγ: softer than their parent, and in pairs. A masked track is neither,
so a network that learns from such tracks underrates the photons of jets. By isospin, though, charged and neutral
pions are made alike. So a masked charged pion is decayed as a π⁰ would be, and its photons inherit its label.
"""

from dataclasses import replace

import numpy as np

from coffea_pu.events import PHOTON, Array, Events, is_lepton, wrap_phi
from coffea_pu.labels import LV, UNLABELLED
from coffea_pu.training.losses import Question

PION, KAON, PION_MASS = 211, 321, 0.135
DECAYED_SHARE, PION_SHARE = 0.15, 0.75


def hadrons(events: Events, share: float, rng: np.random.Generator) -> Array:
    """A random share of the labelled tracks. Leptons stay out: no neutral hadron is made as they are."""
    lepton = is_lepton(events.flat.pdg_id)
    return (events.label != UNLABELLED) & ~lepton & (rng.random(len(lepton), np.float32) < share)


def decayed(events: Events, rng: np.random.Generator) -> Question:
    """Mask some tracks: pions become photon pairs, and the others neutral hadrons."""
    chosen = hadrons(events, DECAYED_SHARE, rng)
    pions = chosen & (np.abs(events.flat.pdg_id) == PION)
    if not (np.abs(events.flat.pdg_id) == KAON).any():  # a real detector calls every charged hadron a pion
        pions &= rng.random(len(pions)) < PION_SHARE
    # A masked particle is lost, as a real one would be, if it is softer than every real neutral of its event.
    threshold = np.full(len(events), np.inf, np.float32)
    np.minimum.at(threshold, events.flat.event[events.unlabelled], events.flat.pt[events.unlabelled])

    masked, place = events.disguised(chosen), np.concatenate([[0], np.cumsum(1 + pions)])
    parent = np.repeat(np.arange(len(pions)), 1 + pions)
    flat, first = masked.flat.take(parent, place[events.flat.offsets]), place[:-1][pions]
    # An isotropic decay shares the momentum evenly at random. The opening angle is that of a fast parent.
    share, turn = rng.uniform(0.02, 0.98, len(first)), rng.uniform(0, 2 * np.pi, len(first))
    opening = np.minimum(PION_MASS / flat.pt[first] / np.sqrt(share * (1 - share)), 1)
    for photon, own, lever in ((first, share, 1 - share), (first + 1, 1 - share, -share)):
        flat.pt[photon] *= own
        flat.eta[photon] += lever * opening * np.cos(turn)
        flat.phi[photon] = wrap_phi(flat.phi[photon] + lever * opening * np.sin(turn))
        flat.pdg_id[photon] = PHOTON
    flat.pt[chosen[parent] & (flat.pt < threshold[flat.event])] = 0

    asked = np.flatnonzero(chosen[parent] & (flat.pt > 0))
    return Question(replace(masked, flat=flat, label=masked.label[parent]), asked, events.label[parent[asked]] == LV)
