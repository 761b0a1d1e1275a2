"""Delphes output, with the three `EFlow*` branches or one `ParticleFlowCandidate` branch."""

from collections.abc import Sequence
from dataclasses import fields

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.events import NEUTRAL_HADRON, PHOTON, VERTEX_EFFICIENCY, Array, Events, Particles
from coffea_pu.formats.columns import Columns
from coffea_pu.labels import LV, PU, UNLABELLED

CARD_LINES = """\
  add Branch HCal/eflowTracks EFlowTrack Track
  add Branch ECal/eflowPhotons EFlowPhoton Tower
  add Branch HCal/eflowNeutralHadrons EFlowNeutralHadron Tower"""
WEIGHT = "Event.Weight"
LEADING_BRANCHES = ("EFlowTrack.PT", "ParticleFlowCandidate.PT")
_COLLECTIONS = ("EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron", "ParticleFlowCandidate", "Particle")
_LEAVES = (
    "PT",
    "ET",
    "Eta",
    "Phi",
    "Mass",
    "Charge",
    "PID",
    "Status",
    "IsPU",
    "IsRecoPU",
    "Z",
    "fUniqueID",
    "Particles",
)
COUNTERS = tuple(f"{name}_size" for name in _COLLECTIONS)
BRANCHES = (WEIGHT, "Vertex.Z", *(f"{name}.{leaf}" for name in _COLLECTIONS for leaf in _LEAVES))
_TOWERS = {"EFlowPhoton": PHOTON, "EFlowNeutralHadron": NEUTRAL_HADRON}
_VERTEX_RESOLUTION = 0.1  # mm: ZVertexResolution of the stock pileup cards


def is_delphes(columns: Columns) -> bool:
    names = ("EFlowTrack.PT", "EFlowPhoton.ET", "ParticleFlowCandidate.PT", "Event.Number", "Particle.PID", "Jet.PT")
    return columns.first(*names) is not None


def read(columns: Columns, truth: bool, **acceptance: float | None) -> Events:
    if "EFlowTrack.PT" in columns and ("EFlowPhoton.ET" in columns or "ParticleFlowCandidate.PT" not in columns):
        tracks, towers = "EFlowTrack", _TOWERS
    elif "ParticleFlowCandidate.PT" in columns:
        tracks, towers = "ParticleFlowCandidate", {}
    else:
        raise InputError(
            f"{columns.source}: this Delphes file has no particle-flow branches. "
            f"Add these lines to the card's TreeWriter module, and run Delphes again:\n{CARD_LINES}"
        )
    parts = [_candidates(columns, tracks)]
    for name, pdg_id in towers.items():
        branches = {"pt": f"{name}.ET", "eta": f"{name}.Eta", "phi": f"{name}.Phi"}
        parts.append(columns.particles(branches, mass=0.0, charge=0, pdgId=pdg_id))
    joined = _Joined(parts)
    particles = joined.particles(columns)
    label, label_source = _track_labels(columns, tracks)

    def hard_fraction() -> Array | None:
        if not (truth and f"{tracks}.IsPU" in columns and "Particle.fUniqueID" in columns):
            return None
        if not all(f"{name}.Particles" in columns for name in towers or [tracks]):
            return None
        shares = [_tower_share(columns, name, part) for name, part in zip(towers, parts[1:], strict=True)]
        of_neutrals = 0 if towers else _tower_share(columns, tracks, parts[0])
        of_first = np.where(parts[0].charge != 0, columns.flat(f"{tracks}.IsPU") == 0, of_neutrals)
        return joined.column([of_first, *shares]).astype(np.float32)

    return Events.assemble(
        particles,
        joined.column([label, *(np.full(len(part.pt), UNLABELLED, np.int8) for part in parts[1:])]),
        label_source,
        n_vertices=np.rint(VERTEX_EFFICIENCY * columns.counts("Vertex.Z")) if "Vertex.Z" in columns else None,
        weight=columns.event_weights(WEIGHT) if truth else None,
        load_truth=lambda: _generated(columns) if truth and "Particle.PT" in columns else None,
        load_hard_fraction=hard_fraction,
        **acceptance,
    )


class _Joined:
    """Several collections as one, each event holding its share of the first, then of the second, and so on."""

    def __init__(self, parts: Sequence[Particles]) -> None:
        self._parts = parts
        self.counts = np.sum([part.counts for part in parts], axis=0)
        start = np.cumsum(self.counts) - self.counts
        self._places = []
        for part in parts:
            self._places.append(np.arange(len(part.pt)) + part.spread(start - part.offsets[:-1]))
            start = start + part.counts

    def column(self, pieces: Sequence[Array]) -> Array:
        out = np.empty(self.counts.sum(), np.result_type(*pieces))
        for place, piece in zip(self._places, pieces, strict=True):
            out[place] = piece
        return out

    def particles(self, columns: Columns) -> Particles:
        names = [field.name for field in fields(Particles)[1:]]
        flat = {name: self.column([getattr(part, name) for part in self._parts]) for name in names}
        flat["pdgId"] = np.where(flat["pdg_id"] == 0, np.int32(NEUTRAL_HADRON), flat["pdg_id"])
        return Particles.checked(flat, self.counts, columns.where)


