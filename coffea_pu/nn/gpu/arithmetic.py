"""torch's process-wide settings that decide a network's last digits. The user's own are put back afterwards."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Any

import torch

Setting = Callable[[], AbstractContextManager[None]]


def _shared_by_threads(setting: Setting) -> Setting:
    """The first thread to enter makes the setting, and the last to leave undoes it."""
    lock = threading.Lock()
    undo = ExitStack()
    users = 0

    @wraps(setting)
    def shared() -> Iterator[None]:
        nonlocal users
        with lock:
            if users == 0:
                undo.enter_context(setting())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if users == 0:
                    undo.close()

    return contextmanager(shared)


@_shared_by_threads
@contextmanager
def full_precision() -> Iterator[None]:
    """Multiply matrices in float32. TF32 keeps ten bits of each factor, which moves some weights by up to 0.02.

    torch has an older and a newer API for this, and raises an error where they disagree. So both are set.
    """
    backends: list[Any] = [torch.backends.cuda.matmul, torch.backends.mkldnn.matmul]  # type: ignore[attr-defined]
    newer = [_own_precision(backend) for backend in backends]
    for backend in backends:
        backend.fp32_precision = "ieee"  # or else the older setting may refuse to be read
    older = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("highest")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(older)
        for backend, precision in zip(backends, newer, strict=True):
            backend.fp32_precision = precision


def _own_precision(backend: Any) -> str:
    """A backend's setting, or "none" if it follows `torch.backends.fp32_precision`. torch shows only the outcome."""
    shown = backend.fp32_precision
    backend.fp32_precision = "none"
    return "none" if backend.fp32_precision == shown else shown


@_shared_by_threads
@contextmanager
def deterministic() -> Iterator[None]:
    """Add floats in a fixed order, where a GPU's atomic additions would round differently in each run.

    A user's network may use an operation that has no such form. It then gets torch's warning, and runs.
    """
    enabled = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    torch.use_deterministic_algorithms(True, warn_only=warn_only or not enabled)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(enabled, warn_only=warn_only)
