"""Anti-kt jets of rescaled particles."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.physics.antikt import Clustered, anti_kt
from coffea_pu.physics.ghosts import active_areas
from coffea_pu.record.particles import Array, Particles, momenta

DEFAULT_RADIUS = 0.7
_MIN_PT = 1e-6
COMPONENTS = ("px", "py", "pz", "E")


class Jets(NamedTuple):
    """Jets as flat columns, each event's by falling pT."""

    offsets: Array
    event: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array

    @classmethod
    def of_stored(cls, stored: Particles) -> Jets:
        """Those of `events.stored_jets`, which a file need not hold in order."""
        return cls.of_particles(stored, np.arange(len(stored.pt)))

    @classmethod
    def of_particles(cls, flat: Particles, index: Array) -> Jets:
        """Each of the particles at `index` as a jet of its own."""
        index = index[np.lexsort((-flat.pt[index], flat.event[index]))]
        event = flat.event[index].astype(np.int64)
        momenta = (values[index].astype(np.float64) for values in (flat.pt, flat.eta, flat.phi, flat.mass))
        return cls(np.searchsorted(event, np.arange(len(flat) + 1)), event, *momenta)

    def take(self, index: Array) -> Jets:
        """The jets at `index`, which must keep the events in their order."""
        event = self.event[index]
        offsets = np.searchsorted(event, np.arange(len(self.offsets)))
        return Jets(offsets, event, self.pt[index], self.eta[index], self.phi[index], self.mass[index])

    def scaled(self, factor: Array, min_pt: float = 0.0) -> tuple[Jets, Array]:
        """Those above `min_pt` once their four-vectors are multiplied, sorted anew; and where each one was."""
        scaled = self._replace(pt=self.pt * factor, mass=self.mass * factor)
        order = np.lexsort((-scaled.pt, self.event))
        order = order[scaled.pt[order] >= min_pt]
        return scaled.take(order), order

    def total(self, values: Array) -> Array:
        """Sum per-jet values in each event."""
        return np.bincount(self.event, values, len(self.offsets) - 1).astype(np.float64)

    def vector_sum(self, pt: Array) -> Array:
        """Of these pT along the jets' axes: each event's, as rows of (px, py)."""
        return np.stack([self.total(pt * np.cos(self.phi)), self.total(pt * np.sin(self.phi))], axis=1)


class Constituents(NamedTuple):
    """The particles of some jets, one list a jet."""

    vectors: ak.Array
    """Their four-vectors times their weights."""
    particle: ak.Array
    """Their places among the chunk's flat particles."""

    def take(self, index: Array) -> Constituents:
        return Constituents(*(ak.to_packed(column[index]) for column in self))


def check_radius(radius: float) -> None:
    if not 0 < radius <= 3:
        raise UserError(f"A jet radius must lie above 0 and at most at 3, got {radius}")


