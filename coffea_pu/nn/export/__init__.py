"""A model as a file that runs without this package: ONNX or TorchScript."""

from pathlib import Path
from typing import Any

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.nn.export import reference, to_torchscript
from coffea_pu.nn.model_file import Model
from coffea_pu.storage import atomic, require_new


def export(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a model as ONNX or TorchScript, with its neighbour search inside. Both take many events at once.

    Beside it goes `OUTPUT.reference.npz`: a few events as the file's inputs, and the `weights` that it must give.

    Args:
        model: A bundled model's name, or a file from `train`.
        output: The file to write: ONNX if its name ends in `.onnx`, and otherwise TorchScript.
        overwrite: Replace both files if they exist.

    Example:
        >>> pu.export("default", "exported.pt").name
        'exported.pt'
    """
    loaded, beside = Model.load(model), reference_path(output)
    for path in (output, beside):
        require_new(path, overwrite)
    inputs = reference.inputs(loaded)
    weights = reference.weights(loaded, inputs)
    with atomic(output) as scratch, atomic(beside) as reference_scratch:
        if Path(output).suffix.lower() == ".onnx":
            from coffea_pu.nn.export import to_onnx  # its libraries take seconds to import

            try:
                inputs = {name: inputs[name] for name in to_onnx.write(loaded, inputs, scratch)}
            except UserError as error:
                raise UserError(f"{model}: {error}") from error
        else:
            to_torchscript.write(loaded, scratch)
        with reference_scratch.open("wb") as stream:
            np.savez(stream, weights=weights, **dict[str, Any](inputs))
    return Path(output)


def reference_path(output: str | Path) -> Path:
    return Path(f"{output}.reference.npz")
