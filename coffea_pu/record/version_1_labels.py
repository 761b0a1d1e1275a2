"""The column `labelV1`: the track labels that models of format 1 were released with.

It shares no rule with today's labels, which may change.
"""

import numpy as np

from coffea_pu.record.columns import VERSION_1_LABEL
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import Array, Particles

_DZ_ALONE = 0.1  # cm, where nothing but dz tells a track's vertex
_LOOSE_DZ = 0.3  # cm; this and the next two are PuppiProducer's
_LOOSE_MAX_PT = 20.0
_LOOSE_MIN_ETA = 2.4


def with_version_1_labels(particles: Particles) -> Particles:
    """CMS's candidates with `labelV1`, from the first that they have of `fromPV`, `puppiWeight` and `dz`."""
    known = particles.further
    if "fromPV" in known:
        label = _by_from_pv(particles)
    elif "puppiWeight" in known:
        label = np.select([known["puppiWeight"] > 0.99, known["puppiWeight"] == 0], [LV, PU], UNLABELLED)
    elif "dz" in known:
        label = _by_dz(known["dz"], _DZ_ALONE)
    else:
        return particles
    label = np.where(particles.charge != 0, label.astype(np.int8, copy=False), np.int8(UNLABELLED))
    return particles.with_columns(**{VERSION_1_LABEL: label})


def with_version_1_labels_updated(particles: Particles, tracks: Array, leading: Array) -> Particles:
    """Bring `labelV1` up to date for these tracks, whose other columns have changed with their vertex."""
    if VERSION_1_LABEL not in particles.further:
        return particles
    before = particles.further[VERSION_1_LABEL]
    if "fromPV" in particles.further:
        after = _by_from_pv(particles)
    else:
        after = np.select([leading, before == UNLABELLED], [LV, UNLABELLED], PU)
    return particles.with_columns(**{VERSION_1_LABEL: np.where(tracks, after, before).astype(before.dtype)})


def _by_from_pv(particles: Particles) -> Array:
    """With the loose tracks resolved as CMSSW's PuppiProducer does."""
    from_pv = particles.further["fromPV"]
    label = np.where(from_pv == 0, np.int8(PU), np.int8(LV))
    loose = np.flatnonzero(((from_pv == 1) | (from_pv == 2)) & (particles.pt <= _LOOSE_MAX_PT))
    resolved = _by_dz(particles.further["dz"][loose], _LOOSE_DZ) if "dz" in particles.further else UNLABELLED
    label[loose] = np.where(np.abs(particles.eta[loose]) > _LOOSE_MIN_ETA, resolved, UNLABELLED)
    return label


def _by_dz(dz: Array, limit: float) -> Array:
    return np.select([np.isnan(dz), np.abs(dz) < limit], [UNLABELLED, LV], PU)
