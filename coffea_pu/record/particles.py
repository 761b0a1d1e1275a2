"""The particles of many events as flat columns. Momenta are in GeV."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import awkward as ak
import numpy as np
import vector.backends.awkward
from numpy.typing import NDArray

from coffea_pu.errors import InputError

Array = NDArray[Any]

MAX_PARTICLES = 100_000
"""The most particles in one event: about pileup 3,000."""

GLUON = 21
OUTGOING = 23
"""Pythia's status of what leaves the hard process."""
INVISIBLE = (12, 14, 16, 18, 39, 51, 52, 53, 1000022, 1000039)
"""PDG codes of neutrinos, gravitons, dark matter and the lightest superpartners."""

PHOTON, NEUTRAL_HADRON = 22, 130
FIELDS = ("pt", "eta", "phi", "mass", "charge", "pdgId")
_COORDINATES = {"x", "y", "z", "t", "rho", "theta", "tau", "px", "py", "pz", "E", "e", "energy", "M", "m"}
_GEV_LIMIT = 1e12  # far above any real pT or mass, and its square still fits a float32
_STUCK_PT = 65_504.0  # the largest half-precision number, which MiniAOD stores for any larger pT
ETA_LIMIT = 20.0  # beyond the beam's rapidity, so no particle with any pT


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
    further: Mapping[str, Any] = field(default_factory=dict)
    """Whatever else the input has, by name: numpy columns, or awkward ones where the values are not numbers."""
    n_bad: Array | int = 0
    """Per event: the candidates that were no numbers, and that `checked` has turned into slots without pT."""

    @classmethod
    def checked(cls, columns: Mapping[str, Any], counts: Array, where: Callable[[int], str]) -> Particles:
        """Bring flat columns to the record's types and ranges. `where` names an event in an error."""
        offsets = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        if counts.max(initial=0) > MAX_PARTICLES:
            raise InputError(f"{where(int(counts.argmax()))}: {counts.max()} particles; the limit is {MAX_PARTICLES}")
        pt, eta, phi, mass = (np.ascontiguousarray(columns[name], np.float32) for name in ("pt", "eta", "phi", "mass"))
        bad = ~np.isfinite(pt) | (pt == _STUCK_PT) | ~np.isfinite(phi) | ~np.isfinite(mass)
        bad |= ~np.isfinite(eta) & (pt != 0)
        n_bad = np.diff(np.searchsorted(np.flatnonzero(bad), offsets))
        if n_bad.any():
            pt, eta, phi, mass = (np.where(bad, np.float32(0), values) for values in (pt, eta, phi, mass))
        placed = np.abs(eta) < ETA_LIMIT
        usable = {"pt": (pt >= 0) & (pt < _GEV_LIMIT), "eta": placed | (pt == 0), "mass": np.abs(mass) < _GEV_LIMIT}
        for name, good in usable.items():
            if not good.all():
                index = int(good.argmin())
                event = int(np.searchsorted(offsets, index, side="right")) - 1
                value = np.asarray(columns[name])[index]
                raise InputError(
                    f"{where(event)}: particle {index - offsets[event]} has {name} = {value}. "
                    "Kinematics must be physical: mend the file or leave the event out."
                )
        if not placed.all():  # a slot without pT has no direction, and must not spread NaN through a sum
            eta = np.where(placed, eta, np.float32(0))
        outside = np.abs(phi) > np.float32(np.pi)
        if outside.any():
            exact = np.where(outside, np.asarray(columns["phi"], np.float64), 0)
            phi = np.where(outside, wrap_phi(exact), phi).astype(np.float32)
        charge, pdg_id = np.asarray(columns["charge"], np.int8), np.asarray(columns["pdgId"], np.int32)
        further = {name: values for name, values in columns.items() if name not in FIELDS}
        return cls(offsets, pt, eta, phi, mass, charge, pdg_id, further, n_bad)

    @classmethod
    def of(cls, columns: Mapping[str, Any], offsets: Array) -> Particles:
        """From columns that already have the record's types and ranges."""
        further = dict(columns)
        pt, eta, phi, mass, charge, pdg_id = (further.pop(name) for name in FIELDS)
        return cls(offsets, pt, eta, phi, mass, charge, pdg_id, further)

    @property
    def columns(self) -> dict[str, Any]:
        """Every column, by its name in `events.particles`."""
        core = (self.pt, self.eta, self.phi, self.mass, self.charge, self.pdg_id)
        return {**dict(zip(FIELDS, core, strict=True)), **self.further}

    def with_columns(self, **columns: Any) -> Particles:
        return replace(Particles.of(self.columns | columns, self.offsets), n_bad=self.n_bad)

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
        pz_over_pt = np.sinh(np.where(live, self.eta, np.float32(0)))
        return np.arcsinh(pz_over_pt * (pt / np.hypot(pt, np.maximum(self.mass, 0))))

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
        """Jagged four-vectors with `vector`'s behaviours. A further column named as another coordinate gains a `_`."""
        shown = {name + "_" * (name in _COORDINATES): values for name, values in self.columns.items()}
        return momenta(shown | extra, self.offsets)

    def take(self, index: Array | slice, offsets: Array) -> Particles:
        """The particles at `index`, grouped into events by `offsets`."""
        return Particles.of({name: values[index] for name, values in self.columns.items()}, offsets)

    def where(self, keep: Array) -> Particles:
        """The same events, with only the particles where `keep` is true."""
        index = np.flatnonzero(keep)
        return self.take(index, np.searchsorted(index, self.offsets))

    def locate(self, events: Array) -> tuple[Array, Array]:
        """The `index` and `offsets` with which `take` gives these events. Event −1 is an empty one."""
        counts = np.append(self.counts, 0)[events]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return np.arange(offsets[-1]) + np.repeat(self.offsets[events] - offsets[:-1], counts), offsets


def is_parton(pdg_id: Array) -> Array:
    """A gluon, or a quark that makes a jet."""
    return (pdg_id == GLUON) | ((pdg_id != 0) & (np.abs(pdg_id) <= 5))


def is_lepton(pdg_id: Array) -> Array:
    """An electron or a muon."""
    return (np.abs(pdg_id) == 11) | (np.abs(pdg_id) == 13)


def wrap_phi(phi: Array) -> Array:
    """The same angle in [−π, π)."""
    return (phi + np.pi) % (2 * np.pi) - np.pi


def momenta(columns: Mapping[str, Array], offsets: Array) -> ak.Array:
    """Flat columns as jagged four-vectors, without a copy."""
    contents = [ak.to_layout(column) for column in columns.values()]
    record = ak.contents.RecordArray(contents, list(columns), parameters={"__record__": "Momentum4D"})
    layout = ak.contents.ListOffsetArray(ak.index.Index64(offsets), record)
    return ak.Array(layout, behavior=vector.backends.awkward.behavior)
