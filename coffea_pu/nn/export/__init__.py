"""A model as a file that runs without this package: ONNX, TorchScript or a `torch.export` program."""

from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.nn.export import reference
from coffea_pu.nn.model_file import Model
from coffea_pu.storage import atomic, require_new

_WRITERS = {".onnx": "to_onnx", ".pt": "to_torchscript", ".pt2": "to_program"}
"""By suffix, the module that writes it. Each is imported when needed, since their libraries take seconds."""


def export(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a model as a file that runs without this package, does its own neighbour search, and takes many events.

    Beside it goes `OUTPUT.reference.npz`: a few events as the file's inputs, and the `weights` that it must give,
    with `met_weights` if the model has those.

    Args:
        model: A bundled model's name, or a file from `train`.
        output: The file to write: `.onnx` for ONNX, `.pt` for TorchScript, or `.pt2` for a `torch.export` program.
        overwrite: Replace both files if they exist.

    Example:
        >>> pu.export("default", "exported.pt").name
        'exported.pt'
    """
    if (suffix := Path(output).suffix.lower()) not in _WRITERS:
        raise UserError(f"{output}: the name must end in .onnx (ONNX), .pt (TorchScript) or .pt2 (torch.export).")
    loaded = Model.load(model)
    beside = reference_path(output)
    for path in (output, beside):
        require_new(path, overwrite, [model])
    inputs = reference.inputs(loaded)
    weights = reference.weights(loaded, inputs)
    with atomic(output) as scratch, atomic(beside) as reference_scratch:
        try:
            read = import_module(f"{__name__}.{_WRITERS[suffix]}").write(loaded, inputs, scratch)
        except UserError as error:
            raise UserError(f"{model}: {error}") from error
        with reference_scratch.open("wb") as stream:
            np.savez(stream, **dict[str, Any](weights | {name: inputs[name] for name in read}))
    return Path(output)


def reference_path(output: str | Path) -> Path:
    return Path(f"{output}.reference.npz")
