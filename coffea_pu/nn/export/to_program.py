"""A model as a `torch.export` program of standard operators, for a torch that has no TorchScript."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import fx

from coffea_pu import private
from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn.export.tracing import CHECKED, ByName, exporting, trace
from coffea_pu.nn.model_file import Model


def write(model: Model, example: Mapping[str, Array], path: Path) -> list[str]:
    """Returns the names of the file's inputs: those of `example` that the network reads."""
    with exporting("torch.export"):
        program = trace(ByName(model), example)
        program.graph.eliminate_dead_code()
        if not _reads(program.graph, "tracker_eta"):
            example = {name: values for name, values in example.items() if name != "tracker_eta"}
            program = trace(ByName(model), example)
        _assert_checks(program.graph)
        for node in program.graph.nodes:
            node.meta = {key: node.meta[key] for key in ("val", "unbacked_bindings") if key in node.meta}  # no paths
        program.graph_module.recompile()
        with path.open("wb") as stream:
            torch.export.save(program, stream, extra_files={"about.json": json.dumps(model.about)})
    return list(example)


def _reads(graph: fx.Graph, name: str) -> bool:
    """Whether the values of this input are used, and not only its length or its type."""
    [given] = graph.find_nodes(op="placeholder", target=name)
    return any(isinstance(user.meta.get("val"), torch.Tensor) for user in given.users)


def _assert_checks(graph: fx.Graph) -> None:
    """Replace each `checked` by torch's own assertion, which raises its message as a `RuntimeError`."""
    for node in graph.find_nodes(op="call_function", target=CHECKED):
        values, faults, message = node.args
        with graph.inserting_before(node):
            sound = graph.call_function(torch.ops.aten.eq.Scalar, (faults, 0))
            sound.meta["val"] = faults.meta["val"] == 0
            graph.call_function(private.assertion_operator(), (sound, message)).meta["val"] = None
        node.replace_all_uses_with(values)
        graph.erase_node(node)
