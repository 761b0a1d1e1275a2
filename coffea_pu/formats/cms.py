"""What CMS's formats share: the charge of a candidate, the labels of its tracks, and a stored MET."""

import numpy as np

from coffea_pu.io.branches import Columns
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import Array, Particles, is_lepton


def charge(pdg_id: Array) -> Array:
    """Particle flow knows only pions, electrons and muons as charged."""
    return np.sign(pdg_id).astype(np.int8) * ((np.abs(pdg_id) == 211).view(np.int8) - is_lepton(pdg_id).view(np.int8))


def labels(in_fit: Array, leading: Array) -> Array:
    return np.where(in_fit, leading.astype(np.int8), np.int8(UNLABELLED))


def without_pileup_leptons(particles: Particles, label: Array) -> Array:
    """CMS gives no lepton to a pileup vertex, even one in whose fit it is: `fromPV` is at least 2."""
    return np.where(is_lepton(particles.pdg_id) & (label == PU), UNLABELLED, label)


def by_dz(dz: Array, limit: float) -> Array:
    return labels(~np.isnan(dz), np.abs(dz) < limit)


def by_stored_weight(stored: Array) -> Array:
    """PUPPI gives the tracks that it has sorted a weight of 1 or 0."""
    return np.select([stored > 0.99, stored == 0], [LV, PU], UNLABELLED).astype(np.int8)


def of_tracks(particles: Particles, values: Array) -> Array:
    """A small integer that means nothing for a neutral, and is −1 there."""
    return np.where(particles.charge != 0, values.astype(np.int16), np.int16(-1))


def stored_met(columns: Columns, name: str) -> Array:
    """As rows of (px, py)."""
    pt, phi = columns.flat(f"{name}_pt"), columns.flat(f"{name}_phi")
    return np.stack([pt * np.cos(phi), pt * np.sin(phi)], axis=1)
