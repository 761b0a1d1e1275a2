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
from coffea_pu.nn.architectures import KINDS, build
from coffea_pu.nn.features import FEATURES
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.network import Network
from coffea_pu.storage import atomic

FORMAT_VERSION = 2
BUNDLED = Path(__file__).parents[1] / "models"
_KEY = "coffea_pu"
_MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Model:
    """A model file's bytes. Unlike a compiled network they can be pickled, so they are what travels to a worker."""

    data: bytes = field(repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling a user's class or feature imports its module, which registers it on a worker.
        computes = [FEATURES[name].compute for name in self.architecture.get("features", [])]
        return _arrived, (self.data, KINDS[self.architecture["kind"]], computes)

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
        bundled = {path.stem: path for path in sorted(BUNDLED.glob("*.safetensors"))}
        path = bundled.get(name, Path(name)) if isinstance(name, str) else name
        if not path.is_file():
            raise UserError(f"{name}: no such model file. The bundled models are: {', '.join(bundled)}.")
        try:
            if path.stat().st_size > _MAX_BYTES:
                raise ValueError(f"it is larger than {_MAX_BYTES} bytes")
            model = cls(path.read_bytes())
            version = model.about["format_version"]
            if version <= FORMAT_VERSION:
                model.network()
                return model
        except UserError as error:
            raise UserError(f"{name}: {error}") from error
        except Exception as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
            raise UserError(
                f"{name}: not a coffea-pu model, or a damaged one ({cause}). "
                "Use a file from `coffea-pu train`; one from `export` is for ONNX Runtime or torch."
            ) from error
        raise UserError(f"{name}: model format {version} is newer than this coffea-pu. Upgrade it.")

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
        safetensors.torch.load(self.data)  # checks the layout; the library gives metadata only for a path
        header = json.loads(self.data[8 : 8 + int.from_bytes(self.data[:8], "little")])
        return json.loads(header["__metadata__"][_KEY])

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

    def network(self) -> Network:
        """The network in eager PyTorch."""
        tensors = safetensors.torch.load(self.data)
        if not all(tensor.dtype == torch.float32 and tensor.isfinite().all() for tensor in tensors.values()):
            raise ValueError("its weights are not finite float32 numbers")
        with torch.device("meta"):  # allocates nothing, whatever sizes the file claims
            network = build(self.architecture)
        if self.version_1:
            tensors = {version_1.tensor_name(name): tensor for name, tensor in tensors.items()}
        elif _declared(network) != self.about["features"]:
            raise ValueError("its features are not those of its architecture")
        network.load_state_dict(tensors, assign=True)
        return network


def _declared(network: Network) -> dict[str, list[str]]:
    """Each feature's columns."""
    return {name: list(FEATURES[name].columns) for name in network.features.names}


def _arrived(data: bytes, *definitions: Any) -> Model:
    return Model(data)
