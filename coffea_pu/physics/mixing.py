"""Event mixing: whole events laid over another as its pileup."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from coffea_pu.record import vertices
from coffea_pu.record.columns import STORED_WEIGHTS
from coffea_pu.record.events import Events
from coffea_pu.record.labels import PU, UNLABELLED
from coffea_pu.record.particles import Array, Particles, wrap_phi

OF_TRACKING = {"dz", "fromPV", "vertex"}
"""The columns that both sides must have, or neither."""
_MOST_VERTICES = 1000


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


def _moved(pool: Events, turn: Array, shift: Array, place: Array) -> Events:
    """Each event turned in φ and moved in z. Its `place` among those laid over one event renumbers its vertices."""
    flat, known = pool.flat, pool.flat.further
    changed = {"phi": wrap_phi(flat.phi + flat.spread(turn)).astype(np.float32)}
    if "dz" in known:
        changed["dz"] = known["dz"] + flat.spread(shift).astype(np.float32)
    if "vertex" in known:
        first = flat.spread(_MOST_VERTICES * (place + 1)).astype(np.int32)
        changed["vertex"] = np.where(known["vertex"] < 0, known["vertex"], known["vertex"] + first)
    return replace(pool, flat=flat.with_columns(**changed))


def mix(signal: Events, pool: Events, counts: Array, rng: np.random.Generator, z_spread: float | None = None) -> Mixed:
    """Lay `counts[i]` events of `pool`, taken in their order, over signal event i.

    They move in z by a Gaussian of `z_spread` cm or, by default, so that their beam spot lies on the signal event's.
    An added track joins the leading vertex if that is its nearest, or if its own vertex is too near to be told apart.
    The signal event's tracks stay as they are.
    """
    owner, ends = np.repeat(np.arange(len(signal)), counts), np.concatenate([[0], np.cumsum(counts)])
    turn, shift = rng.uniform(0, 2 * np.pi, len(pool)), rng.normal(0, z_spread or 0, len(pool))
    if z_spread is None and "dz" in signal.flat.further:
        shift = _beam_spot(signal)[owner] - _beam_spot(pool)
    pool = _moved(pool, turn, shift, np.arange(len(pool)) - ends[owner])
    pool = vertices.reassigned(pool, pool.flat.charge != 0, leading=np.zeros(len(pool.label), bool))

    order = np.argsort(np.concatenate([signal.flat.event, owner[pool.flat.event]]), kind="stable")
    columns = {
        name: np.concatenate([values, pool.flat.columns[name]])[order]
        for name, values in signal.flat.columns.items()
        if name in pool.flat.columns and name not in STORED_WEIGHTS  # they know nothing of what is added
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
    added = order >= len(signal.label)
    if "dz" in columns:
        joining = added & vertices.would_join_leading(mixed)
        mixed = vertices.reassigned(mixed, joining, leading=joining)
    own_tracks = signal.flat.total(signal.label == PU)
    added_tracks = np.bincount(owner, pool.flat.total(pool.label != UNLABELLED), len(signal))
    return Mixed(mixed, added, own_tracks / (own_tracks + np.maximum(added_tracks, 1)))
