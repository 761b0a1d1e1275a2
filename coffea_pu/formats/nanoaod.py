"""CMS's PFNano and scouting NanoAOD, and simulated samples, which are laid out as PFNano."""

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.events import VERTEX_EFFICIENCY, Array, Events, Particles, is_lepton
from coffea_pu.formats.columns import Columns
from coffea_pu.labels import LV, PU, UNLABELLED

SAMPLE_VERSION = 1
FIELDS = ("pt", "eta", "phi", "mass", "charge", "pdgId")
STORED_MET = ("RawPuppiMET", "DeepMETResolutionTune", "DeepMETResponseTune")
HOW_TO_MAKE = (
    "Make a PFNano with all candidates from the MiniAOD: with cms-jet/PFNano, "
    "call addPFCands(process, runOnMC, allPF=True)."
)
WEIGHT = "genWeight"
LEADING_BRANCHES = ("PFCands_pt", "ScoutingParticle_pt")
COUNTERS = ("nPFCands", "nScoutingParticle", "nGenCands")
BRANCHES = (
    *("*PFCands*", "*GenCands*", "*ScoutingParticle*", "*ScoutingPrimaryVertex*", "Sample_*", "PV_*", "Pileup_nPU"),
    *("run", "luminosityBlock", WEIGHT, *(f"{name}_*" for name in STORED_MET)),
)
_JET_LINKS = ("JetPFCands_pFCandsIdx", "FatJetPFCands_pFCandsIdx")
_JETS_ONLY_SHARE = 0.95  # with all candidates, even TeV dijets have under half of them in jets


def is_nanoaod(columns: Columns) -> bool:
    names = ("PFCands_pt", "PFCands_eta", "PFCand_pt", "ScoutingParticle_pt", "Jet_pt", "Muon_pt", "luminosityBlock")
    return columns.first(*names) is not None


def read(columns: Columns, truth: bool, **acceptance: float | None) -> Events:
    version = columns.optional("Sample_version")
    if version is not None and version.max(initial=0) > SAMPLE_VERSION:
        raise InputError(f"{columns.source}: sample format {version.max()} is newer than this coffea-pu. Upgrade it.")
    if columns.first("PFCands_pt", "PFCands_eta"):
        particles = columns.particles({field: f"PFCands_{field}" for field in FIELDS})
        _refuse_jet_constituents(columns, particles)
        label, label_source = _track_labels(columns, particles)
        n_vertices = columns.optional("PV_npvsGood")
    elif "ScoutingParticle_pt" in columns:
        particles, label, label_source = _scouting(columns)
        has_vertices = "ScoutingPrimaryVertex_z" in columns
        n_vertices = columns.counts("ScoutingPrimaryVertex_z") if has_vertices else None
    else:
        raise InputError(f"{columns.source}: {_why_no_particles(columns)}")
    if n_vertices is None and truth and "Pileup_nPU" in columns:
        n_vertices = vertex_count(columns.flat("Pileup_nPU"))
    stated = {"tracker_eta": "Sample_trackerEta", "max_eta": "Sample_maxEta"}

    def generated() -> Particles | None:
        if not (truth and "GenCands_pt" in columns):
            return None
        return columns.particles({field: f"GenCands_{field}" for field in FIELDS})

    return Events.assemble(
        particles,
        label,
        label_source,
        n_vertices=n_vertices,
        weight=columns.event_weights(WEIGHT) if truth else None,
        stored_met={name: _met(columns, name) for name in STORED_MET if f"{name}_pt" in columns},
        load_truth=generated,
        load_hard_fraction=lambda: columns.optional("PFCands_hardFraction") if truth else None,
        **{key: columns.optional(name) if acceptance[key] is None else acceptance[key] for key, name in stated.items()},
    )


def vertex_count(n_pileup: Array) -> Array:
    """The vertices that CMS would find among the pileup collisions and the hard one."""
    return np.rint(VERTEX_EFFICIENCY * (n_pileup + 1)).astype(np.int32)


def _met(columns: Columns, name: str) -> Array:
    pt, phi = columns.flat(f"{name}_pt"), columns.flat(f"{name}_phi")
    return np.stack([pt * np.cos(phi), pt * np.sin(phi)], axis=1)


