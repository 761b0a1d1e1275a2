"""An ONNX file that CMSSW's wrapper can call: one event, as float32 arrays of shape [1, N]."""

from collections.abc import Iterable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.export.reference import WHOLE_NUMBERS
from coffea_pu.nn.export.tracing import PER_EVENT, ByName
from coffea_pu.nn.model_file import Model
from coffea_pu.record.labels import LV, PU, UNLABELLED

CONFIGURATION = "config.pbtxt"
_STAND_IN: dict[str, list[float]] = {
    "pt": [200.0, 200.0, 200.0, 1.0],
    "eta": [0.0, 0.05, 0.1, 0.15],
    "label": [LV, UNLABELLED, UNLABELLED, PU],
    "labelV1": [LV, UNLABELLED, UNLABELLED, PU],
    "charge": [1, 0, 0, 1],
    "dz": [0.0, 0.0, 0.0, 9.0],
}
"""A second event that goes with every call, so that no tensor is ever empty: ONNX Runtime 1.14 fails on some."""


class OneEvent(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.by_name = ByName(model)

    def forward(self, **inputs: Tensor) -> tuple[Tensor, ...]:
        count, added, flat = inputs["pt"].shape[1], len(_STAND_IN["pt"]), {}
        for name, values in inputs.items():
            both = torch.cat([values[0], values.new_tensor(_STAND_IN.get(name, [0] * added))])
            flat[name] = both.long() if name in WHOLE_NUMBERS else both
        found = self.by_name(**flat, counts=torch.tensor([count, added]))
        return tuple(
            weights.narrow(0, 0, count).unsqueeze(0) for weights in (found if isinstance(found, tuple) else [found])
        )


def first_event(arrays: Mapping[str, Array], count: int) -> dict[str, Array]:
    """Of flat inputs or outputs, whose first event has `count` particles."""
    return {name: values[None, :count].astype(np.float32) for name, values in arrays.items() if name not in PER_EVENT}


def triton_configuration(file_name: str, inputs: Iterable[str], outputs: Iterable[str]) -> str:
    def tensors(kind: str, names: Iterable[str]) -> str:
        lines = ",\n".join(f'  {{ name: "{name}" data_type: TYPE_FP32 dims: [ 1, -1 ] }}' for name in names)
        return f"{kind} [\n{lines}\n]\n"

    quoted = file_name.replace("\\", "\\\\").replace('"', '\\"')
    head = f'platform: "onnxruntime_onnx"\ndefault_model_filename: "{quoted}"\nmax_batch_size: 0\n'
    return head + tensors("input", inputs) + tensors("output", outputs)
