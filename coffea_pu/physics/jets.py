"""Anti-kt jets of rescaled particles."""

from typing import NamedTuple

import awkward as ak
import fastjet
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.formats import as_events
from coffea_pu.particles import Array, Particles, momenta

DEFAULT_RADIUS = 0.7
_MIN_PT = 1e-6  # fastjet is a thousand times slower on four-vectors that are zero, or nearly


class Jets(NamedTuple):
    """Jets as flat columns, each event's by falling pT."""

    offsets: Array
    event: Array
    pt: Array
    eta: Array
    phi: Array
    mass: Array


def check_radius(radius: float) -> None:
    if not 0 < radius <= 3:
        raise UserError(f"A jet radius must lie above 0 and at most at 3, got {radius}")


class Clustering:
    """The particles' four-vectors, multiplied by their weights, ready to be clustered at any radius."""

    def __init__(self, flat: Particles, weights: Array | None = None) -> None:
        scaled_pt = flat.pt if weights is None else flat.pt * weights
        self._flat, self._kept = flat, np.flatnonzero(scaled_pt > _MIN_PT)
        kept = self._kept
        scale = np.float64(1) if weights is None else weights[kept].astype(np.float64)
        px, py = (component[kept] * scale for component in flat.transverse)
        pz = scaled_pt[kept].astype(np.float64) * np.sinh(flat.eta[kept])
        mass = np.maximum(flat.mass[kept], 0) * scale  # rounding leaves some files with negative masses
        energy = np.sqrt(px * px + py * py + pz * pz + mass * mass)
        self._offsets = np.searchsorted(kept, flat.offsets)
        self._inputs = momenta({"px": px, "py": py, "pz": pz, "E": energy}, self._offsets)

    def jets(self, radius: float, min_pt: float = 0.0) -> Jets:
        return self._cluster(radius, min_pt)[0]

    def with_constituents(self, radius: float, min_pt: float) -> tuple[Jets, ak.Array, ak.Array]:
        """The jets and, for each, its rescaled particles and their places in the event."""
        found, sequence, order = self._cluster(radius, min_pt)
        index, sizes = np.empty(0, np.int64), np.empty(0, np.int64)
        if sequence is not None:
            members = ak.flatten(sequence.constituent_index(min_pt))[order]
            index, sizes = ak.flatten(members).to_numpy(), ak.num(members).to_numpy()
        event = np.repeat(found.event, sizes)
        index = index + self._offsets[event]

        def by_jet(values: ak.Array | Array) -> ak.Array:
            return ak.unflatten(ak.unflatten(values, sizes), np.diff(found.offsets))

        return found, by_jet(ak.flatten(self._inputs)[index]), by_jet(self._kept[index] - self._flat.offsets[event])

    def _cluster(self, radius: float, min_pt: float) -> tuple[Jets, fastjet.ClusterSequence | None, Array]:
        check_radius(radius)
        sequence, counts = None, np.zeros(len(self._flat), np.int64)
        px = py = pz = energy = np.empty(0)
        if len(self._kept):
            sequence = fastjet.ClusterSequence(self._inputs, fastjet.JetDefinition(fastjet.antikt_algorithm, radius))
            layout = sequence.inclusive_jets(min_pt).layout
            counts = np.diff(layout.offsets.data)
            px, py, pz, energy = (layout.content.content(name).data for name in ("px", "py", "pz", "E"))
        event, pt = np.repeat(np.arange(len(counts)), counts), np.hypot(px, py)
        order = np.argsort(event - np.arctan(pt) / 2)  # by event, then by falling pT
        mass = np.sqrt(np.maximum(energy * energy - pt * pt - pz * pz, 0))
        columns = (pt, np.arcsinh(pz / np.maximum(pt, 1e-30)), np.arctan2(py, px), mass)
        offsets = np.concatenate([[0], np.cumsum(counts)])
        return Jets(offsets, event, *(column[order] for column in columns)), sequence, order


def jets(
    events: Events | ak.Array,
    weights: ak.Array,
    radius: float = DEFAULT_RADIUS,
    *,
    min_pt: float = 0.0,
    constituents: bool = False,
) -> ak.Array:
    """Anti-kt jets of the particles' four-vectors times `weights`, by falling pT, with `vector`'s behaviours.

    Jets are not calibrated.

    Args:
        events: The event record, or NanoEvents.
        weights: One for each particle, as a method gives them.
        radius: The anti-kt radius.
        min_pt: The least pT of a jet.
        constituents: Give each jet its `constituents` (the rescaled four-vectors) and their `constituent_index` (their
            places in `events.particles`).

    Example:
        >>> jets = pu.jets(events, pu.GNN()(events), radius=0.4, min_pt=20)
        >>> bool(ak.all(jets.pt >= 20))
        True
    """
    events = as_events(events)
    clustering = Clustering(events.flat, events.flat_weights(weights))
    extra = {}
    if constituents:
        found, extra["constituents"], extra["constituent_index"] = clustering.with_constituents(radius, min_pt)
    else:
        found = clustering.jets(radius, min_pt)
    result = momenta({name: getattr(found, name) for name in ("pt", "eta", "phi", "mass")}, found.offsets)
    for name, values in extra.items():
        result[name] = values
    return result