class Clustering:
    """The particles' four-vectors, multiplied by their weights, ready to be clustered at any radius."""

    def __init__(self, flat: Particles, weights: Array | None = None) -> None:
        scaled_pt = flat.pt if weights is None else flat.pt * weights
        self._kept = kept = np.flatnonzero(scaled_pt > _MIN_PT)
        scale = np.float64(1) if weights is None else weights[kept].astype(np.float64)
        px, py, pz, energy = self._vectors = np.empty((4, len(kept)))
        px[:], py[:] = (component[kept] * scale for component in flat.transverse)
        pz[:] = scaled_pt[kept].astype(np.float64) * np.sinh(flat.eta[kept])
        mass = np.maximum(flat.mass[kept], 0) * scale  # rounding leaves some files with negative masses
        np.sqrt(px * px + py * py + pz * pz + mass * mass, out=energy)
        self._offsets = np.searchsorted(kept, flat.offsets)
        self._by_radius: dict[float, Clustered] = {}
        self._areas: dict[float, Array] = {}

    def _anti_kt(self, radius: float) -> Clustered:
        if radius not in self._by_radius:
            check_radius(radius)
            self._by_radius[radius] = anti_kt(self._offsets, self._vectors, radius)
        return self._by_radius[radius]

    def jets(self, radius: float, min_pt: float = 0.0) -> Jets:
        return self.numbered(radius, min_pt)[0]

    def numbered(self, radius: float, min_pt: float = 0.0) -> tuple[Jets, Array]:
        """The jets, and the numbers by which `constituents` knows them."""
        found = self._anti_kt(radius)
        return _sorted_jets(found.offsets, found.momentum, min_pt)

    def areas(self, radius: float, numbers: Array) -> Array:
        """FastJet's active areas."""
        if radius not in self._areas:
            found = self._anti_kt(radius)
            self._areas[radius] = active_areas(
                self._offsets, self._vectors, found.history, found.jet, found.offsets[-1], radius
            )
        return self._areas[radius][numbers]

    def constituents(self, radius: float, numbers: Array) -> Constituents:
        index, sizes = _members(self._anti_kt(radius).jet, numbers)
        vectors = _momenta(self._vectors.take(index, axis=1), np.concatenate([[0], np.cumsum(sizes)]))
        return Constituents(vectors, ak.unflatten(self._kept[index], sizes))

    def with_constituents(self, radius: float, min_pt: float) -> tuple[Jets, Constituents]:
        jets, numbers = self.numbered(radius, min_pt)
        return jets, self.constituents(radius, numbers)


@dataclass(frozen=True)
class FoundJets:
    """Some jets of a clustering, with the same jets before any correction."""

    jets: Jets
    raw: Jets
    clustering: Clustering
    radius: float
    numbers: Array

    @cached_property
    def constituents(self) -> Constituents:
        return self.clustering.constituents(self.radius, self.numbers)

    @property
    def areas(self) -> Array:
        return self.clustering.areas(self.radius, self.numbers)

    @classmethod
    def of(cls, clustering: Clustering, radius: float, min_pt: float = 0.0) -> Self:
        jets, numbers = clustering.numbered(radius, min_pt)
        return cls(jets, jets, clustering, radius, numbers)

    def take(self, index: Array) -> Self:
        return replace(self, jets=self.jets.take(index), raw=self.raw.take(index), numbers=self.numbers[index])

    def scaled(self, factor: Array, min_pt: float) -> tuple[Self, Array]:
        """As `Jets.scaled`."""
        jets, order = self.jets.scaled(factor, min_pt)
        return replace(self.take(order), jets=jets), order


def _momenta(vectors: Array, offsets: Array) -> ak.Array:
    return momenta(dict(zip(COMPONENTS, vectors, strict=True)), offsets)


def _members(jet_number: Array, numbers: Array) -> tuple[Array, Array]:
    """Given each particle's jet: the particles of the jets of these numbers, jet after jet, and how many each has."""
    place = np.full(len(jet_number), -1)
    place[numbers] = np.arange(len(numbers))
    members = np.flatnonzero(place[jet_number] >= 0)
    owner = place[jet_number[members]]
    return members[np.argsort(owner, kind="stable")], np.bincount(owner, minlength=len(numbers))


def _sorted_jets(bounds: Array, found: Array, min_pt: float) -> tuple[Jets, Array]:
    """Of what `anti_kt` found, the jets from `min_pt` on, and their numbers among all."""
    event, pt = np.repeat(np.arange(len(bounds) - 1), np.diff(bounds)), np.sqrt(found[0] ** 2 + found[1] ** 2)
    order = np.flatnonzero(pt >= min_pt)
    order = order[np.argsort(event[order] - np.arctan(pt[order]) / 2)]  # by event, then by falling pT
    (px, py, pz, energy), event, pt = found[:, order], event[order], pt[order]
    mass = np.sqrt(np.maximum(energy * energy - pt * pt - pz * pz, 0))
    columns = (pt, np.arcsinh(pz / pt), np.arctan2(py, px), mass)
    return Jets(np.searchsorted(event, np.arange(len(bounds))), event, *columns), order
