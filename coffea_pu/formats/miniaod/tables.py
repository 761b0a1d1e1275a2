"""NanoAOD's collections, as CMSSW's `PhysicsTools/NanoAOD` makes them of MiniAOD's products.

A field bears a NanoAOD name only where the file stores all that it needs to mean the same.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats.miniaod.products import Product
from coffea_pu.formats.miniaod.streamers import Streamers, Undecodable
from coffea_pu.io.branches import Columns
from coffea_pu.record.particles import Array

VERTICES = "recoVertexs_offlineSlimmedPrimaryVertices__"
GENERATOR = "GenEventInfoProduct_generator__"


class Field(NamedTuple):
    dtype: str
    compute: Callable[[Product], Any]
    """Gives the values of all events in one array."""


@dataclass(frozen=True)
class Table:
    """One collection."""

    fields: Mapping[str, Field]
    jagged: bool = False
    """If not, it has one value an event."""


def _stored(path: str, dtype: str = "float32") -> Field:
    return Field(dtype, lambda product: product.numbers(path))


def _momentum(product: Product, coordinate: str = "Pt") -> Array:
    return product.numbers(f"m_state.p4Polar_.fCoordinates.f{coordinate}").astype(np.float64)


_FOUR_MOMENTUM = {
    name: Field("float32", partial(_momentum, coordinate=coordinate))
    for name, coordinate in {"pt": "Pt", "eta": "Eta", "phi": "Phi", "mass": "M"}.items()
}
_LEPTON = _FOUR_MOMENTUM | {
    "charge": Field("int32", lambda product: product.numbers("m_state.qx3_") // 3),
    "pdgId": _stored("m_state.pdgId_", "int32"),
}


def _first(product: Product, values: Array) -> Array:
    """Of each event's first object."""
    if not product.counts.all():
        raise Undecodable(f"entry {product.columns.bounds[0] + product.counts.argmin()} holds no object")
    return values[np.cumsum(product.counts) - product.counts]


def _has_selectors(streamers: Streamers) -> bool:
    """Muons store the verdicts of their selectors from CMSSW 9_4 on."""
    return streamers.has_member("reco::Muon", "selectors_")


# Vertices, pileup and the generator


def good_vertices(counts: Array, ndof: Array, x: Array, y: Array, z: Array) -> Array:
    """How many each event has. A fake vertex has an ndof of 0."""
    good = (ndof > 4) & (np.abs(z) <= 24) & (np.hypot(x, y) <= 2)
    return np.bincount(np.repeat(np.arange(len(counts)), counts), good, len(counts))


def _vertices(streamers: Streamers) -> dict[str, Table]:
    members = {"ndof": "ndof_", **{axis: f"position_.fCoordinates.f{axis.upper()}" for axis in "xyz"}}

    def leading(path: str, product: Product) -> Array:
        return _first(product, product.numbers(path))

    def n_good(product: Product) -> Array:
        return good_vertices(product.counts, **{name: product.numbers(path) for name, path in members.items()})

    fields = {name: Field("float32", partial(leading, path)) for name, path in members.items()}
    fields["npvs"] = Field("int32", lambda product: product.counts)
    fields["npvsGood"] = Field("int32", n_good)
    return {"PV": Table(fields)}


def _in_time(member: str, product: Product) -> Array:
    in_time = product.numbers("bunchCrossing_") == 0
    events = np.arange(len(product.counts))
    if not np.array_equal(np.repeat(events, product.counts)[in_time], events):
        raise Undecodable("an event does not have exactly one bunch crossing 0")
    return product.numbers(member)[in_time]


def _pileup(streamers: Streamers) -> dict[str, Table]:
    fields = {
        "nTrueInt": Field("float32", partial(_in_time, "TrueNumInteractions_")),
        "nPU": Field("int32", partial(_in_time, "num_PU_vertices_")),
    }
    return {"Pileup": Table(fields)}


def generator_weight(columns: Columns, product: str) -> Array:
    """The first of each event's weights, or 1."""
    lists = columns[f"{product}.weights_"] if f"{product}.weights_" in columns else columns[product]["weights_"]
    return columns.finite(ak.fill_none(ak.firsts(lists), 1.0).to_numpy(), "the generator weight")


def _generator(streamers: Streamers) -> dict[str, Field]:
    return {"genWeight": Field("float32", lambda product: generator_weight(product.columns, f"{product.name}.obj"))}


# Muons. The bits are those of `reco::Muon`.