def _candidates(columns: Columns, name: str) -> Particles:
    leaves = {"pt": "PT", "eta": "Eta", "phi": "Phi", "charge": "Charge", "pdgId": "PID"}
    branches = {field: f"{name}.{leaf}" for field, leaf in leaves.items()}
    if f"{name}.Mass" in columns:
        return columns.particles(branches | {"mass": f"{name}.Mass"})
    return columns.particles(branches, mass=0.0)  # tracks have no mass before Delphes 3.5


def _track_labels(columns: Columns, tracks: str) -> tuple[Array, str]:
    if f"{tracks}.IsRecoPU" in columns:
        return (columns.flat(f"{tracks}.IsRecoPU") == 0).astype(np.int8), f"{tracks}.IsRecoPU"
    if "Vertex.Z" not in columns:
        raise InputError(
            f"{columns.source}: nothing tells the tracks' vertices. Use Delphes 3.5.1 or later, or add to the card's "
            "TreeWriter module:\n  add Branch PileUpMerger/vertices Vertex Vertex"
        )
    leading = ak.fill_none(ak.firsts(columns["Vertex.Z"]), np.nan)
    distance = ak.flatten(abs(columns[f"{tracks}.Z"] - leading)).to_numpy()
    label = np.select([distance < _VERTEX_RESOLUTION, distance >= _VERTEX_RESOLUTION], [LV, PU], UNLABELLED)
    return label, f"{tracks}.Z within {_VERTEX_RESOLUTION} mm of the first vertex"


def _stable(columns: Columns) -> ak.Array:
    stable = columns["Particle.Status"] == 1
    return stable & (columns["Particle.IsPU"] == 0) if "Particle.IsPU" in columns else stable


def _generated(columns: Columns) -> Particles:
    leaves = {"pt": "PT", "eta": "Eta", "phi": "Phi", "mass": "Mass", "charge": "Charge", "pdgId": "PID"}
    flat = {field: columns.flat(f"Particle.{leaf}") for field, leaf in leaves.items()}
    stable = _stable(columns)
    # Beam remnants can have a tiny pT and Delphes' placeholder η of 999.9.
    keep = np.flatnonzero(ak.flatten(stable).to_numpy() & ~(np.abs(flat["eta"]) > 15))
    counts = np.diff(np.searchsorted(keep, np.cumsum(ak.num(stable).to_numpy())), prepend=0)
    return Particles.checked({field: values[keep] for field, values in flat.items()}, counts, columns.where)


def _tower_share(columns: Columns, name: str, towers: Particles) -> Array:
    """The share of each tower's pT that the hard collision's untracked particles of its kind explain.

    The towers' own `HardEnergyFraction` and `IsPU` are wrong in Delphes 3.5.1, so this follows their references.
    """

    def keys(event: Array, unique_id: Array) -> Array:
        return (event.astype(np.int64) << 24) | (unique_id.astype(np.int64) & 0xFFFFFF)  # a TRef keeps 24 bits

    pt, eta, charge, pdg_id = (columns.flat(f"Particle.{leaf}") for leaf in ("PT", "Eta", "Charge", "PID"))
    stable = _stable(columns)
    tracked = (charge != 0) & (np.abs(eta) < 2.5)
    deposits = np.flatnonzero(ak.flatten(stable).to_numpy() & ~tracked & ~np.isin(np.abs(pdg_id), (12, 13, 14, 16)))
    if not len(deposits):
        return np.zeros(len(towers.pt))
    event = np.repeat(np.arange(len(towers)), ak.num(stable).to_numpy())
    known = keys(event, columns.flat("Particle.fUniqueID"))[deposits]
    order = np.argsort(known)

    references = ak.flatten(columns[f"{name}.Particles"]["refs"])
    tower = np.repeat(np.arange(len(towers.pt)), ak.num(references).to_numpy())
    wanted = keys(towers.event[tower], ak.flatten(references).to_numpy())
    nearest = order[np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)]
    particle = deposits[nearest]
    same_kind = np.isin(np.abs(pdg_id[particle]), (11, PHOTON)) == (towers.pdg_id[tower] == PHOTON)
    hard = np.bincount(tower, pt[particle] * ((known[nearest] == wanted) & same_kind), len(towers.pt))
    return np.minimum(hard / np.maximum(towers.pt, 1e-6), 1)
