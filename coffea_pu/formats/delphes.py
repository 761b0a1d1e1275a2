"""Delphes output, with the three `EFlow*` branches or one `ParticleFlowCandidate` branch."""

from collections.abc import Sequence
from dataclasses import replace

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.formats import delphes_truth, partons
from coffea_pu.formats.protocol import Format
from coffea_pu.io.branches import Columns, flatten
from coffea_pu.record.events import DELPHES, VERTEX_EFFICIENCY, Events
from coffea_pu.record.labels import LV, PU, UNLABELLED
from coffea_pu.record.particles import NEUTRAL_HADRON, PHOTON, Array, Particles

CARD_LINES = """\
  add Branch HCal/eflowTracks EFlowTrack Track
  add Branch ECal/eflowPhotons EFlowPhoton Tower
  add Branch HCal/eflowNeutralHadrons EFlowNeutralHadron Tower"""
_WEIGHT = "Event.Weight"
_NUMBER = "Event.Number"
_COLLECTIONS = ("EFlowTrack", "EFlowPhoton", "EFlowNeutralHadron", "ParticleFlowCandidate", "Particle")
_LEAVES = "PT ET Eta Phi Mass Charge PID Status IsPU IsRecoPU Z Zd DZ fUniqueID Particle Particles"
_PARTON_LEAVES = {"pt": "PT", "eta": "Eta", "phi": "Phi", "pdgId": "PID", "status": "Status"}
_TOWERS = {"EFlowPhoton": PHOTON, "EFlowNeutralHadron": NEUTRAL_HADRON}
_SMEARING = 0.5  # mm: the reach of a vertex, where the card smears z
_VERTEX_RESOLUTION = 0.1  # mm: ZVertexResolution of the stock pileup cards


def _detect(columns: Columns) -> bool:
    names = ("EFlowTrack.PT", "EFlowPhoton.ET", "ParticleFlowCandidate.PT", _NUMBER, "Particle.PID", "Jet.PT")
    return columns.first(*names) is not None


def _tracks(columns: Columns) -> str:
    """The collection that holds the tracks."""
    if "EFlowTrack.PT" in columns and ("EFlowPhoton.ET" in columns or "ParticleFlowCandidate.PT" not in columns):
        return "EFlowTrack"
    if "ParticleFlowCandidate.PT" in columns:
        return "ParticleFlowCandidate"
    raise InputError(
        f"{columns.source}: this Delphes file has no particle-flow branches. "
        f"Add these lines to the card's TreeWriter module, and run Delphes again:\n{CARD_LINES}"
    )


def _read(columns: Columns, truth: bool, **acceptance: float | None) -> Events:
    tracks = _tracks(columns)
    towers = _TOWERS if tracks == "EFlowTrack" else {}
    parts = [_candidates(columns, tracks)]
    for name, pdg_id in towers.items():
        branches = {"pt": f"{name}.ET", "eta": f"{name}.Eta", "phi": f"{name}.Phi"}
        parts.append(columns.particles(branches, mass=0.0, charge=0, pdgId=pdg_id))
    joined = _Joined(parts)
    particles = joined.particles(columns)
    if (z := _z(columns, tracks)) is not None:
        particles = particles.with_columns(dz=joined.of_first(_dz(columns, parts[0], z), np.nan))
    label, label_source = _track_labels(columns, tracks, parts[0], z)

    def hard_fraction() -> Array | None:
        if not (truth and f"{tracks}.IsPU" in columns and "Particle.fUniqueID" in columns):
            return None
        if not all(f"{name}.Particles" in columns for name in towers or [tracks]):
            return None
        shares = [delphes_truth.tower_share(columns, name, part) for name, part in zip(towers, parts[1:], strict=True)]
        of_neutrals = 0 if towers else delphes_truth.tower_share(columns, tracks, parts[0])
        of_first = np.where(parts[0].charge != 0, columns.flat(f"{tracks}.IsPU") == 0, of_neutrals)
        return joined.column([of_first, *shares]).astype(np.float32)

    return Events.assemble(
        particles,
        joined.of_first(label, UNLABELLED),
        label_source,
        n_vertices=np.rint(VERTEX_EFFICIENCY * columns.counts("Vertex.Z")) if "Vertex.Z" in columns else None,
        weight=columns.event_weights(_WEIGHT) if truth else None,
        load_truth=lambda: delphes_truth.generated(columns) if truth and "Particle.PT" in columns else None,
        load_hard_fraction=hard_fraction,
        load_partons=lambda: _partons(columns) if truth else None,
        kind=DELPHES,
        **acceptance,
    )


def _partons(columns: Columns) -> Particles | None:
    """The stock cards write all generator particles. A card that keeps only the stable ones can add `Parton`."""
    name = "Parton" if "Parton.PT" in columns else "Particle"
    return partons.read(columns, {field: f"{name}.{leaf}" for field, leaf in _PARTON_LEAVES.items()})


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

    def of_first(self, values: Array, elsewhere: float) -> Array:
        """A column that only the first collection has."""
        out = np.full(self.counts.sum(), elsewhere, values.dtype)
        out[self._places[0]] = values
        return out

    def particles(self, columns: Columns) -> Particles:
        flat = {name: self.column([part.columns[name] for part in self._parts]) for name in self._parts[0].columns}
        flat["pdgId"] = np.where(flat["pdgId"] == 0, np.int32(NEUTRAL_HADRON), flat["pdgId"])
        joined = Particles.checked(flat, self.counts, columns.where)
        return replace(joined, n_bad=sum(part.n_bad for part in self._parts))


