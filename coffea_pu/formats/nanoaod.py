"""CMS's PFNano and scouting NanoAOD, and simulated samples, which are laid out as PFNano."""

from functools import partial
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError
from coffea_pu.formats import cms, partons
from coffea_pu.formats.protocol import Format
from coffea_pu.io.branches import Columns
from coffea_pu.io.files import reading
from coffea_pu.record.events import CMS, FAST_DETECTOR, NUMBERS, PARTICLE_LEVEL, VERTEX_EFFICIENCY, Events
from coffea_pu.record.labels import UNLABELLED, USED_IN_FIT
from coffea_pu.record.on_demand import OnDemand
from coffea_pu.record.particles import FIELDS, Array, Particles, is_lepton
from coffea_pu.record.version_1_labels import with_version_1_labels

SAMPLE_VERSION = 2
SAMPLE_LABEL = "PFCands_label"
"""Only a sample with a detector has this branch."""
SAMPLE_PARTONS = "Partons"
PARTON_FIELDS = ("pt", "eta", "phi", "pdgId", "status")
STORED_MET = ("RawPuppiMET", "DeepMETResolutionTune", "DeepMETResponseTune")
HOW_TO_MAKE = (
    "Run on the MiniAOD instead, or make a PFNano with all candidates: addPFCands(process, runOnMC, allPF=True) in "
    "cms-jet/PFNano, or btvNano_addallPF_switch in BTVNano."
)
_WEIGHT = "genWeight"
_SCOUTING = ("ScoutingPFCandidate", "ScoutingParticle")
_TABLES = ("PFCands", *_SCOUTING)
_JET_LINKS = ("JetPFCands_pFCandsIdx", "FatJetPFCands_pFCandsIdx")
_DZ_LIMIT = 0.1  # cm, where nothing better tells a track's vertex


def _detect(columns: Columns) -> bool:
    names = (*(f"{table}_pt" for table in _TABLES), "PFCands_eta", "PFCand_pt", "Jet_pt", "Muon_pt", "luminosityBlock")
    return columns.first(*names) is not None


def _table(columns: Columns) -> str:
    for table in _TABLES:
        if columns.first(f"{table}_pt", f"{table}_eta"):
            return table
    raise InputError(f"{columns.source}: {_why_no_particles(columns)}")


def _read(columns: Columns, truth: bool, **acceptance: float | None) -> Events:
    version = columns.optional("Sample_version")
    if version is not None and version.max(initial=0) > SAMPLE_VERSION:
        raise InputError(f"{columns.source}: sample format {version.max()} is newer than this coffea-pu. Upgrade it.")
    if (table := _table(columns)) in _SCOUTING:
        particles, label, label_source = _scouting(columns, table)
        has_vertices = "ScoutingPrimaryVertex_z" in columns
        n_vertices = columns.counts("ScoutingPrimaryVertex_z") if has_vertices else None
    else:
        particles, label, label_source = _pf_candidates(columns, simulated=version is not None)
        n_vertices = columns.optional("PV_npvsGood")
    if n_vertices is None and truth and "Pileup_nPU" in columns:
        n_vertices = vertex_count(columns.flat("Pileup_nPU"))
    stated = {"tracker_eta": "Sample_trackerEta", "max_eta": "Sample_maxEta"}

    def generated() -> Particles | None:
        if not (truth and "GenCands_pt" in columns):
            return None
        return columns.particles({field: f"GenCands_{field}" for field in FIELDS})

    def outgoing() -> Particles | None:
        table = "GenPart" if version is None else SAMPLE_PARTONS
        return partons.read(columns, {field: f"{table}_{field}" for field in PARTON_FIELDS}) if truth else None

    return Events.assemble(
        particles,
        label,
        label_source,
        n_vertices=n_vertices,
        weight=columns.event_weights(_WEIGHT) if truth else None,
        stored_met=OnDemand([name for name in STORED_MET if f"{name}_pt" in columns], partial(cms.stored_met, columns)),
        load_truth=generated,
        load_partons=outgoing,
        kind=CMS if version is None else FAST_DETECTOR if SAMPLE_LABEL in columns else PARTICLE_LEVEL,
        load_hard_fraction=lambda: columns.optional("PFCands_hardFraction") if truth else None,
        **{key: columns.optional(name) if acceptance[key] is None else acceptance[key] for key, name in stated.items()},
    )


def vertex_count(n_pileup: Array) -> Array:
    """The vertices that CMS would find among the pileup collisions and the hard one."""
    return np.rint(VERTEX_EFFICIENCY * (n_pileup + 1)).astype(np.int32)


def _why_no_particles(columns: Columns) -> str:
    if "PFCand_pt" in columns:
        return f"PFCand holds only the constituents of jets, already weighted by PUPPI. {HOW_TO_MAKE}"
    if columns.first("ScoutingPFJet_pt", "ScoutingJet_pt", "ScoutingMET_pt"):
        return "this scouting NanoAOD has no particles. Keep its ScoutingPFCandidate, or ScoutingParticle, table."
    return f"this NanoAOD has no particles (no PFCands branches). {HOW_TO_MAKE}"


