"""A model as one `.safetensors` file: weights, architecture, named features and how it was trained."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import safetensors.torch
import torch

from coffea_pu import __version__
from coffea_pu.errors import UserError
from coffea_pu.nn.architectures import ARCHITECTURES, KINDS, build
from coffea_pu.nn.features import FEATURES
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.network import Network
from coffea_pu.storage import atomic

FORMAT_VERSION = 2
BUNDLED = Path(__file__).parents[1] / "models"
_KEY = "coffea_pu"
_MAX_BYTES = 100_000_000
_ABOUT = {"architecture": dict, "training": dict}
"""What the description in a file of any format so far holds, beside its version."""


class _Damaged(ValueError):
    """A fault of a model file's bytes. No other error is blamed on the file."""


def path_of(name: str | Path) -> Path:
    """The file of a bundled model's name, or the file of that name."""
    bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
    path = bundled.get(name, Path(name)) if isinstance(name, str) else name
    if not path.is_file():
        raise UserError(f"{name}: no such model file. The bundled models are: {', '.join(bundled)}.")
    return path


@dataclass(frozen=True)
class Model:
    """A model file's bytes. Unlike a compiled network they can be pickled, so they are what travels to a worker."""

    data: bytes = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling a user's class or feature imports its module, which registers it on a worker.
        return _arrived, (self.data, *self.definitions)

    @property
    def definitions(self) -> list[Any]:
        """The code that its weights depend on: the network's class, and each feature's function."""
        computes = [FEATURES[name].compute for name in self.architecture.get("features", [])]
        return [KINDS[self.architecture["kind"]], *computes]

    @classmethod
    def of(cls, network: Network, architecture: Mapping[str, Any], training: Mapping[str, Any]) -> Self:
        about = {
            "format_version": FORMAT_VERSION,
            "package_version": __version__,
            "architecture": architecture,
            "features": _declared(network),
            "training": training,
        }
        tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in network.state_dict().items()}
        return cls(safetensors.torch.save(tensors, {_KEY: json.dumps(about)}))

    @classmethod
    def load(cls, name: str | Path) -> Self:
        """A bundled model by its name, or a file. Nothing in the file is run."""
        path = path_of(name)
        try:
            model = cls(_read(path))
            model.network()
        except UserError as error:
            raise UserError(f"{name}: {error}") from error
        except _Damaged as error:
            raise UserError(
                f"{name}: not a coffea-pu model, or a damaged one ({error}). "
                "Use a file from `coffea-pu train`; one from `export` is for ONNX Runtime or torch."
            ) from error
        return model

    def with_training(self, training: Mapping[str, Any]) -> Self:
        """The same weights in the same format, with another account of their training."""
        about = json.dumps(self.about | {"training": training})
        return type(self)(safetensors.torch.save(safetensors.torch.load(self.data), {_KEY: about}))

    def save(self, path: str | Path) -> None:
        with atomic(path) as scratch:
            scratch.write_bytes(self.data)

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.data).hexdigest()

    @cached_property
    def about(self) -> dict[str, Any]:
        """As stored: `format_version`, `package_version` (from format 2), `architecture`, `features` and `training`."""
        try:
            safetensors.deserialize(self.data)  # checks the layout; the library gives metadata only for a path
        except safetensors.SafetensorError as error:
            raise _Damaged(error) from error
        header = json.loads(self.data[8 : 8 + int.from_bytes(self.data[:8], "little")])
        try:
            about = json.loads((header.get("__metadata__") or {})[_KEY])
        except (KeyError, json.JSONDecodeError) as error:
            raise _Damaged("it has no readable description") from error
        _check_about(about)
        return about

    @property
    def version_1(self) -> bool:
        return self.about["format_version"] == 1

    @property
    def architecture(self) -> dict[str, Any]:
        stored = self.about["architecture"]
        return version_1.architecture(stored) if self.version_1 else stored

    @cached_property
    def columns(self) -> list[str]:
        """What the network needs in `batch.columns`."""
        return self.network().columns

    @cached_property
    def has_met_weights(self) -> bool:
        return self.network().has_met_weights

    def network(self) -> Network:
        """The network in eager PyTorch."""
        network = _without_weights(self.architecture)
        if not self.version_1 and _declared(network) != self.about.get("features"):
            raise _Damaged("its features are not those of its architecture")
        tensors = safetensors.torch.load(self.data)
        if self.version_1:
            tensors = {version_1.tensor_name(name): tensor for name, tensor in tensors.items()}
        if not all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in tensors.values()):
            raise _Damaged("its weights are not finite float32 numbers")
        if _shapes(tensors) != _shapes(network.state_dict()):
            raise _Damaged("its weights are not those of its architecture")
        network.load_state_dict(tensors, assign=True)
        return network


def _read(path: Path) -> bytes:
    try:
        if path.stat().st_size > _MAX_BYTES:
            raise _Damaged(f"it is larger than {_MAX_BYTES} bytes")
        return path.read_bytes()
    except OSError as error:
        raise UserError(f"cannot be read ({error.strerror})") from error


def _check_about(about: Any) -> None:
    if not isinstance(about, dict) or not isinstance(about.get("format_version"), int):
        raise _Damaged("it has no format version")
    if about["format_version"] > FORMAT_VERSION:
        raise UserError(f"model format {about['format_version']} is newer than this coffea-pu. Upgrade it.")
    for key, expected in _ABOUT.items():
        if not isinstance(about.get(key), expected):
            raise _Damaged(f"it has no {key}")
    if not isinstance(about["architecture"].get("kind"), str):
        raise _Damaged("its architecture has no kind")


def _without_weights(architecture: Mapping[str, Any]) -> Network:
    with torch.device("meta"):  # allocates nothing, whatever sizes the file claims
        try:
            return build(architecture)
        except UserError:
            raise
        except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
            # The stored settings are to blame only if sound ones work. If they do not, their error is raised.
            for sound in ARCHITECTURES.values():
                if sound["kind"] == architecture["kind"]:
                    build(sound)
            cause = str(error).partition("\n")[0]
            raise _Damaged(f"its architecture has settings that do not work: {cause}") from error


def _shapes(tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in tensors.items()}


def _declared(network: Network) -> dict[str, list[str]]:
    """Each feature's columns."""
    return {name: list(FEATURES[name].columns) for name in network.features.names}


def _arrived(data: bytes, *definitions: Any) -> Model:
    return Model(data)
