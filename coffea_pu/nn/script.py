"""Compiling and saving with TorchScript, which is deprecated upstream."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from coffea_pu.deprecations import without_deprecations
from coffea_pu.errors import UserError
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place

_COMPILED: dict[tuple[str, torch.device], Any] = {}


def _script(module: torch.nn.Module) -> Any:
    """A user's feature or network that TorchScript cannot compile gets an error with the cause."""
    try:
        return torch.jit.script(module)
    except (RuntimeError, NameError, OSError, torch.jit.frontend.FrontendError) as error:
        if name := re.search(r"(?:name|Unknown type name) '([\w.]+)'", str(error)):
            cause = f"it evaluates annotations, and {name[1]} is not defined. Import it outside `if TYPE_CHECKING:`."
        elif re.search("Can't get source|could not get source", str(error)):
            cause = "it finds no source. Define features and networks in a module of your own, and import that."
        else:
            cause = str(error).strip()
        raise UserError(f"TorchScript cannot compile the network: {cause}") from error


def compiled(model: Model, device: torch.device) -> Any:
    """The model's network in TorchScript, compiled once in a process. A user's class runs as it is written."""
    key = (model.sha256, device)
    if key not in _COMPILED:
        network = model.network()
        place(network, device, training=False)
        with without_deprecations():
            _COMPILED[key] = _script(network) if type(network).__module__.startswith("coffea_pu.") else network
    return _COMPILED[key]


@contextmanager
def one_thread() -> Iterator[None]:
    """Batches are too small to gain from threads, and workers that each take every core slow one another."""
    threads = torch.get_num_threads()
    if threads > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if threads > 1:
            torch.set_num_threads(threads)


@contextmanager
def running() -> Iterator[None]:
    """The mode in which to call a compiled network. Its profiling passes cost more than they gain."""
    with one_thread(), torch.inference_mode(), torch.jit.optimized_execution(False):
        yield


def save(module: torch.nn.Module, path: Path, extra_files: dict[str, str]) -> None:
    with without_deprecations(), path.open("wb") as stream:
        torch.jit.save(_script(module.eval().requires_grad_(False)), stream, extra_files)
