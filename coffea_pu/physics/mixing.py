"""Event mixing: whole events laid over another as its pileup."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import Array, Particles, wrap_phi
from coffea_pu.record.version_1_labels import version_1_labels_as_pileup

OF_TRACKING = {"dz", "fromPV", "vertex"}
"""The columns that both sides must have, or neither."""
_STORED = ("puppiWeight", "puppiWeightNoLep")  # they know nothing of what is added
_OTHER_VERTICES = 1000


class Mixed(NamedTuple):
    events: Events
    added: Array
    """Per particle: whether it is from the pool."""
    own_share: Array
    """Per event: the share of its pileup that the signal event brought, by the number of labelled tracks."""


def _beam_spot(events: Events) -> Array:
    """Where the other collisions lie in z, on average, from each event's leading vertex."""
    dz = events.flat.further["dz"]
    known = (events.label == PU) & (np.abs(dz) < 50)
    return events.flat.total(np.where(known, dz, 0)) / np.maximum(events.flat.total(known), 1)


def _as_pileup(events: Events, turn: Array, shift: Array) -> Events:
    """Each event turned in φ and moved in z, with none of its vertices leading any more."""
    flat, known = events.flat, events.flat.further
    changed = {"phi": wrap_phi(flat.phi + flat.spread(turn)).astype(np.float32)}
    if "dz" in known:
        changed["dz"] = known["dz"] + flat.spread(shift).astype(np.float32)
    if "vertex" in known:
        changed["vertex"] = np.where(known["vertex"] < 0, known["vertex"], known["vertex"] + _OTHER_VERTICES)
    if "fromPV" in known:
        changed["fromPV"] = np.array([0, 1, 1, 0, -1], np.int16)[known["fromPV"]]
    flat = version_1_labels_as_pileup(flat.with_columns(**changed))
    return replace(events, flat=flat, label=np.where(events.label == LV, np.int8(PU), events.label))


def mix(signal: Events, pool: Events, counts: Array, rng: np.random.Generator, z_spread: float | None = None) -> Mixed:
    """Lay `counts[i]` events of `pool`, taken in their order, over signal event i.

    They move in z by a Gaussian of `z_spread` cm or, by default, so that their beam spot lies on the signal event's.
    """
    owner, ends = np.repeat(np.arange(len(signal)), counts), np.concatenate([[0], np.cumsum(counts)])
    turn, shift = rng.uniform(0, 2 * np.pi, len(pool)), rng.normal(0, z_spread or 0, len(pool))
    if z_spread is None and "dz" in signal.flat.further:
        shift = _beam_spot(signal)[owner] - _beam_spot(pool)
    pool = _as_pileup(pool, turn, shift)

    order = np.argsort(np.concatenate([signal.flat.event, owner[pool.flat.event]]), kind="stable")
    columns = {
        name: np.concatenate([values, pool.flat.columns[name]])[order]
        for name, values in signal.flat.columns.items()
        if name in pool.flat.columns and name not in _STORED
    }
    mixed = replace(
        signal,
        flat=Particles.of(columns, signal.flat.offsets + pool.flat.offsets[ends]),
        label=np.concatenate([signal.label, pool.label])[order],
        n_vertices=signal.n_vertices + np.bincount(owner, pool.n_vertices, len(signal)),
        stored_met={},
        stored_jets={},
        load_hard_fraction=lambda: None,
    )
    own, added = (
        signal.flat.total(signal.label == PU),
        np.bincount(owner, pool.flat.total(pool.label != UNLABELLED), len(signal)),
    )
    return Mixed(mixed, order >= len(signal.label), own / (own + np.maximum(added, 1)))
