"""A model as a file that runs without this package: ONNX, TorchScript or a `torch.export` program."""

from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.nn.export import cmssw as for_cmssw
from coffea_pu.nn.export import reference
from coffea_pu.nn.model_file import Model
from coffea_pu.storage import atomic, require_new

_WRITERS = {".onnx": "to_onnx", ".pt": "to_torchscript", ".pt2": "to_program"}
"""By suffix, the module that writes it. Each is imported when needed, since their libraries take seconds."""


def export(model: str | Path, output: str | Path, *, cmssw: bool = False, overwrite: bool = False) -> Path:
    """Write a model as a file that runs without this package, does its own neighbour search, and takes many events.

    Beside it goes `OUTPUT.reference.npz`: a few events as the file's inputs, and the `weights` that it must give,
    with `met_weights` if the model has those.

    Args:
        model: A bundled model's name, or a file from `train`.
        output: The file to write: `.onnx` for ONNX, `.pt` for TorchScript, or `.pt2` for a `torch.export` program.
        cmssw: Write the ONNX file that CMSSW's wrapper can call, with Triton's `config.pbtxt` beside it. It takes one
            event a call, as float32 arrays of shape [1, N].
        overwrite: Replace these files if they exist.

    Example:
        >>> pu.export("default", "exported.pt").name
        'exported.pt'
    """
    if (suffix := Path(output).suffix.lower()) not in _WRITERS:
        raise UserError(f"{output}: the name must end in .onnx (ONNX), .pt (TorchScript) or .pt2 (torch.export).")
    if cmssw and suffix != ".onnx":
        raise UserError(f"{output}: the file for CMSSW is ONNX, so its name must end in .onnx.")
    loaded = Model.load(model)
    paths = [Path(output), reference_path(output), *[Path(output).with_name(for_cmssw.CONFIGURATION)] * cmssw]
    for path in paths:
        require_new(path, overwrite, [model])
    inputs = reference.inputs(loaded)
    weights = reference.weights(loaded, inputs)
    if cmssw:
        inputs, weights = (for_cmssw.first_event(each, inputs["counts"][0]) for each in (inputs, weights))
    with ExitStack() as stack:
        scratch, reference_scratch, *configuration = (stack.enter_context(atomic(path)) for path in paths)
        try:
            read = import_module(f"{__name__}.{_WRITERS[suffix]}").write(loaded, inputs, scratch)
        except UserError as error:
            raise UserError(f"{model}: {error}") from error
        for path in configuration:
            path.write_text(for_cmssw.triton_configuration(Path(output).name, read, weights), "utf-8")
        with reference_scratch.open("wb") as stream:
            np.savez(stream, **dict[str, Any](weights | {name: inputs[name] for name in read}))
    return Path(output)


def reference_path(output: str | Path) -> Path:
    return Path(f"{output}.reference.npz")
