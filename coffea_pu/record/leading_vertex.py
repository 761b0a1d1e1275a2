"""Letting another vertex lead an event. Lengths are in cm."""

from dataclasses import replace
from typing import TYPE_CHECKING

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from coffea_pu.errors import UserError
from coffea_pu.record import vertices
from coffea_pu.record.columns import STORED_WEIGHTS, VERSION_1_LABEL
from coffea_pu.record.labels import B_TRACK, BY_DZ, LV, UNLABELLED
from coffea_pu.record.particles import Array
from coffea_pu.record.vertices import Vertices

if TYPE_CHECKING:
    from coffea_pu.record.events import Events


def with_vertex(events: Events, dz: ArrayLike) -> Events:
    """See `Events.with_vertex`."""
    wanted = _one_an_event(dz, len(events))
    flat, known = events.flat, events.flat.further
    if not len(flat.pt):
        return events
    if "dz" not in known:
        raise UserError("with_vertex needs the tracks' dz, which these events do not have")
    found = vertices.find(events)
    chosen = found.nearest(np.arange(len(events)), wanted)
    if not chosen.number.any():
        return events

    changed, new_number = flat.spread(chosen.number != 0), flat.spread(chosen.number)
    number = known["vertex"] if "vertex" in known else vertices.by_dz(events, found)
    leading = changed & (number == new_number) & (events.label != LV)
    columns = {"dz": known["dz"] - flat.spread(chosen.z).astype(known["dz"].dtype)}
    columns |= {name: np.where(changed, np.nan, known[name]) for name in STORED_WEIGHTS if name in known}
    if "vertex" in known:  # the others keep their order
        columns["vertex"] = number + ((number >= 0) & (number < new_number))
    moved = replace(events, flat=flat.with_columns(**columns), stored_met={}, stored_jets={})
    if "vertex" in known:
        return _with_b_tracks(vertices.reassigned(moved, changed, leading), changed)
    # A pileup track without dz may be of the new vertex, or of any other.
    unknown = changed & np.isnan(known["dz"]) & (flat.charge != 0) & (events.label != LV)
    return vertices.reassigned(_as_loose(moved, unknown), changed, leading)


def _as_loose(events: Events, tracks: Array) -> Events:
    known = events.flat.further
    loose = {"pvAssocQuality": BY_DZ, VERSION_1_LABEL: UNLABELLED}
    columns = {name: np.where(tracks, value, known[name]) for name, value in loose.items() if name in known}
    return replace(events, flat=events.flat.with_columns(**columns), label=np.where(tracks, UNLABELLED, events.label))


def _one_an_event(dz: ArrayLike, size: int) -> Array:
    """With 0, which chooses the LV, where it is None or NaN."""
    advice = f"with_vertex needs one dz for each of the {size} events, such as ak.firsts(nano.Muon.dz)"
    try:
        given = ak.to_numpy(ak.fill_none(dz, np.nan)) if isinstance(dz, ak.Array) else dz
        values = np.asarray(np.ma.filled(given, np.nan), np.float64)
    except (TypeError, ValueError) as error:
        raise UserError(f"{advice}, but got {type(dz).__name__} that is not such a list of numbers") from error
    if values.shape not in ((), (size,)):
        raise UserError(f"{advice}, but got the shape {values.shape}")
    return np.broadcast_to(np.where(np.isnan(values), 0, values), size)


def _with_b_tracks(events: Events, changed: Array) -> Events:
    """CMS gives `fromPV` 2 also to a track that a jet ties to another vertex, if it lies nearer to the LV."""
    flat, known = events.flat, events.flat.further
    if not known.keys() >= {"fromPV", "pvAssocQuality"}:
        return events
    tracks = np.flatnonzero(changed & (known["pvAssocQuality"] == B_TRACK))
    dz = known["dz"][tracks]
    own_z = _z_of(vertices.find(events), flat.event[tracks], known["vertex"][tracks])
    from_pv = known["fromPV"].copy()
    from_pv[tracks[np.abs(dz) < np.abs(dz - own_z)]] = 2
    return replace(events, flat=flat.with_columns(fromPV=from_pv))


def _z_of(found: Vertices, event: Array, number: Array) -> Array:
    """Of the vertices with these numbers; NaN for one that has no track in its fit."""
    places = dict(zip(zip(found.event.tolist(), found.number.tolist(), strict=True), found.z.tolist(), strict=True))
    return np.array([places.get(key, np.nan) for key in zip(event.tolist(), number.tolist(), strict=True)])
