"""Anti-kt jets of rescaled particles."""

from typing import NamedTuple

import awkward as ak
import fastjet
import numpy as np

from coffea_pu.errors import UserError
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

    def take(self, index: Array) -> "Jets":
        """The jets at `index`, which must keep the events in their order."""
        event = self.event[index]
        offsets = np.searchsorted(event, np.arange(len(self.offsets)))
        return Jets(offsets, event, self.pt[index], self.eta[index], self.phi[index], self.mass[index])

    def scaled(self, factor: Array, min_pt: float = 0.0) -> tuple["Jets", Array]:
        """Those above `min_pt` once their four-vectors are multiplied, sorted anew; and where each one was."""
        scaled = self._replace(pt=self.pt * factor, mass=self.mass * factor)
        order = np.lexsort((-scaled.pt, self.event))
        order = order[scaled.pt[order] >= min_pt]
        return scaled.take(order), order

    def total(self, values: Array) -> Array:
        """Sum per-jet values in each event."""
        return np.bincount(self.event, values, len(self.offsets) - 1).astype(np.float64)


class Constituents(NamedTuple):
    """The particles of some jets, one list a jet."""

    vectors: ak.Array
    """Their four-vectors times their weights."""
    particle: ak.Array
    """Their places among the chunk's flat particles."""

    def take(self, index: Array) -> "Constituents":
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
        px, py = (component[kept] * scale for component in flat.transverse)
        pz = scaled_pt[kept].astype(np.float64) * np.sinh(flat.eta[kept])
        mass = np.maximum(flat.mass[kept], 0) * scale  # rounding leaves some files with negative masses
        energy = np.sqrt(px * px + py * py + pz * pz + mass * mass)
        self._offsets = np.searchsorted(kept, flat.offsets)
        self.inputs = momenta({"px": px, "py": py, "pz": pz, "E": energy}, self._offsets)

    def jets(self, radius: float, min_pt: float = 0.0) -> Jets:
        return _anti_kt(self.inputs, radius, min_pt)[0]

    def with_constituents(self, radius: float, min_pt: float) -> tuple[Jets, Constituents]:
        found, index, sizes = clustered(self.inputs, radius, min_pt)
        index = index + np.repeat(self._offsets[found.event], sizes)
        columns = {name: ak.flatten(self.inputs[name]).to_numpy()[index] for name in self.inputs.fields}
        vectors = momenta(columns, np.concatenate([[0], np.cumsum(sizes)]))
        return found, Constituents(vectors, ak.unflatten(self._kept[index], sizes))


def clustered(inputs: ak.Array, radius: float, min_pt: float) -> tuple[Jets, Array, Array]:
    """The jets; their constituents' places in each event's `inputs`, jet after jet; and how many each jet has."""
    found, sequence, order = _anti_kt(inputs, radius, min_pt)
    if sequence is None or not len(order):
        return found, np.empty(0, np.int64), np.empty(0, np.int64)
    members = ak.flatten(sequence.constituent_index(min_pt))[order]
    return found, ak.flatten(members).to_numpy(), ak.num(members).to_numpy()


def _anti_kt(inputs: ak.Array, radius: float, min_pt: float) -> tuple[Jets, fastjet.ClusterSequence | None, Array]:
    check_radius(radius)
    sequence, counts = None, np.zeros(len(inputs), np.int64)
    px = py = pz = energy = np.empty(0)
    if len(inputs.layout.content):
        sequence = fastjet.ClusterSequence(inputs, fastjet.JetDefinition(fastjet.antikt_algorithm, radius))
        layout = sequence.inclusive_jets(min_pt).layout
        counts = np.diff(layout.offsets.data)
        px, py, pz, energy = (layout.content.content(name).data for name in ("px", "py", "pz", "E"))
    event, pt = np.repeat(np.arange(len(counts)), counts), np.hypot(px, py)
    order = np.argsort(event - np.arctan(pt) / 2)  # by event, then by falling pT
    mass = np.sqrt(np.maximum(energy * energy - pt * pt - pz * pz, 0))
    columns = (pt, np.arcsinh(pz / np.maximum(pt, 1e-30)), np.arctan2(py, px), mass)
    offsets = np.concatenate([[0], np.cumsum(counts)])
    return Jets(offsets, event, *(column[order] for column in columns)), sequence, order
