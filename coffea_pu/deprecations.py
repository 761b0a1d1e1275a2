"""The warnings that torch and PyTorch Geometric give of their own code, which no user can act on."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_TEXTS = (
    r"`torch\.jit\.\w+` is (deprecated|not supported in Python 3\.14)",
    r"Failing to pass a value to the 'type_params' parameter of 'typing\._eval_type'",
    r"Sparse CSR tensor support is in beta state",
    r"Sparse invariant checks are implicitly disabled",
)
_LOCK = threading.RLock()  # the filters are the process's, not the thread's


@contextmanager
def without_deprecations() -> Iterator[None]:
    with _LOCK, warnings.catch_warnings():
        for text in _TEXTS:
            warnings.filterwarnings("ignore", text)
        yield
