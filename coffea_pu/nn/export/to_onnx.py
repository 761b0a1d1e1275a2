"""A model as an ONNX file of standard operators, traced from the network's own code."""

import json
import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from io import StringIO
from pathlib import Path

import onnx
import torch
from onnxscript import ir
from torch import Tensor, nn

from coffea_pu.errors import UserError
from coffea_pu.neighbours import Array
from coffea_pu.nn.export.onnx_operators import MESSAGE, OPSET, TRANSLATIONS
from coffea_pu.nn.export.standalone import Standalone
from coffea_pu.nn.export.tiled import use_tiles
from coffea_pu.nn.model_file import Model

_PER_EVENT = ("counts", "tracker_eta")
_IR_VERSION = 8  # the oldest that has the operator set, so that an experiment's older runtime opens the file


class ByName(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.standalone = Standalone(model)
        use_tiles(self.standalone.network)

    def forward(self, inputs: dict[str, Tensor]) -> Tensor:
        columns = dict(inputs)
        pt, eta, phi, label, counts, extent = (columns.pop(name) for name in ("pt", "eta", "phi", "label", *_PER_EVENT))
        return self.standalone(pt, eta, phi, label, columns, counts, extent)


def write(model: Model, example: Mapping[str, Array], path: Path) -> list[str]:
    """Returns the names of the file's inputs: those of `example` that the network reads."""
    particles, events = torch.export.Dim("particles"), torch.export.Dim("events")
    with _quietly():
        try:
            traced = torch.export.export(
                ByName(model).eval().requires_grad_(False),
                ({name: torch.from_numpy(values) for name, values in example.items()},),
                dynamic_shapes=({name: {0: events if name in _PER_EVENT else particles} for name in example},),
            )
            program = torch.onnx.export(
                traced,
                input_names=list(example),
                output_names=["weights"],
                opset_version=OPSET,
                custom_translation_table=TRANSLATIONS,
                verbose=False,
            )
            assert program is not None
            exported = _finished(program.model, model)
            onnx.checker.check_model(exported, full_check=True)
        except Exception as error:  # whatever torch cannot trace or translate, in a network of any origin
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise UserError(f"its network has no ONNX form ({cause}). Export it as TorchScript (.pt).") from error
    path.write_bytes(exported.SerializeToString())
    return [value.name for value in exported.graph.input]


def _finished(exported: ir.Model, model: Model) -> onnx.ModelProto:
    graph = exported.graph
    for value in [value for value in graph.inputs if value.name == "tracker_eta" and not value.uses()]:
        graph.inputs.remove(value)
    for value in [*graph.inputs, *graph.outputs]:
        value.shape = ir.Shape(["events" if value.name in _PER_EVENT else "particles"])
    for number, node in enumerate(graph):
        node.metadata_props.clear()  # stack traces, with this machine's paths
        if MESSAGE in node.meta:
            node.name = f"{node.meta[MESSAGE]} (check {number})"
    for value in [*graph.inputs, *graph.initializers.values(), *(value for node in graph for value in node.outputs)]:
        value.metadata_props.clear()
    graph.metadata_props.clear()
    exported.metadata_props["coffea_pu"] = json.dumps(model.about)
    exported.ir_version = _IR_VERSION
    return ir.to_proto(exported)


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on its own internals."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(before)