_MUON_TYPES = {"isGlobal": 1, "isTracker": 2, "isStandalone": 3, "isPFcand": 5}
_MUON_IDS = {"looseId": 0, "mediumId": 1, "mediumPromptId": 2, "tightId": 3, "softId": 13}
_PF_ISOLATION_BITS = (6, 7, 8, 9, 10, 24)


def _bit(member: str, bit: int, product: Product) -> Array:
    return (product.numbers(member).astype(np.int64) >> bit) & 1


def _is_loose(product: Product) -> Array:
    """`muon::isLooseMuon`, for the releases that did not store its verdict."""
    bits = {name: _bit("type_", bit, product) for name, bit in _MUON_TYPES.items()}
    return bits["isPFcand"] & (bits["isGlobal"] | bits["isTracker"])


def _charged_isolation(sums: str, product: Product) -> Array:
    return product.numbers(f"{sums}.sumChargedHadronPt") / _momentum(product)


def _delta_beta_isolation(sums: str, product: Product) -> Array:
    neutral = product.numbers(f"{sums}.sumNeutralHadronEt") + product.numbers(f"{sums}.sumPhotonEt")
    neutral = np.maximum(neutral - product.numbers(f"{sums}.sumPUPt") / 2, 0)
    return _charged_isolation(sums, product) + neutral / _momentum(product)


def _muons(streamers: Streamers) -> dict[str, Table]:
    fields = _LEPTON | {name: Field("bool", partial(_bit, "type_", bit)) for name, bit in _MUON_TYPES.items()}
    fields["pfRelIso03_chg"] = Field("float32", partial(_charged_isolation, "pfIsolationR03_"))
    fields["pfRelIso03_all"] = Field("float32", partial(_delta_beta_isolation, "pfIsolationR03_"))
    fields["pfRelIso04_all"] = Field("float32", partial(_delta_beta_isolation, "pfIsolationR04_"))
    if _has_selectors(streamers):
        fields |= {name: Field("bool", partial(_bit, "selectors_", bit)) for name, bit in _MUON_IDS.items()}
        fields["pfIsoId"] = Field(
            "uint8", lambda product: sum(_bit("selectors_", bit, product) for bit in _PF_ISOLATION_BITS)
        )
    else:
        fields["looseId"] = Field("bool", _is_loose)
    return {"Muon": Table(fields, jagged=True)}


# Electrons

_CUT_BASED_POINTS = ("veto", "loose", "medium", "tight")
_CUT_BASED = ("cutBasedElectronID-RunIIIWinter22-V1", "cutBasedElectronID-Fall17-94X-V2")
_CUT_BASED_2015 = ("cutBasedElectronID-Spring15-25ns-V1-standalone",)
_MVA_WITH_ISOLATION = ("mvaEleID-RunIIIWinter22-iso-V1", "mvaEleID-Fall17-iso-V2")


def _points_passed(campaigns: tuple[str, ...], points: tuple[str, ...], product: Product) -> list[int]:
    """How many of these working points each electron passes, in the first campaign that the file stores."""
    choices = [[f"{campaign}-{point}".encode() for point in points] for campaign in campaigns]
    passed = []
    for pairs in product.values("electronIDs_"):
        verdicts = dict(zip(pairs["first"], pairs["second"], strict=True))
        names = next((names for names in choices if all(name in verdicts for name in names)), None)
        if names is None:
            raise UserError(f"{product.columns.source}: its electrons do not store {' or '.join(campaigns)}")
        passed.append(sum(verdicts[name] > 0 for name in names))
    return passed


def _electrons(streamers: Streamers) -> dict[str, Table]:
    fields = _LEPTON | {"pfRelIso03_chg": Field("float32", partial(_charged_isolation, "pfIso_"))}
    if _has_selectors(streamers):  # which tells the release without reading an electron
        fields["cutBased"] = Field("uint8", partial(_points_passed, _CUT_BASED, _CUT_BASED_POINTS))
        for point in ("wp80", "wp90"):
            fields[f"mvaIso_{point.upper()}"] = Field("bool", partial(_points_passed, _MVA_WITH_ISOLATION, (point,)))
    else:
        fields["cutBased_Spring15"] = Field("uint8", partial(_points_passed, _CUT_BASED_2015, _CUT_BASED_POINTS))
    return {"Electron": Table(fields, jagged=True)}


# Jets

