"""CMS's MiniAOD, from release 7_6 on. The packing is that of CMSSW's `PackedCandidate` and `PackedGenParticle`."""

from collections.abc import Callable
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu.errors import InputError
from coffea_pu.formats import cms, partons
from coffea_pu.formats.miniaod import stored
from coffea_pu.formats.miniaod.products import latest
from coffea_pu.formats.miniaod.schema import (
    BRANCHES,
    CANDIDATES,
    GENERATED,
    OBJECTS,
    PRUNED,
    PRUNED_MEMBERS,
    MiniAODSchema,
)
from coffea_pu.formats.miniaod.tables import GENERATOR, VERTICES, generator_weight, good_vertices
from coffea_pu.formats.protocol import Format
from coffea_pu.io.branches import Columns, flatten
from coffea_pu.record.events import CMS, NUMBERS, Events
from coffea_pu.record.labels import B_TRACK, TIGHT, USED_IN_FIT
from coffea_pu.record.particles import Array, Particles, is_lepton
from coffea_pu.record.version_1_labels import with_version_1_labels

_ETA_STEP, _PHI_STEP = np.float32(6 / 32767), np.float32(3.2 / 32767)


def _detect(columns: Columns) -> bool:
    return "EventAuxiliary" in columns.names or latest(columns.names, CANDIDATES) is not None


def _half(values: Array) -> Array:
    return values.astype(np.uint16, copy=False).view(np.float16).astype(np.float32)


def _signed(values: Array) -> Array:
    return values.astype(np.uint16, copy=False).view(np.int16)


def _unpacked(columns: Columns, product: str, polar: str) -> tuple[dict[str, Array], Array]:
    pt = columns[f"{product}.packedPt_"]
    return {
        "pt": _half(flatten(pt)),
        "eta": _signed(columns.flat(f"{product}.{polar}")) * _ETA_STEP,
        "phi": _signed(columns.flat(f"{product}.packedPhi_")) * _PHI_STEP,
        "mass": _half(columns.flat(f"{product}.packedM_")),
        "pdgId": columns.flat(f"{product}.pdgId_"),
    }, ak.num(pt).to_numpy()


def _is_rntuple(columns: Columns) -> bool:
    return columns.tree is not None and not isinstance(columns.tree, uproot.TTree)


def _candidates(columns: Columns) -> str:
    product = latest(columns.names, CANDIDATES)
    if product is None:
        cause = "this CMSSW file has no packedPFCandidates. Give a MiniAOD with them kept; AOD and RECO are not read."
    elif f"{product}.packedPt_" not in columns and _is_rntuple(columns):
        cause = "this MiniAOD is an RNTuple, which is not read yet. Use the MiniAOD that is a TTree, or a PFNano of it."
    elif f"{product}.packedPt_" not in columns:
        cause = "its packedPFCandidates are not split into branches. Use the original MiniAOD, or splitLevel = 99."
    elif f"{product}.pvRefKey_" not in columns:
        cause = "this MiniAOD is too old: before CMSSW 7_6, tracks do not name their vertex. Use a later processing."
    elif latest(columns.names, VERTICES) is None:
        cause = "this MiniAOD has no offlineSlimmedPrimaryVertices. Keep them when writing the file."
    else:
        return product
    raise InputError(f"{columns.source}: {cause}")


def _read(columns: Columns, truth: bool, **acceptance: Any) -> Events:
    product = _candidates(columns)

    def member(name: str) -> Array:
        return columns.flat(f"{product}.{name}")

    fields, counts = _unpacked(columns, product, "packedEta_")
    particles = Particles.checked(fields | {"charge": cms.charge(fields["pdgId"])}, counts, columns.where)
    association, n_vertices = _association(columns, particles, member)
    particles = particles.with_columns(**association, **_stored_weights(member))
    label = cms.labels(association["pvAssocQuality"] >= USED_IN_FIT, association["vertex"] == 0)
    return Events.assemble(
        with_version_1_labels(particles),
        cms.without_pileup_leptons(particles, label),
        "the vertices' fits",
        n_vertices=n_vertices,
        weight=_weights(columns) if truth else None,
        stored_met=stored.met(columns),
        stored_jets=stored.jets(columns),
        load_truth=lambda: _generated(columns) if truth else None,
        load_partons=lambda: _partons(columns) if truth else None,
        kind=CMS,
        **acceptance,
    )


