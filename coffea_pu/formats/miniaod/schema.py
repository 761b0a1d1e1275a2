"""MiniAOD as NanoEvents: the branches that can be read, and the events' numbers."""

from typing import Any, ClassVar

import awkward as ak
import numpy as np
from coffea.nanoevents import BaseSchema
from uproot.interpretation.custom import CustomInterpretation
from uproot.interpretation.identify import register_interpretation

from coffea_pu.io.files import leaves_named

CANDIDATES = "patPackedCandidates_packedPFCandidates__"
VERTICES = "recoVertexs_offlineSlimmedPrimaryVertices__"
GENERATED = "patPackedGenParticles_packedGenParticles__"
GENERATOR = "GenEventInfoProduct_generator__"
_MEMBERS = {
    CANDIDATES: (
        *(f"packed{name}_" for name in ("Pt", "Eta", "Phi", "M", "Dz", "Puppiweight", "PuppiweightNoLepDiff")),
        *("pdgId_", "qualityFlags_", "pvRefKey_"),
    ),
    VERTICES: ("ndof_", "position_.fCoordinates.f[XYZ]"),
    GENERATED: ("packedPt_", "packedY_", "packedPhi_", "packedM_", "pdgId_", "charge_"),
    GENERATOR: ("weights_",),
}
BRANCHES = (
    "EventAuxiliary",
    f"{GENERATOR}*.obj",
    *(f"{product}*.obj.{member}" for product, members in _MEMBERS.items() for member in members),
)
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
    """coffea's schema for MiniAOD: `run`, `luminosityBlock`, `event`, and the packed branches that this package reads.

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

    iteritems_options: ClassVar[dict[str, Any]] = {"filter_branch": leaves_named(BRANCHES)}
    uproot_options: ClassVar[dict[str, Any]] = {"filter_name": list(BRANCHES)}

    def __init__(self, base_form: dict[str, Any], *arguments: Any, **options: Any) -> None:
        super().__init__(base_form, *arguments, **options)
        forms = dict(zip(self._form["fields"], self._form["contents"], strict=True))
        if numbers := forms.get("EventAuxiliary"):
            forms |= zip(numbers["fields"], numbers["contents"], strict=True)
        self._form |= {"fields": list(forms), "contents": list(forms.values())}
