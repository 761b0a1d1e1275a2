"""The ONNX files in ONNX Runtime on one core, one event a call, beside the package's weights."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

import coffea_pu as pu
from coffea_pu.record.particles import Array
from workflows.benchmarks.inputs import Inputs
from workflows.benchmarks.timing import best_of
from workflows.markdown import table

_MODELS, _TIMED, _COMPARED = ("default", "paper"), 10, 500
_FILES = {
    "CMS collisions, MiniAOD": "miniaod_2015_singlemuon",
    "CMS simulation, MiniAOD": "miniaod_ul_mc_2",
    "CMS PFNano": "pfnano",
    "Delphes CMS, pileup 60": "delphes_cms_eflow_pu60",
    "Delphes ATLAS, pileup 50": "delphes_atlas_pfcandidates_pu50",
    "Delphes Phase II, pileup 140": "delphes_phase2_filtered_truth",
}


def _arrays(session: Any, events: pu.Events) -> dict[str, Array]:
    given = events.flat.columns | {"label": events.label, "counts": events.flat.counts}
    absent = np.full(len(events.label), np.nan)
    return {
        each.name: np.asarray(given.get(each.name, absent), np.int64 if "int64" in each.type else np.float32)
        for each in session.get_inputs()
    }


def session_of(model: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        return onnxruntime.InferenceSession(pu.export(model, Path(folder, "model.onnx")), options)


def one_event_a_call(session: Any, events: pu.Events) -> Callable[[], Array]:
    calls = [_arrays(session, events[number]) for number in range(len(events))]
    return lambda: np.concatenate([session.run(None, arrays)[0] for arrays in calls])


def onnx(inputs: Inputs) -> Iterator[str]:
    if inputs.data is None:
        return
    sessions, rows = {model: session_of(model) for model in _MODELS}, []
    for name, file in _FILES.items():
        events = pu.read(inputs.data / f"{file}.root", 0, _COMPARED)
        worst = max(
            np.abs(one_event_a_call(session, events)() - events.flat_weights(pu.GNN(model)(events))).max()
            for model, session in sessions.items()
        )
        timed = {model: one_event_a_call(session, events[:_TIMED]) for model, session in sessions.items()}
        cells = [f"{1000 * seconds / min(len(events), _TIMED):.1f}" for seconds in best_of(timed, 5).values()]
        rows.append([name, f"{events.flat.counts.mean():,.0f}", *cells, f"{worst:.0e}"])
    yield table(["ONNX Runtime, ms an event", "Particles", *(f"`{m}`" for m in _MODELS), "Largest difference"], rows)