_ENERGIES = {
    "chHEF": "mChargedHadronEnergy",
    "neHEF": "mNeutralHadronEnergy",
    "chEmEF": "mChargedEmEnergy",
    "neEmEF": "mNeutralEmEnergy",
    "muEF": "mMuonEnergy",
    "hfHEF": "mHFHadronEnergy",
    "hfEmEF": "mHFEMEnergy",
}
_MULTIPLICITIES = {"chMultiplicity": "mChargedMultiplicity", "neMultiplicity": "mNeutralMultiplicity"}


def _only(values: Any, what: str) -> Any:
    if len(values) != 1:
        raise Undecodable(f"an object has {len(values)} {what}, not one")
    return values[0]


def _to_raw(product: Product) -> Array:
    """`pat::Jet::jecFactor("Uncorrected")`."""

    def factor(sets: Any, number: int, level: int) -> float:
        if number >= len(sets) or level >= len(sets[number]["second"]):
            raise Undecodable("a jet lacks the correction that it names")
        return _only(sets[number]["second"][level], "factors for one level of correction")

    current = zip(product.numbers("currentJECSet_").tolist(), product.numbers("currentJECLevel_").tolist(), strict=True)
    ratios = [
        factor(sets, 0, 0) / factor(sets, number, level) if len(sets) else 1.0
        for sets, (number, level) in zip(product.values("jec_.jec_"), current, strict=True)
    ]
    return np.array(ratios, np.float64)


def _specific(member: str, product: Product) -> Array:
    return np.array([_only(values, "sets of particle-flow sums") for values in product.values(f"specificPF_.{member}")])


def _energy_fraction(member: str, product: Product) -> Array:
    energy = np.hypot(_momentum(product) * np.cosh(_momentum(product, "Eta")), _momentum(product, "M"))
    return _specific(member, product) / (energy * _to_raw(product))


def _jets(name: str, streamers: Streamers) -> dict[str, Table]:
    fields = _FOUR_MOMENTUM | {
        "charge": Field("float32", lambda product: np.zeros(product.counts.sum())),  # as coffea adds it to NanoAOD's
        "area": _stored("mJetArea"),
        "rawFactor": Field("float32", lambda product: 1 - _to_raw(product)),
    }
    fields |= {field: Field("float32", partial(_energy_fraction, member)) for field, member in _ENERGIES.items()}
    fields |= {field: Field("int32", partial(_specific, member)) for field, member in _MULTIPLICITIES.items()}
    return {name: Table(fields, jagged=True)}


# MET

_UNCORRECTED = 0  # of `pat::MET::METCorrectionType`


def _to_raw_met(member: str, product: Product) -> Array:
    shifts = product.values(f"corrections_.{member}")
    if not all(len(shift) for shift in shifts):
        raise Undecodable("it stores no corrections")
    return np.array([shift[_UNCORRECTED] for shift in shifts], np.uint16).view(np.float16).astype(np.float64)


def _raw_met(product: Product) -> Array:
    """As px + i py."""
    stored = _momentum(product) * np.exp(1j * _momentum(product, "Phi"))
    return stored + _to_raw_met("packedDpx_", product) + 1j * _to_raw_met("packedDpy_", product)


def _met(name: str, streamers: Streamers) -> dict[str, Table]:
    def table(**computed: Callable[[Product], Array]) -> Table:
        def of_first(compute: Callable[[Product], Array], product: Product) -> Array:
            return _first(product, compute(product))

        fields = {field: Field("float32", partial(of_first, compute)) for field, compute in computed.items()}
        return Table(fields)

    return {
        name: table(pt=_momentum, phi=partial(_momentum, coordinate="Phi"), sumEt=_stored("sumet").compute),
        f"Raw{name}": table(
            pt=lambda product: np.abs(_raw_met(product)),
            phi=lambda product: np.angle(_raw_met(product)),
            sumEt=lambda product: product.numbers("sumet") + _to_raw_met("packedDSumEt_", product),
        ),
    }


JETS = {"Jet": "patJets_slimmedJets__", "JetPuppi": "patJets_slimmedJetsPuppi__"}
METS = {"MET": "patMETs_slimmedMETs__", "PuppiMET": "patMETs_slimmedMETsPuppi__"}

TABLES: dict[str, Callable[[Streamers], Mapping[str, Table | Field]]] = {
    VERTICES: _vertices,
    GENERATOR: _generator,
    "PileupSummaryInfos_slimmedAddPileupInfo__": _pileup,
    "patMuons_slimmedMuons__": _muons,
    "patElectrons_slimmedElectrons__": _electrons,
    **{product: partial(_jets, name) for name, product in JETS.items()},
    **{product: partial(_met, name) for name, product in METS.items()},
}
"""By the start of a product's name: what it gives, in a file with these streamers."""