def _association(
    columns: Columns, particles: Particles, member: Callable[[str], Array]
) -> tuple[dict[str, Array], Array]:
    """Each track's vertex, quality, dz, dxy and `fromPV()`; and each event's number of good vertices."""
    vertices = latest(columns.names, VERTICES)
    ndof = columns[f"{vertices}.ndof_"]
    counts, ndof = ak.num(ndof).to_numpy(), flatten(ndof)
    x, y, z = (columns.flat(f"{vertices}.position_.fCoordinates.f{axis}") for axis in "XYZ")
    n_vertices = good_vertices(counts, ndof, x, y, z)

    key = member("pvRefKey_")
    tracks = np.flatnonzero((particles.charge != 0) & (key < particles.spread(counts)))  # the others have no vertex
    key, first = key[tracks].astype(np.int64), (np.cumsum(counts) - counts)[particles.event[tracks]]
    quality, dz_to_own_vertex = member("qualityFlags_")[tracks] & 7, _half(member("packedDz_")[tracks]) / 100
    dz = dz_to_own_vertex + (z[first + key] - z[first])
    cases = {
        3: (key == 0) & (quality == TIGHT),
        2: (key == 0)
        | is_lepton(particles.pdg_id[tracks])
        | ((quality == B_TRACK) & (np.abs(dz_to_own_vertex) > np.abs(dz))),
        1: (quality < USED_IN_FIT) | (ndof[first + key] < 4),
    }
    found = {"fromPV": np.select(list(cases.values()), list(cases), 0), "pvAssocQuality": quality, "vertex": key}
    association = {name: np.full(len(particles.pt), -1, np.int16) for name in found}
    distances = {"dz": dz, "dxy": _half(member("packedDxy_")[tracks]) / 100}
    association |= {name: np.full(len(particles.pt), np.nan, np.float32) for name in distances}
    for name, values in (found | distances).items():
        association[name][tracks] = values
    return association, n_vertices


def _stored_weights(member: Callable[[str], Array]) -> dict[str, Array]:
    packed, difference = member("packedPuppiweight_"), member("packedPuppiweightNoLepDiff_")
    if packed.dtype == np.uint8:
        weight = packed / np.float32(255)
        no_lepton = np.clip(weight + difference / np.float32(127), 0, 1)
    else:  # in steps of the logarithm, both ways from a half
        steps = np.arange(-256, 256)
        table = np.clip(0.5 + np.where(steps < 0, -0.5, 0.5) * np.exp(2 * np.abs(steps) / 63 - 2), 0, 1).astype("f4")
        weight, no_lepton = (table[packed.astype(np.int16) + 256 + shift] for shift in (0, difference))
    return {"puppiWeight": weight, "puppiWeightNoLep": no_lepton}


def _generated(columns: Columns) -> Particles | None:
    product = latest(columns.names, GENERATED)
    if product is None:
        return None
    fields, counts = _unpacked(columns, product, "packedY_")
    pt, rapidity = np.maximum(fields["pt"], 1e-4).astype(np.float64), fields["eta"]
    fields["eta"] = np.arcsinh(np.sinh(rapidity) * np.hypot(pt, fields["mass"]) / pt)
    return Particles.checked(fields | {"charge": columns.flat(f"{product}.charge_")}, counts, columns.where)


def _partons(columns: Columns) -> Particles | None:
    product = latest(columns.names, PRUNED)
    return partons.read(columns, {field: f"{product}.{member}" for field, member in PRUNED_MEMBERS.items()})


def _weights(columns: Columns) -> Array | None:
    product = latest(columns.names, GENERATOR)
    if product is None or not len(columns):
        return None
    return generator_weight(columns, product)


def _numbers(columns: Columns) -> dict[str, Array]:
    if "EventAuxiliary" not in columns.names:
        return {}
    numbers = columns["EventAuxiliary"]
    return {name: numbers[name].to_numpy() for name in NUMBERS}


FORMAT = Format(
    detect=_detect,
    branches=BRANCHES + stored.BRANCHES,
    stored=stored.FIELDS,
    sizes=lambda columns: (f"{_candidates(columns)}.packedPt_", ()),
    read=_read,
    weights=_weights,
    numbers=_numbers,
    simulated=lambda columns: latest(columns.names, GENERATED) is not None,
    schema=MiniAODSchema,
    selectable=OBJECTS,
    whole_event="Use a MiniAOD whose packedPFCandidates were not filtered.",
    whole_truth="Use a MiniAOD whose packedGenParticles were not filtered.",
)
