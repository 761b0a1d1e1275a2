"""How every numba kernel is compiled."""

import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core.registry import CPUDispatcher
from numba.extending import register_jitable

from coffea_pu import private

_CPU = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}".encode()
# numba notices a change only in a kernel's own file, and these are compiled into kernels of other files.
_SHARED = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "tiles.py"))
_TAG = zlib.crc32(_CPU + _SHARED)

inner: Any = register_jitable(error_model="numpy", forceinline=False)
"""For a part of a kernel. It is cached within that kernel, and compiles faster than one that Python can call."""

inlined: Any = register_jitable(error_model="numpy", forceinline=True)
"""The same, for a part of a loop's body."""


class _Kernel(CPUDispatcher):
    """What `numba.njit` makes, but it survives a cache file that is cut short, and lets Ctrl-C through."""

    def compile(self, signature: Any) -> Any:
        try:
            return super().compile(signature)
        except (EOFError, pickle.UnpicklingError):
            private.forget_cached_code(self)
            return super().compile(signature)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().__call__(*arguments, **options)
        except SystemError as error:
            # A signal is handled as numba builds the results. numba goes on, and Python wraps the stray exception.
            cause: BaseException | None = error
            while isinstance(cause, SystemError):
                cause = cause.__cause__
            if isinstance(cause, KeyboardInterrupt):
                raise cause from None
            raise


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk where there is a place for it."""
    # numba numbers a function's files without a lock. Unlike CPUs that start at once on a shared disk would swap them.
    function.__qualname__ += f"_{_TAG:x}"
    compiled = _Kernel(function, targetoptions={"nopython": True, "nogil": True, "error_model": "numpy"})
    with suppress(RuntimeError):  # a read-only install and no home folder, as on many batch workers
        compiled.enable_caching()
    return compiled
