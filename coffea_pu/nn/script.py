"""Compiling and saving with TorchScript, which is deprecated upstream."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place

_COMPILED: dict[tuple[str, torch.device], Any] = {}
_LOCK = threading.Lock()


@contextmanager
def _without_deprecation() -> Iterator[None]:
    with _LOCK, warnings.catch_warnings():
        warnings.filterwarnings("ignore", r".*torch\.jit\..*(deprecated|not supported)")
        yield


def compiled(model: Model, device: torch.device) -> Any:
    """The model's network in TorchScript, compiled once in a process."""
    key = (model.sha256, device)
    if key not in _COMPILED:
        network = model.network()
        place(network, device, training=False)
        with _without_deprecation():
            _COMPILED[key] = torch.jit.script(network)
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
    with _without_deprecation(), path.open("wb") as stream:
        torch.jit.save(torch.jit.script(module.eval().requires_grad_(False)), stream, extra_files)
