"""A model as an ONNX file of standard operators, traced from the network's own code."""

import json
from collections.abc import Mapping
from pathlib import Path

import onnx
import torch
from onnxscript import ir

from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.export.cmssw import OneEvent
from coffea_pu.nn.export.onnx_operators import MESSAGE, OPSET, TRANSLATIONS
from coffea_pu.nn.export.reference import outputs
from coffea_pu.nn.export.tracing import PER_EVENT, ByName, exporting, trace
from coffea_pu.nn.model_file import Model

_IR_VERSION = 8  # the oldest that has the operator set, so that an experiment's older runtime opens the file


def write(model: Model, example: Mapping[str, Array], path: Path) -> list[str]:
    """Returns the names of the file's inputs: those of `example` that the network reads.

    If those have two dimensions, the file is that for CMSSW.
    """
    one_event = example["pt"].ndim == 2
    with exporting("ONNX"):
        program = torch.onnx.export(
            trace(OneEvent(model) if one_event else ByName(model), example),
            input_names=list(example),
            output_names=outputs(model),
            opset_version=OPSET,
            custom_translation_table=TRANSLATIONS,
            verbose=False,
        )
        assert program is not None
        exported = _finished(program.model, model, one_event)
        onnx.checker.check_model(exported, full_check=True)
    path.write_bytes(exported.SerializeToString())
    return [value.name for value in exported.graph.input]


def _finished(exported: ir.Model, model: Model, one_event: bool) -> onnx.ModelProto:
    graph = exported.graph
    for value in [value for value in graph.inputs if value.name == "tracker_eta" and not value.uses()]:
        graph.inputs.remove(value)
    for value in [*graph.inputs, *graph.outputs]:
        value.shape = ir.Shape([*[1] * one_event, "events" if value.name in PER_EVENT else "particles"])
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
