"""An event's vertices, as its tracks show them, and moving tracks between them. Lengths are in cm from the LV."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from coffea_pu.record.labels import LV, PU, TIGHT, UNLABELLED, USED_IN_FIT
from coffea_pu.record.particles import Array, is_lepton
from coffea_pu.record.version_1_labels import with_version_1_labels_updated

if TYPE_CHECKING:
    from coffea_pu.record.events import Events

NO_VERTEX = -1
_CMS_RESOLUTION = 0.035  # no two vertices of the 2015 collisions lie nearer
_EXACT_RESOLUTION = 0.01  # ZVertexResolution of Delphes' cards, whose tracks start exactly at their vertex
_CMS_REACH = 0.2  # how far from its vertex a track in the fit can lie
_LEAST_TRACKS = 2
_LONE_TRACK_PT = 10.0  # GeV: so hard a track makes a vertex by itself
_EVENT_LENGTH = 4096.0


def _keys(event: Array, z: Array) -> Array:
    """One axis on which the events lie far apart, so that one sort or search serves them all."""
    return event * _EVENT_LENGTH + np.clip(z, -_EVENT_LENGTH / 5, _EVENT_LENGTH / 5)


class Vertices(NamedTuple):
    """Sorted by event and then by z. Each event has its LV, with number 0 at z = 0."""

    event: Array
    z: Array
    number: Array

    def where(self, kept: Array) -> Vertices:
        return Vertices(self.event[kept], self.z[kept], self.number[kept])

    def nearest(self, event: Array, z: Array) -> Vertices:
        """For each of these places, the nearest vertex of its event."""
        keys = _keys(self.event, self.z)
        return self.where(np.searchsorted((keys[1:] + keys[:-1]) / 2, _keys(event, z)))


def in_a_fit(events: Events) -> Array:
    """Per particle. On CMS's formats that includes the leptons of pileup vertices, which have no label."""
    firm = events.label != UNLABELLED
    if "pvAssocQuality" in events.flat.further:
        firm |= (events.flat.further["pvAssocQuality"] >= USED_IN_FIT) & (events.flat.pt > 0)
    return firm


def _measured(events: Events) -> Array:
    return (events.flat.charge != 0) & (events.flat.pt > 0) & np.isfinite(events.flat.further["dz"])


def _is_exact(events: Events) -> Array:
    """Per event: whether its tracks start exactly at their vertex, so that most of them share their dz with another."""
    flat = events.flat
    if flat.further.keys() & {"vertex", "pvAssocQuality"}:
        return np.zeros(len(events), bool)
    tracks = _measured(events) & in_a_fit(events)
    keys, event = np.sort(_keys(flat.event[tracks], flat.further["dz"][tracks])), flat.event[tracks]
    repeated = np.bincount(event[1:], np.diff(keys) == 0, len(events))
    return 2 * repeated >= flat.total(tracks)


def resolution(events: Events) -> Array:
    """Per event: the distance within which two vertices are found as one."""
    return np.where(_is_exact(events), _EXACT_RESOLUTION, _CMS_RESOLUTION)


def find(events: Events) -> Vertices:
    """From the column `vertex` or, without it, from where the tracks' dz crowd."""
    tracks = np.flatnonzero(_measured(events) & in_a_fit(events) & (events.label != LV))
    others = _by_number(events, tracks) if "vertex" in events.flat.further else _by_crowding(events, tracks)
    leading = Vertices(np.arange(len(events)), np.zeros(len(events)), np.zeros(len(events), np.int64))
    found = Vertices(*map(np.concatenate, zip(leading, others, strict=True)))
    return found.where(np.lexsort((found.z, found.event)))


def _by_number(events: Events, tracks: Array) -> Vertices:
    """Each at the mean of its tracks' dz, whose error falls with pT and grows with |η|."""
    flat = events.flat
    tracks = tracks[flat.further["vertex"][tracks] > 0]
    event, number = flat.event[tracks].astype(np.int64), flat.further["vertex"][tracks].astype(np.int64)
    _, first, vertex = np.unique(event << 32 | number, return_index=True, return_inverse=True)
    precision = np.minimum(flat.pt[tracks], 3) ** 2 / np.cosh(flat.eta[tracks].astype(np.float64)) ** 3
    z = np.bincount(vertex, precision * flat.further["dz"][tracks]) / np.bincount(vertex, precision)
    return Vertices(event[first], z, number[first])


