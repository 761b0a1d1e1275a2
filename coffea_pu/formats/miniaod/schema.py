"""MiniAOD as NanoEvents: the branches that can be read, the events' numbers, and NanoAOD's collections."""

from typing import Any, ClassVar

import awkward as ak
import numpy as np
from coffea.nanoevents import BaseSchema, NanoAODSchema
from coffea.nanoevents.util import concat
from uproot.interpretation.custom import CustomInterpretation
from uproot.interpretation.identify import register_interpretation

from coffea_pu.formats.miniaod import behaviours, triggers
from coffea_pu.formats.miniaod.interpretation import PRESENT
from coffea_pu.formats.miniaod.tables import GENERATOR, TABLES, VERTICES
from coffea_pu.io.files import leaves_named

CANDIDATES = "patPackedCandidates_packedPFCandidates__"
GENERATED = "patPackedGenParticles_packedGenParticles__"
PRUNED = "recoGenParticles_prunedGenParticles__"
PRUNED_MEMBERS = {
    **{field: f"m_state.p4Polar_.fCoordinates.f{field.title()}" for field in ("pt", "eta", "phi")},
    **{field: f"m_state.{field}_" for field in ("pdgId", "status")},
}
_MEMBERS = {
    CANDIDATES: (
        *(f"packed{name}_" for name in ("Pt", "Eta", "Phi", "M", "Dz", "Dxy", "Puppiweight", "PuppiweightNoLepDiff")),
        *("pdgId_", "qualityFlags_", "pvRefKey_"),
    ),
    VERTICES: ("ndof_", "position_.fCoordinates.f[XYZ]"),
    GENERATED: ("packedPt_", "packedY_", "packedPhi_", "packedM_", "pdgId_", "charge_"),
    PRUNED: tuple(PRUNED_MEMBERS.values()),
    GENERATOR: ("weights_",),
}
BRANCHES = (
    "EventAuxiliary",
    f"{GENERATOR}*.obj",
    *(f"{product}*.obj.{member}" for product, members in _MEMBERS.items() for member in members),
)
OBJECTS = tuple(f"{product}*{PRESENT}" for product in (*TABLES, triggers.RESULTS))
"""The branches through which NanoAOD's collections are read."""
_MIXINS = NanoAODSchema.mixins | {"JetPuppi": "Jet", "RawPuppiMET": "MissingET"}
_EVENT_ID = np.dtype(
    [("size", ">u4"), ("version", ">u2"), ("run", ">u4"), ("luminosityBlock", ">u4"), ("event", ">u8")]
)
_NUMBERS = {"run": "uint32", "luminosityBlock": "uint32", "event": "uint64"}
_BYTE_COUNT = 0x3FFFFFFF  # ROOT sets the next bit to mark an object's size


class EventNumbers(CustomInterpretation):
    """The `edm::EventID` in `EventAuxiliary`. uproot expects a header for the whole object, which has none."""

    @classmethod
    def match_branch(cls, branch: Any, context: Any, simplify: bool) -> bool:
        return branch.name == "EventAuxiliary" and not branch.branches and "edm::EventID" in branch.file.streamers

    @property
    def typename(self) -> str:
        return "edm::EventID"

    def awkward_form(self, *arguments: Any, **options: Any) -> Any:
        return ak.forms.RecordForm([ak.forms.NumpyForm(dtype) for dtype in _NUMBERS.values()], list(_NUMBERS))

    def basket_array(self, data: Any, byte_offsets: Any, *arguments: Any, **options: Any) -> ak.Array:
        def at(starts: Any, dtype: np.dtype[Any]) -> Any:
            return data[starts[:, None] + np.arange(dtype.itemsize)].view(dtype)[:, 0]

        # The ID is the second member, and each member starts with its size.
        starts = byte_offsets[:-1].astype(np.int64)
        ids = at(starts + 4 + (at(starts, np.dtype(">u4")) & _BYTE_COUNT), _EVENT_ID)
        if np.any(ids["size"] & _BYTE_COUNT != _EVENT_ID.itemsize - 4):
            raise ValueError("its edm::EventID has an unknown layout")
        return ak.zip({name: ids[name].astype(dtype) for name, dtype in _NUMBERS.items()})


