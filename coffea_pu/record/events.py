"""The event record: what every format is read into, and what every method takes. Momenta are in GeV."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any

import awkward as ak
import numpy as np
from numpy.typing import ArrayLike

from coffea_pu.errors import InputError, UserError
from coffea_pu.record import columns, leading_vertex
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.on_demand import OnDemand
from coffea_pu.record.particles import ETA_LIMIT, INVISIBLE, NEUTRAL_HADRON, Array, Particles

VERTEX_EFFICIENCY = 0.7
_TRACKS_PER_VERTEX_AND_ETA = 7.8  # 22 a collision above 0.5 GeV in |η| < 4, over the vertex efficiency
_TRACKERS = {3.0: 2.65, 4.0: 3.2, 6.0: 4.3}  # CMS since 2017, Phase II and FCC-hh, each told by tracks beyond this |η|
_STRAY_TRACKS = 0.015  # the share that may lie beyond a tracker's end
_PER_EVENT = {"n_vertices": 0.0, "tracker_eta": 2.5, "max_eta": 5.0, "weight": 0.0, "n_bad": 0}
"""With the values of a masked event."""

NUMBERS = ("run", "luminosityBlock", "event")
"""CMS's three numbers, which together name an event."""

SIMULATED_RUN = 1

PARTICLE_LEVEL, FAST_DETECTOR, DELPHES, CMS = "particle level", "the fast detector", "Delphes", "CMS"
"""The kinds of input. A calibration holds for one of them."""

STORED_RADIUS = 0.4
"""Of the experiment's own jets."""


def _given[T](value: T) -> T:
    return value


def is_data(run: Array | None, generated: bool) -> bool | None:
    """Whether these are collision data; None where nothing tells.

    CMS gives all simulation run 1, whatever branches were kept or added since. Without run numbers only generator
    particles tell: data may carry a dummy generator weight.
    """
    if run is not None and len(run) and run.min() >= SIMULATED_RUN:
        if run.min() > SIMULATED_RUN:
            return True
        if run.max() == SIMULATED_RUN:
            return False
        return None
    return False if generated else None


def tracker_extent(flat: Particles) -> Array:
    """The |η| at which each event's tracker ends: 2.5, 3, 4 or 6, by where its tracks lie."""
    tracks = np.flatnonzero((flat.charge != 0) & (flat.pt > 0))
    eta, bounds = np.abs(flat.eta[tracks]), np.searchsorted(tracks, flat.offsets)
    extent = np.full(len(flat), _PER_EVENT["tracker_eta"])
    for end, beyond in _TRACKERS.items():
        count = np.diff(np.searchsorted(np.flatnonzero(eta > beyond), bounds))
        extent[count > _STRAY_TRACKS * np.diff(bounds)] = end
    return extent