def _by_crowding(events: Events, tracks: Array) -> Vertices:
    """At each track that has more others within the resolution than any track near it has."""
    flat, dz = events.flat, events.flat.further["dz"]
    tracks = tracks[np.lexsort((dz[tracks], flat.event[tracks]))]
    event = flat.event[tracks]
    keys, width = _keys(event, dz[tracks]), resolution(events)[event]
    low, high = np.searchsorted(keys, keys - width), np.searchsorted(keys, keys + width)
    enough = (high - low >= _LEAST_TRACKS) | (flat.pt[tracks] > _LONE_TRACK_PT)

    rank = np.empty(len(tracks), np.intp)  # by the crowd, and then by pT
    rank[np.lexsort((flat.pt[tracks], high - low))] = np.arange(len(tracks))
    best_nearby = np.maximum.reduceat(np.append(rank, 0), np.stack([low, high], 1).ravel())[::2]
    peaks = np.flatnonzero(enough & (rank == best_nearby))
    z = dz[tracks[(low[peaks] + high[peaks]) // 2]].astype(np.float64)
    return Vertices(event[peaks], z, 1 + np.arange(len(peaks))).where(np.abs(z) >= width[peaks])


def by_dz(events: Events, vertices: Vertices) -> Array:
    """Per particle: the number of the nearest of these vertices, or `NO_VERTEX`.

    A neutral and a track without dz have none. Nor has a track that is in a fit, but too far from all of them.
    """
    flat, tracks = events.flat, np.flatnonzero(_measured(events))
    event, dz = flat.event[tracks], flat.further["dz"][tracks]
    nearest = vertices.nearest(event, dz)
    reach = np.where(_is_exact(events), _EXACT_RESOLUTION, _CMS_REACH)[event]
    too_far = in_a_fit(events)[tracks] & (np.abs(dz - nearest.z) >= reach)
    number = np.full(len(flat.pt), NO_VERTEX)
    number[tracks] = np.where(too_far, NO_VERTEX, nearest.number)
    return number


def would_join_leading(events: Events) -> Array:
    """Per particle: whether a new search for vertices would give this track to the LV."""
    vertices = find(events)
    merged = (vertices.number != 0) & (np.abs(vertices.z) < resolution(events)[vertices.event])
    joining = by_dz(events, vertices.where(~merged)) == 0
    if "vertex" in events.flat.further:
        offsets, number = events.flat.offsets, events.flat.further["vertex"]
        for event, vertex in zip(vertices.event[merged], vertices.number[merged], strict=True):
            inside = slice(offsets[event], offsets[event + 1])
            joining[inside] |= number[inside] == vertex
    return joining


def reassigned(events: Events, tracks: Array, leading: Array) -> Events:
    """The same events, once these tracks are at the LV where `leading` says so, and otherwise at another vertex.

    Both are masks of the particles. The labels and `fromPV` follow, by CMS's rules where the input has its columns. A
    track at the LV gets `vertex` 0; any other `vertex`, and dz, are the caller's to set.
    """
    flat, known = events.flat, events.flat.further
    tracks = tracks & (flat.charge != 0) & (flat.pt > 0)
    index, firm = np.flatnonzero(tracks), in_a_fit(events)
    at_leading, firm = leading[index], firm[index]
    # CMS gives no lepton to a pileup vertex.
    lepton = is_lepton(flat.pdg_id[index]) & bool(known.keys() & {"fromPV", "pvAssocQuality"})
    label = events.label.copy()
    label[index] = np.select([~firm, at_leading, lepton], [UNLABELLED, LV, UNLABELLED], PU)

    changed = {name: known[name].copy() for name in ("fromPV", "vertex") if name in known}
    if "fromPV" in known:
        tight = known["pvAssocQuality"][index] == TIGHT if "pvAssocQuality" in known else firm
        weakly_held = ~firm | (known["fromPV"][index] == 1)  # as are the tracks of a vertex with few of them
        changed["fromPV"][index] = np.select([at_leading & tight, at_leading | lepton, weakly_held], [3, 2, 1], 0)
    if "vertex" in known:
        changed["vertex"][index[at_leading]] = 0
    flat = with_version_1_labels_updated(flat.with_columns(**changed), tracks, leading)
    return replace(events, flat=flat, label=label)