register_interpretation(EventNumbers)


class MiniAODSchema(BaseSchema):
    """coffea's schema for MiniAOD: the packed branches that this package reads, and objects under NanoAOD's names.

    Those are `run`, `luminosityBlock`, `event`, `HLT`, `Flag`, `PV`, `Pileup`, `genWeight`, `Muon`, `Electron`, `Jet`,
    `JetPuppi`, `MET`, `RawMET`, `PuppiMET` and `RawPuppiMET`, as far as the file has them. Each is read when touched.

    Attributes:
        iteritems_options: Pass these with it. coffea lists a file's branches before it asks the schema, and fails on
            MiniAOD's others.
        uproot_options: The same for dask-awkward, as under `apply_to_fileset`.

    Example:
        >>> from coffea import processor
        >>> runner = processor.Runner(processor.IterativeExecutor(), schema=pu.MiniAODSchema, chunksize=500)
        >>> job, options = pu.PileupProcessor({"gnn": pu.GNN()}), pu.MiniAODSchema.iteritems_options
        >>> def run(fileset):
        ...     return runner(fileset, job, treename="Events", iteritems_options=options)
    """

    iteritems_options: ClassVar[dict[str, Any]] = {"filter_branch": leaves_named(BRANCHES + OBJECTS)}
    uproot_options: ClassVar[dict[str, Any]] = {"filter_name": [*BRANCHES, *OBJECTS]}

    def __init__(self, base_form: dict[str, Any], *arguments: Any, **options: Any) -> None:
        super().__init__(base_form, *arguments, **options)
        forms = dict(zip(self._form["fields"], self._form["contents"], strict=True))
        if numbers := forms.get("EventAuxiliary"):
            forms |= zip(numbers["fields"], numbers["contents"], strict=True)
        on_dask = bool(arguments)  # only there does coffea pass a version
        for branch in [name for name in forms if name.endswith(PRESENT)]:  # the last process counts, as in CMSSW
            product = forms.pop(branch)
            for name, form in zip(product.get("fields", ()), product.get("contents", ()), strict=True):
                if name in triggers.GROUPS:
                    forms[behaviours.DASK_NAMES[name] if on_dask else name] = _packed_paths(name, form)
                else:
                    forms[name] = _collection(name, form)
        self._form |= {"fields": list(forms), "contents": list(forms.values())}

    @classmethod
    def behavior(cls) -> dict[Any, Any]:
        """Those that coffea gives to NanoAOD's collections."""
        return behaviours.behavior


def _collection(name: str, form: dict[str, Any]) -> dict[str, Any]:
    if "content" in form:
        return form | {"content": _collection(name, form["content"])}
    if "fields" not in form:
        return form
    return form | {"parameters": {"__record__": _MIXINS.get(name, "NanoCollection"), "collection_name": name}}


def _packed_paths(group: str, form: dict[str, Any]) -> dict[str, Any]:
    """All events share one list of names, through an index. coffea takes such a form only from a schema."""
    forms = dict(zip(form["fields"], form["contents"], strict=True))
    key = forms["names"]["form_key"]
    characters = forms["names"]["content"] | {"form_key": concat(key, "!content", "!content")}
    shared = forms["names"] | {"form_key": concat(key, "!content"), "content": characters}
    forms["names"] = {"class": "IndexedArray", "index": "i64", "content": shared, "form_key": concat(key, "!index")}
    parameters = {"__record__": behaviours.PACKED_PATHS, "group": group}
    return form | {"contents": list(forms.values()), "parameters": parameters}