def _why_no_particles(columns: Columns) -> str:
    if "PFCand_pt" in columns:
        return f"PFCand holds only the constituents of jets, already weighted by PUPPI. {HOW_TO_MAKE}"
    if columns.first("ScoutingPFJet_pt", "ScoutingJet_pt", "ScoutingMET_pt"):
        return "this scouting NanoAOD has no particles. Produce it again with the ScoutingParticle table kept."
    return f"this NanoAOD has no particles (no PFCands branches). {HOW_TO_MAKE}"


def _refuse_jet_constituents(columns: Columns, particles: Particles) -> None:
    in_jet = np.zeros(len(particles.pt), bool)
    for name in filter(columns.__contains__, _JET_LINKS):
        index = columns[name]
        in_range = (index >= 0) & (index < particles.counts)
        in_jet[ak.flatten((index + particles.offsets[:-1])[in_range]).to_numpy().astype(np.int64)] = True
    # A handful of particles can all lie in jets by chance.
    if len(in_jet) >= 50 and in_jet.mean() > _JETS_ONLY_SHARE:
        raise InputError(
            f"{columns.source}: PFCands holds only jet constituents, but pileup weights need the whole event. "
            + HOW_TO_MAKE
        )


def _track_labels(columns: Columns, particles: Particles) -> tuple[Array, str]:
    """The best labels that the file offers. `pvAssocQuality` is not one: it rates the link to any vertex."""
    if "PFCands_fromPV" in columns:
        from_pv = columns.flat("PFCands_fromPV")
        label = (from_pv != 0).astype(np.int8)
        loose = np.flatnonzero((from_pv == 1) | (from_pv == 2))
        if len(loose):  # as CMSSW's PuppiProducer resolves them
            by_dz = _by_dz(columns, 0.3)[loose] if "PFCands_dz" in columns else UNLABELLED
            forward = np.abs(particles.eta[loose]) > 2.4
            label[loose] = np.where(particles.pt[loose] > 20, LV, np.where(forward, by_dz, UNLABELLED))
        return label, "PFCands_fromPV"
    if "PFCands_puppiWeight" in columns:
        stored = columns.flat("PFCands_puppiWeight")
        return np.select([stored > 0.99, stored == 0], [LV, PU], UNLABELLED), "the tracks' PFCands_puppiWeight"
    if "PFCands_dz" in columns:
        return _by_dz(columns, 0.1), "|PFCands_dz| < 0.1 cm"
    raise InputError(
        f"{columns.source}: nothing tells the tracks' vertices. "
        "Keep one of the branches PFCands_fromPV, PFCands_puppiWeight or PFCands_dz."
    )


def _by_dz(columns: Columns, limit: float) -> Array:
    dz, error = columns.flat("PFCands_dz"), columns.optional("PFCands_dzErr")
    placeholder = dz == -1 if error is None else error < 0
    return np.where(placeholder | np.isnan(dz), UNLABELLED, np.where(np.abs(dz) < limit, LV, PU))


def _scouting(columns: Columns) -> tuple[Particles, Array, str]:
    # The table's producers differ in the vertex branch's name, and in whether they keep charge and mass.
    vertex_branch = columns.first("ScoutingParticle_vertexIndex") or "ScoutingParticle_vertex"
    pdg_id = columns.flat("ScoutingParticle_pdgId")
    charge = np.sign(pdg_id) * np.select([is_lepton(pdg_id), np.abs(pdg_id) == 211], [-1, 1], 0)
    fixed = {"pdgId": pdg_id, "charge": charge, "mass": np.zeros(len(pdg_id))}
    branches = {
        field: f"ScoutingParticle_{field}"
        for field in ("pt", "eta", "phi", "mass", "charge")
        if field not in fixed or f"ScoutingParticle_{field}" in columns
    }
    particles = columns.particles(branches, **{field: fixed[field] for field in fixed if field not in branches})
    vertex = columns.flat(vertex_branch)
    return particles, np.select([vertex == 0, vertex > 0], [LV, PU], UNLABELLED), vertex_branch
