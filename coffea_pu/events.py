"""The event record: what every format is read into, and what every method takes. Momenta are in GeV."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

import awkward as ak
import numpy as np
import vector.backends.awkward
from numpy.typing import ArrayLike, NDArray

from coffea_pu.errors import InputError, UserError
from coffea_pu.labels import LV, PU, UNLABELLED

Array = NDArray[Any]
T = TypeVar("T")

MAX_PARTICLES = 100_000
"""The most particles in one event: about pileup 3,000."""

INVISIBLE = (12, 14, 16, 18, 39, 51, 52, 53, 1000022, 1000039)
"""PDG codes of neutrinos, gravitons, dark matter and the lightest superpartners."""

PHOTON, NEUTRAL_HADRON = 22, 130
VERTEX_EFFICIENCY = 0.7
_TRACKS_PER_VERTEX_AND_ETA = 7.8  # 22 a collision above 0.5 GeV in |η| < 4, over the vertex efficiency
_GEV_LIMIT = 1e12  # far above any real pT or mass, and its square still fits a float32
_ETA_LIMIT = 20.0  # beyond the beam's rapidity, so no particle with any pT


@dataclass(frozen=True, eq=False, repr=False)
class Particles:
    """Particles of many events as flat columns; event i owns `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array
    charge: Array
    pdg_id: Array

    @classmethod
    def checked(cls, columns: Mapping[str, ArrayLike], counts: Array, where: Callable[[int], str]) -> Particles:
        """Bring flat columns to the record's types and ranges. `where` names an event in an error."""
        offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        if counts.max(initial=0) > MAX_PARTICLES:
            raise InputError(f"{where(int(counts.argmax()))}: {counts.max()} particles; the limit is {MAX_PARTICLES}")
        pt, eta, phi, mass = (np.ascontiguousarray(columns[name], np.float32) for name in ("pt", "eta", "phi", "mass"))
        placed = np.abs(eta) < _ETA_LIMIT
        usable = {
            "pt": (pt >= 0) & (pt < _GEV_LIMIT),
            "eta": placed | (pt == 0),
            "phi": np.isfinite(phi),
            "mass": np.abs(mass) < _GEV_LIMIT,
        }
        for name, good in usable.items():
            if not good.all():
                index = int(good.argmin())
                event = int(np.searchsorted(offsets, index, side="right")) - 1
                value = np.asarray(columns[name])[index]
                raise InputError(
                    f"{where(event)}: particle {index - offsets[event]} has {name} = {value}. "
                    "Kinematics must be finite (no NaN) and physical: mend the file or leave the event out."
                )
        if not placed.all():  # a slot without pT has no direction, and must not spread NaN through a sum
            eta = np.where(placed, eta, np.float32(0))
        outside = np.abs(phi) > np.float32(np.pi)
        if outside.any():
            phi = np.where(outside, wrap_phi(np.asarray(columns["phi"], np.float64)), phi).astype(np.float32)
        charge, pdg_id = np.asarray(columns["charge"], np.int8), np.asarray(columns["pdgId"], np.int32)
        return cls(offsets, pt, eta, phi, mass, charge, pdg_id)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def counts(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def event(self) -> Array:
        """Each particle's event number."""
        return self.spread(np.arange(len(self), dtype=np.int32))

    @cached_property
    def rapidity(self) -> Array:
        """Rapidity, with negative masses counted as zero; 0 where pT is 0."""
        live = self.pt > 0
        pt = np.where(live, self.pt, np.float32(1))
        along = np.sinh(np.where(live, self.eta, np.float32(0)))
        return np.arcsinh(along * (pt / np.hypot(pt, np.maximum(self.mass, 0))))

    @cached_property
    def transverse(self) -> tuple[Array, Array]:
        """px and py."""
        return self.pt * np.cos(self.phi), self.pt * np.sin(self.phi)

    def spread(self, per_event: Array) -> Array:
        """Repeat each event's value for its particles."""
        return np.repeat(per_event, self.counts)

    def total(self, values: Array) -> Array:
        """Sum per-particle values in each event, in double precision."""
        sums, filled = np.zeros(len(self)), self.counts > 0
        sums[filled] = np.add.reduceat(values, self.offsets[:-1][filled], dtype=np.float64)
        return sums

    def jagged(self, values: Array) -> ak.Array:
        """Per-particle values as one list an event, without a copy."""
        return ak.Array(ak.contents.ListOffsetArray(ak.index.Index64(self.offsets), ak.contents.NumpyArray(values)))

    def vectors(self, **extra: Array) -> ak.Array:
        """Jagged four-vectors with `vector`'s behaviours."""
        names = ("pt", "eta", "phi", "mass", "charge")
        return momenta({name: getattr(self, name) for name in names} | {"pdgId": self.pdg_id} | extra, self.offsets)

    def take(self, index: Array | slice, offsets: Array) -> Particles:
        """The particles at `index`, grouped into events by `offsets`."""
        return Particles(offsets, *(getattr(self, column.name)[index] for column in fields(self)[1:]))

    def where(self, keep: Array) -> Particles:
        """The same events, with only the particles where `keep` is true."""
        index = np.flatnonzero(keep)
        return self.take(index, np.searchsorted(index, self.offsets))

    def locate(self, events: Array) -> tuple[Array, Array]:
        """The `index` and `offsets` with which `take` gives these events."""
        counts = self.counts[events]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return np.arange(offsets[-1]) + np.repeat(self.offsets[events] - offsets[:-1], counts), offsets


def _absent() -> None:
    return None


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """A chunk of events. Get one from `read`, `from_nanoevents` or `from_arrays`; index it like an array.

    Truth is loaded when it is first asked for, so code that does not ask never reads it.
    """

    flat: Particles
    """The reconstructed particles as flat numpy columns."""
    label: Array
    """Per particle: `PU`, `LV` or `UNLABELLED`."""
    n_vertices: Array
    tracker_eta: Array
    """Per event: the |η| at which the tracker ends."""
    max_eta: Array
    """Per event: the |η| at which the acceptance ends."""
    weight: Array
    """Per event: the generator weight, or 1."""
    label_source: str
    """What the track labels were taken from."""
    stored_met: Mapping[str, Array] = field(default_factory=dict)
    """The experiment's own MET estimates, by name, as rows of (px, py)."""
    load_truth: Callable[[], Particles | None] = _absent
    load_hard_fraction: Callable[[], Array | None] = _absent
    _memo: dict[Hashable, Any] = field(default_factory=dict, init=False)

    @classmethod
    def assemble(
        cls,
        flat: Particles,
        label: Array,
        label_source: str,
        *,
        n_vertices: ArrayLike | None = None,
        tracker_eta: ArrayLike | None = None,
        max_eta: ArrayLike | None = None,
        weight: ArrayLike | None = None,
        **rest: Any,
    ) -> Events:
        """Make the record, filling in whatever the input does not state."""

        def per_event(value: ArrayLike) -> Array:
            return np.broadcast_to(np.asarray(value, np.float64), len(flat)).copy()

        tracks = (flat.charge != 0) & (flat.pt > 0)
        label = np.where(tracks, np.asarray(label, np.int8), np.int8(UNLABELLED))
        if tracker_eta is None:
            tracker_eta = np.where(flat.total(tracks & (np.abs(flat.eta) > 3.2)) > 0, 4.0, 2.5)
        tracker_eta, max_eta = per_event(tracker_eta), per_event(5.0 if max_eta is None else max_eta)
        if not all(np.all((own > 0) & (own <= _ETA_LIMIT)) for own in (tracker_eta, max_eta)):
            raise UserError(f"tracker_eta and max_eta must be positive, and at most {_ETA_LIMIT:g}")
        if n_vertices is None:
            pileup_tracks = flat.total((label == PU) & (flat.pt > 0.5))
            n_vertices = np.rint(VERTEX_EFFICIENCY + pileup_tracks / (_TRACKS_PER_VERTEX_AND_ETA * tracker_eta))
        weight = per_event(1.0 if weight is None else weight)
        if not np.isfinite(weight).all():
            raise InputError(f"The weight of event {np.isfinite(weight).argmin()} is NaN or infinite")
        return cls(flat, label, per_event(n_vertices), tracker_eta, max_eta, weight, label_source, **rest)

    def __len__(self) -> int:
        return len(self.flat)

    def __repr__(self) -> str:
        return f"<Events: {len(self)} events, {len(self.label)} particles, track labels from {self.label_source}>"

    def __getitem__(self, which: int | slice | ArrayLike) -> Events:
        """Some of the events. An integer gives a chunk of one."""
        events = np.atleast_1d(np.arange(len(self))[which if isinstance(which, slice) else np.asarray(which)])
        index, offsets = self.flat.locate(events)

        def truth() -> Particles | None:
            return None if self.flat_truth is None else self.flat_truth.take(*self.flat_truth.locate(events))

        return Events(
            self.flat.take(index, offsets),
            self.label[index],
            self.n_vertices[events],
            self.tracker_eta[events],
            self.max_eta[events],
            self.weight[events],
            self.label_source,
            {name: met[events] for name, met in self.stored_met.items()},
            truth,
            lambda: None if self.hard_fraction is None else self.hard_fraction[index],
        )

    @cached_property
    def particles(self) -> ak.Array:
        """Jagged four-vectors in the file's order, with `charge`, `pdgId` and `label`."""
        return self.flat.vectors(label=self.label)

    @cached_property
    def flat_truth(self) -> Particles | None:
        truth = self.load_truth()
        if truth is None:
            return None
        inside = (truth.pt > 0) & (np.abs(truth.eta) <= truth.spread(self.max_eta))
        return truth.where(inside & ~np.isin(np.abs(truth.pdg_id), INVISIBLE))

    @cached_property
    def truth(self) -> ak.Array | None:
        """The visible generator particles of the leading vertex within the acceptance, or None."""
        return None if self.flat_truth is None else self.flat_truth.vectors()

    @cached_property
    def hard_fraction(self) -> Array | None:
        """Per particle, flat: the true share of its momentum that came from the leading vertex, or None."""
        return self.load_hard_fraction()

    @cached_property
    def unlabelled(self) -> Array:
        """Per particle, flat: whether a method has to decide its weight."""
        return (self.label == UNLABELLED) & (self.flat.pt > 0)

    def weights_from(self, values: Array | float) -> ak.Array:
        """Jagged weights: 1 for LV tracks, 0 for PU tracks and empty slots, and `values` on the unlabelled."""
        weights = (self.label == LV).astype(np.float32)
        weights[self.unlabelled] = values
        return self.flat.jagged(weights)

    def flat_weights(self, weights: ak.Array) -> Array:
        """Check that `weights` has one usable number for each particle, and flatten it."""
        weights = ak.Array(weights)
        if weights.ndim != 2 or not np.array_equal(ak.num(weights), self.flat.counts):
            raise UserError(f"Expected one weight for each particle of {len(self)} events, got {weights.type}")
        flat = np.asarray(ak.fill_none(ak.flatten(weights), np.nan), np.float32)
        if not (flat.min(initial=0) >= 0 and flat.max(initial=0) < np.inf):
            raise UserError("Weights must be finite and not negative")
        return flat

    def memo(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what several methods need of the same chunk."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def disguised(self, tracks: Array) -> Events:
        """The same events with these tracks turned into neutral hadrons: no label, charge or species is left."""
        flat = replace(
            self.flat,
            charge=np.where(tracks, np.int8(0), self.flat.charge),
            pdg_id=np.where(tracks, np.int32(NEUTRAL_HADRON), self.flat.pdg_id),
            mass=np.where(tracks, np.float32(0), self.flat.mass),
        )
        return replace(self, flat=flat, label=np.where(tracks, np.int8(UNLABELLED), self.label))


def is_lepton(pdg_id: Array) -> Array:
    """An electron or a muon."""
    return (np.abs(pdg_id) == 11) | (np.abs(pdg_id) == 13)


def wrap_phi(phi: Array) -> Array:
    """The same angle in [−π, π)."""
    return (phi + np.pi) % (2 * np.pi) - np.pi


def momenta(columns: Mapping[str, Array], offsets: Array) -> ak.Array:
    """Flat columns as jagged four-vectors, without a copy."""
    contents = [ak.contents.NumpyArray(column) for column in columns.values()]
    record = ak.contents.RecordArray(contents, list(columns), parameters={"__record__": "Momentum4D"})
    layout = ak.contents.ListOffsetArray(ak.index.Index64(offsets), record)
    return ak.Array(layout, behavior=vector.backends.awkward.behavior)