@dataclass(frozen=True, eq=False, repr=False)
class Events:
    """A chunk of events. Get one from `read`, `from_nanoevents` or `from_arrays`; index it like an array.

    Truth and the stored jets and MET are loaded when first asked for, so code that does not ask never reads them.
    Pickling asks for them.

    Attributes:
        flat: The reconstructed particles as flat numpy columns; `particles` shows them as jagged four-vectors.
        label: Per particle: `LV` or `PU` for a track that was used in a vertex's fit, and otherwise `UNLABELLED`.
        n_vertices: Per event: the reconstructed vertices.
        tracker_eta: Per event: the |η| at which the tracker ends.
        max_eta: Per event: the |η| at which the acceptance ends.
        weight: Per event: the generator weight, or 1.
        n_bad: Per event: the candidates that were no numbers. Each keeps its slot, with a pT of 0.
        run, luminosityBlock, event: Per event: its numbers, or None where the input has none.
        is_data: True for collision data, False for simulation, and None where nothing tells.
        kind: What the particles come from: `"particle level"`, `"the fast detector"`, `"Delphes"` or `"CMS"`. None for
            events that are made from arrays.
        label_source: What the track labels were taken from.
        stored_met: The experiment's own MET estimates, by name, as rows of (px, py).
        stored_jets: The experiment's own corrected jets of radius 0.4, by name, as flat four-vectors.
        estimated: Which of `n_vertices`, `tracker_eta`, `max_eta` and `weight` the input did not state.
        entries: Per event: its entry in the file, or None if that is not known.
        load_truth: Gives the generator particles, or None, or the reason why they cannot be used.
        load_hard_fraction: Gives each particle's true share from the leading vertex, or None.
        load_partons: Gives the quarks and gluons that leave the hard process, or None.

    Example:
        >>> events = pu.read("znunu.root")
        >>> len(events[:5]), events.particles.fields
        (5, ['pt', 'eta', 'phi', 'mass', 'charge', 'pdgId', 'label'])
    """

    flat: Particles
    label: Array
    n_vertices: Array
    tracker_eta: Array
    max_eta: Array
    weight: Array
    n_bad: Array
    label_source: str
    run: Array | None = None
    luminosityBlock: Array | None = None
    event: Array | None = None
    is_data: bool | None = None
    kind: str | None = None
    stored_met: Mapping[str, Array] = field(default_factory=dict)
    stored_jets: Mapping[str, Particles] = field(default_factory=dict)
    estimated: frozenset[str] = frozenset()
    load_truth: Callable[[], Particles | str | None] = field(default_factory=lambda: partial(_given, None))
    load_hard_fraction: Callable[[], Array | None] = field(default_factory=lambda: partial(_given, None))
    load_partons: Callable[[], Particles | None] = field(default_factory=lambda: partial(_given, None))
    entries: Array | None = None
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

        stated = {"n_vertices": n_vertices, "tracker_eta": tracker_eta, "max_eta": max_eta, "weight": weight}
        rest["estimated"] = frozenset(name for name, value in stated.items() if value is None)
        label = np.where((flat.charge != 0) & (flat.pt > 0), np.asarray(label, np.int8), np.int8(UNLABELLED))
        tracker_eta = tracker_extent(flat) if tracker_eta is None else per_event(tracker_eta)
        max_eta = np.maximum(tracker_eta, _PER_EVENT["max_eta"]) if max_eta is None else per_event(max_eta)
        if not all(np.all((edge > 0) & (edge <= ETA_LIMIT)) for edge in (tracker_eta, max_eta)):
            raise UserError(f"tracker_eta and max_eta must be positive, and at most {ETA_LIMIT:g}")
        if n_vertices is None:
            pileup_tracks = flat.total((label == PU) & (flat.pt > 0.5))
            n_vertices = np.rint(VERTEX_EFFICIENCY + pileup_tracks / (_TRACKS_PER_VERTEX_AND_ETA * tracker_eta))
        weight = per_event(1.0 if weight is None else weight)
        if not np.isfinite(weight).all():
            raise InputError(f"The weight of event {np.isfinite(weight).argmin()} is NaN or infinite")
        n_bad = per_event(flat.n_bad).astype(np.int32)
        return cls(flat, label, per_event(n_vertices), tracker_eta, max_eta, weight, n_bad, label_source, **rest)

    def __len__(self) -> int:
        return len(self.flat)

    def __repr__(self) -> str:
        return f"<Events: {len(self)} events, {len(self.label)} particles, track labels from {self.label_source}>"

    def __reduce__(self) -> tuple[Any, ...]:
        """The loaders hold an open file, so what they load travels in their place."""
        state = {item.name: getattr(self, item.name) for item in fields(self) if item.init}
        state["load_truth"] = partial(_given, self._loaded_truth)
        state["load_hard_fraction"] = partial(_given, self.hard_fraction)
        state["load_partons"] = partial(_given, self.load_partons())
        return partial(Events, **state), ()

    def __getitem__(self, selection: int | slice | ArrayLike) -> Events:
        """Some of the events. An integer gives a chunk of one."""
        numbers = np.arange(len(self))[selection if isinstance(selection, slice) else np.asarray(selection)]
        return self.take(np.atleast_1d(numbers))

    def take(self, events: Array) -> Events:
        """The events of these numbers. Number −1 gives an event with no particles and no weight."""
        index, offsets = self.flat.locate(events)

        def of_these(particles: Any) -> Any:
            return particles.take(*particles.locate(events)) if isinstance(particles, Particles) else particles

        per_event: dict[str, Any] = {
            name: np.append(getattr(self, name), empty)[events] for name, empty in _PER_EVENT.items()
        }
        for name in NUMBERS:
            if (numbers := getattr(self, name)) is not None:
                per_event[name] = np.append(numbers, numbers.dtype.type(0))[events]
        return replace(
            self,
            flat=self.flat.take(index, offsets),
            label=self.label[index],
            stored_met=OnDemand(
                self.stored_met, lambda name: np.append(self.stored_met[name], [[0, 0]], axis=0)[events]
            ),
            stored_jets=OnDemand(self.stored_jets, lambda name: of_these(self.stored_jets[name])),
            load_truth=lambda: of_these(self._loaded_truth),
            load_partons=lambda: of_these(self.load_partons()),
            load_hard_fraction=lambda: None if self.hard_fraction is None else self.hard_fraction[index],
            entries=None if self.entries is None else np.append(self.entries, -1)[events],
            **per_event,
        )

    def without(self, dropped: Array) -> Events:
        """The same events, less the particles in this flat mask."""
        return replace(
            self,
            flat=self.flat.where(~dropped),
            label=self.label[~dropped],
            load_hard_fraction=lambda: None if self.hard_fraction is None else self.hard_fraction[~dropped],
        )

    def with_vertex(self, dz: ArrayLike) -> Events:
        """The same events, each led by its vertex nearest to `dz`.

        The labels, dz, `fromPV` and `vertex` follow. An event whose nearest vertex is the LV stays as it is. In any
        other, the stored weights no longer hold, and become NaN. If there is such an event, the stored jets and MET go.

        Args:
            dz: In cm from the LV, one an event. None or NaN keeps the LV.

        Example:
            >>> tracks = {"pt": 5.0, "eta": 0.0, "phi": 0.0, "charge": 1, "label": [[1, 0, 0]], "dz": [[0.0, 2.0, 2.0]]}
            >>> pu.from_arrays(ak.zip(tracks)).with_vertex([1.9]).label.tolist()
            [0, 1, 1]
        """
        return leading_vertex.with_vertex(self, dz)

    @cached_property
    def particles(self) -> ak.Array:
        """Jagged four-vectors in the file's order, with `charge`, `pdgId`, `label` and the further columns."""
        return self.flat.vectors(label=self.label)

    @cached_property
    def _loaded_truth(self) -> Particles | str | None:
        return self.load_truth()

    @property
    def why_no_truth(self) -> str | None:
        """Why the input's generator particles are not used, if it has some that cannot be."""
        return self._loaded_truth if isinstance(self._loaded_truth, str) else None

    @cached_property
    def flat_truth(self) -> Particles | None:
        truth = self._loaded_truth
        if not isinstance(truth, Particles):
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
        if weights.ndim != 2 or not np.array_equal(ak.fill_none(ak.num(weights), 0), self.flat.counts):
            raise UserError(f"Expected one weight for each particle of {len(self)} events, got {weights.type}")
        flat = np.asarray(ak.fill_none(ak.flatten(weights), np.nan), np.float32)
        if not (flat.min(initial=0) >= 0 and flat.max(initial=0) < np.inf):
            raise UserError("Weights must be finite and not negative")
        return flat

    def where(self, event: int) -> str:
        """How an error names one of these events."""
        return f"selected event {event}" if self.entries is None else f"entry {self.entries[event]}"

    def memo[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute once what several methods need of the same chunk."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]

    def masked(self, tracks: Array) -> Events:
        """The same events with these tracks turned into neutral hadrons, so that no column tells their vertex."""
        flat = replace(
            self.flat,
            charge=np.where(tracks, np.int8(0), self.flat.charge),
            pdg_id=np.where(tracks, np.int32(NEUTRAL_HADRON), self.flat.pdg_id),
            mass=np.where(tracks, np.float32(0), self.flat.mass),
            further={
                name: columns.masked(name, values, tracks)
                for name, values in self.flat.further.items()
                if isinstance(values, np.ndarray)
            },
        )
        return replace(self, flat=flat, label=np.where(tracks, np.int8(UNLABELLED), self.label))