def _pf_candidates(columns: Columns, simulated: bool) -> tuple[Particles, Array, str]:
    particles = columns.particles({field: f"PFCands_{field}" for field in FIELDS})
    further = {}
    if "PFCands_dz" in columns:
        dz, error = columns.flat("PFCands_dz"), columns.optional("PFCands_dzErr")
        unmeasured = (particles.charge == 0) | (dz == -1 if error is None else error < 0)
        further["dz"] = np.where(unmeasured, np.nan, dz).astype(np.float32)
        if "PFCands_d0" in columns:  # which PFNano fills with dxy
            further["dxy"] = np.where(unmeasured, np.nan, columns.flat("PFCands_d0")).astype(np.float32)
    for name in ("fromPV", "pvAssocQuality"):
        if f"PFCands_{name}" in columns:
            further[name] = cms.of_tracks(particles, columns.flat(f"PFCands_{name}"))
    for name in ("puppiWeight", "puppiWeightNoLep"):
        if f"PFCands_{name}" in columns:
            further[name] = columns.flat(f"PFCands_{name}").astype(np.float32).clip(0, 1)
    if simulated and SAMPLE_LABEL in columns:
        return particles.with_columns(**further), columns.flat(SAMPLE_LABEL), SAMPLE_LABEL
    label, label_source = _track_labels(columns, particles.with_columns(**further))
    if simulated:  # its fromPV is only the label, and has no loose tracks
        further.pop("fromPV", None)
    if links := [name for name in _JET_LINKS if name in columns]:
        particles = particles.with_columns(inJet=_linked(columns, particles, links))
    return with_version_1_labels(particles.with_columns(**further)), label, label_source


def _linked(columns: Columns, particles: Particles, links: list[str]) -> Array:
    in_jet = np.zeros(len(particles.pt), bool)
    for name in links:
        index = columns[name]
        in_range = (index >= 0) & (index < particles.counts)
        in_jet[ak.flatten((index + particles.offsets[:-1])[in_range]).to_numpy().astype(np.int64)] = True
    return in_jet


def _track_labels(columns: Columns, particles: Particles) -> tuple[Array, str]:
    """The best labels that the file offers. `pvAssocQuality` says that a track is in a fit, but not in whose."""
    known = particles.further
    in_fit = known["pvAssocQuality"] >= USED_IN_FIT if "pvAssocQuality" in known else None
    if "fromPV" in known:
        from_pv = known["fromPV"]
        firm, leading = (from_pv == 0) | (from_pv == 3), from_pv == 3
        if in_fit is not None:  # a lepton has 2 at any vertex
            in_fit &= ~is_lepton(particles.pdg_id)
            firm, leading = firm | in_fit, from_pv >= 2
        return cms.labels(firm, leading), "PFCands_fromPV"
    if "puppiWeight" in known and in_fit is not None:  # for the other tracks the weight is PUPPI's own verdict
        label = np.where(in_fit, cms.by_stored_weight(known["puppiWeight"]), UNLABELLED)
        return cms.without_pileup_leptons(particles, label), "PFCands_puppiWeight of the tracks in a vertex's fit"
    if "dz" in known:
        label = cms.by_dz(known["dz"], _DZ_LIMIT)
        return label if in_fit is None else np.where(in_fit, label, UNLABELLED), f"|PFCands_dz| < {_DZ_LIMIT} cm"
    if "puppiWeight" in known:
        return cms.by_stored_weight(known["puppiWeight"]), "PFCands_puppiWeight, with PUPPI's verdict on loose tracks"
    raise InputError(
        f"{columns.source}: nothing tells the tracks' vertices. "
        "Keep one of the branches PFCands_fromPV, PFCands_puppiWeight or PFCands_dz."
    )


def _scouting(columns: Columns, table: str) -> tuple[Particles, Array, str]:
    # The table's producers differ in the vertex branch's name, and in whether they keep charge and mass.
    vertex_branch = columns.first(f"{table}_vertexIndex") or f"{table}_vertex"
    pdg_id = columns.flat(f"{table}_pdgId")
    fixed = {"pdgId": pdg_id, "charge": cms.charge(pdg_id), "mass": np.zeros(len(pdg_id))}
    branches = {
        field: f"{table}_{field}"
        for field in ("pt", "eta", "phi", "mass", "charge")
        if field not in fixed or f"{table}_{field}" in columns
    }
    particles = columns.particles(branches, **{field: fixed[field] for field in fixed if field not in branches})
    vertex = columns.flat(vertex_branch)
    return particles, cms.labels(vertex >= 0, vertex == 0), vertex_branch


def runs_sumw(events: Any, source: str) -> float | None:
    """The sum of generator weights in the `Runs` tree beside a tree of events, if there is one."""
    directory = events.file.root_directory
    if "Runs" not in directory:
        return None
    with reading(source, "the Runs tree"):
        runs = directory["Runs"]
        names = runs.keys(filter_name=["genEventSumw", "genEventSumw_"])  # the second in NanoAODv6
        return float(ak.sum(runs[names[0]].array())) if names else None


FORMAT = Format(
    detect=_detect,
    branches=(
        *(f"*{table}*" for table in (*_TABLES, "GenCands", SAMPLE_PARTONS, "ScoutingPrimaryVertex")),
        *("nGenPart", *(f"GenPart_{field}" for field in PARTON_FIELDS)),
        *("Sample_*", "PV_*", "Pileup_nPU", *NUMBERS, _WEIGHT, *(f"{name}_*" for name in STORED_MET)),
    ),
    sizes=lambda columns: (f"{_table(columns)}_pt", (f"n{_table(columns)}", "nGenCands")),
    read=_read,
    weights=lambda columns: columns.event_weights(_WEIGHT),
    numbers=lambda columns: {name: columns.flat(name) for name in NUMBERS if name in columns},
    simulated=lambda columns: columns.first("GenCands_pt", "Sample_version") is not None,
    whole_event=HOW_TO_MAKE,
    whole_truth="Keep all of packedGenParticles as GenCands.",
)