def _candidates(columns: Columns, name: str) -> Particles:
    leaves = {"pt": "PT", "eta": "Eta", "phi": "Phi", "charge": "Charge", "pdgId": "PID"}
    branches = {field: f"{name}.{leaf}" for field, leaf in leaves.items()}
    if f"{name}.Mass" in columns:
        return columns.particles(branches | {"mass": f"{name}.Mass"})
    return columns.particles(branches, mass=0.0)  # tracks have no mass before Delphes 3.5


def _leading_z(columns: Columns) -> Array:
    """The hard collision's z in mm. Vertices are sorted by Σ pT², so it need not come first, but its index is 0."""
    vertices = columns["Vertex.Z"]
    z, counts = flatten(vertices), ak.num(vertices).to_numpy()
    first, leading = (np.cumsum(counts) - counts)[counts > 0], np.full(len(counts), np.nan)
    hard = np.flatnonzero(columns.flat("Vertex.Index") == 0) if "Vertex.Index" in columns else first
    leading[np.repeat(np.arange(len(counts)), counts)[hard]] = z[hard]
    return leading


def _z(columns: Columns, name: str) -> Array | None:
    """The tracks' z at their closest approach to the beam, or else where they start; None if there are no vertices."""
    branch = columns.first(f"{name}.DZ", f"{name}.Zd", f"{name}.Z")
    return columns.flat(branch) if branch and "Vertex.Z" in columns else None


def _dz(columns: Columns, tracks: Particles, z: Array) -> Array:
    dz = (z - tracks.spread(_leading_z(columns))) / 10
    return np.where(tracks.charge != 0, dz, np.nan).astype(np.float32)


def _at_vertices(columns: Columns, tracks: Particles, z: Array) -> Array:
    """A prompt track starts exactly at its vertex, unless the card smears it. The others are loose."""
    # In these keys events lie 100 m apart, and the outermost stand for no vertex.
    vertices = flatten(ak.values_astype(columns["Vertex.Z"], "f8") + 1e5 * np.arange(len(tracks)))
    vertices, keys = np.sort(np.append(vertices, [-np.inf, np.inf])), z + 1e5 * tracks.event
    above = np.searchsorted(vertices, keys).clip(1, len(vertices) - 1)
    nearest = np.minimum(vertices[above] - keys, keys - vertices[above - 1])
    live = (tracks.charge != 0) & (tracks.pt > 0)
    smeared = tracks.total((nearest == 0) & live) < tracks.total(live) / 2
    reach, to_leading = tracks.spread(smeared * _SMEARING), np.abs(z - tracks.spread(_leading_z(columns)))
    cases = [to_leading < np.maximum(reach, _VERTEX_RESOLUTION), nearest <= reach]
    return np.select(cases, [LV, PU], UNLABELLED).astype(np.int8)


def _track_labels(columns: Columns, name: str, tracks: Particles, z: Array | None) -> tuple[Array, str]:
    if f"{name}.IsRecoPU" in columns:
        return (columns.flat(f"{name}.IsRecoPU") == 0).astype(np.int8), f"{name}.IsRecoPU"
    # What TrackPileUpSubtractor does: it keeps every track of the hard collision, and those that start beside it.
    label, hard, whole = np.full(len(tracks.pt), UNLABELLED, np.int8), *delphes_truth.hard_tracks(columns, name, tracks)
    if z is not None:
        label = _at_vertices(columns, tracks, z)
    elif hard is None or (len(tracks) >= 3 and not whole.any()):
        raise InputError(
            f"{columns.source}: nothing tells the tracks' vertices. Use Delphes 3.5.1 or later, or add to the card's "
            "TreeWriter module:\n  add Branch PileUpMerger/vertices Vertex Vertex"
        )
    if hard is None or not whole.any():
        return label, f"{name}'s z at a vertex"
    if z is not None and f"{name}.Z" in columns:
        hard |= np.abs(columns.flat(f"{name}.Z") - tracks.spread(_leading_z(columns))) < _VERTEX_RESOLUTION
    label = np.where(tracks.spread(whole), hard, label).astype(np.int8)
    return label, f"{name}'s references to the hard collision, which emulate the vertexing"


def _numbers(columns: Columns) -> dict[str, Array]:
    event = columns.optional(_NUMBER)
    return {"event": event} if event is not None and len(event) == len(columns) else {}


FORMAT = Format(
    detect=_detect,
    branches=(
        _WEIGHT,
        _NUMBER,
        "Vertex.Z",
        "Vertex.Index",
        *(f"Parton.{leaf}" for leaf in _PARTON_LEAVES.values()),
        *(f"{n}.{leaf}" for n in _COLLECTIONS for leaf in _LEAVES.split()),
    ),
    sizes=lambda columns: (f"{_tracks(columns)}.PT", tuple(f"{name}_size" for name in _COLLECTIONS)),
    read=_read,
    weights=lambda columns: columns.event_weights(_WEIGHT),
    numbers=_numbers,
    simulated=lambda columns: True,
    whole_event=f"Write the tracks from before TrackPileUpSubtractor, with these lines in TreeWriter:\n{CARD_LINES}",
    whole_truth="Give the card's TreeWriter: add Branch Delphes/stableParticles Particle GenParticle",
)
