"""How every numba kernel is compiled."""

import pickle
import signal
import threading
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from llvmlite import binding
from numba.core.registry import CPUDispatcher
from numba.core.types.misc import unliteral
from numba.extending import register_jitable

from coffea_pu import private

_CPU = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}".encode()
# numba notices a change only in a kernel's own file, and these are compiled into kernels of other files.
_SHARED = b"".join(
    Path(__file__).with_name(name).read_bytes() for name in ("jit.py", "simd.py", "tiles.py", "order.py")
)
_TAG = zlib.crc32(_CPU + _SHARED)
_ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_OPTIONS = {"nopython": True, "error_model": "numpy", "no_cfunc_wrapper": True}

inlined: Any = register_jitable(error_model="numpy", forceinline=True, no_cfunc_wrapper=True)
"""For a part of a loop's body. Python can call it too, and then it is plain numpy."""


class _Inner(CPUDispatcher):
    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """numba would compile it anew for each constant that it is given."""
        return super().get_call_template(tuple(map(unliteral, arguments)), keywords)

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        raise TypeError(f"Only a kernel can call {self.__name__}")


def inner(function: Callable[..., Any]) -> Any:
    """For a part of a kernel. It is cached within that kernel, and compiles faster than one that Python can call."""
    return _Inner(function, targetoptions=_OPTIONS | {"no_cpython_wrapper": True})


class _Kernel(CPUDispatcher):
    """What `numba.njit` makes, but it survives a cache file that is cut short, and lets Ctrl-C through."""

    _compiling = False

    def compile(self, signature: Any) -> Any:
        self._compiling = True
        try:
            return super().compile(signature)
        except (EOFError, pickle.UnpicklingError):
            private.forget_cached_code(self)
            return super().compile(signature)
        finally:
            self._compiling = False

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        """numba runs Python code as it builds the results, and loses an exception that a signal raises there.

        So a signal's handler waits until the call is over, unless the kernel is still being compiled.
        """
        if threading.current_thread() is not threading.main_thread():
            return super().__call__(*arguments, **options)
        handlers = {number: found for number in _ENDING_SIGNALS if callable(found := signal.getsignal(number))}
        waiting = []

        def hold(number: Any, frame: Any) -> None:
            if self._compiling:
                handlers[number](number, frame)
            else:
                waiting.append(number)

        try:
            for number in handlers:
                signal.signal(number, hold)
            return super().__call__(*arguments, **options)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
            for number in waiting:
                handlers[number](number, None)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk where there is a place for it."""
    # numba numbers a function's files without a lock. Unlike CPUs that start at once on a shared disk would swap them.
    function.__qualname__ += f"_{_TAG:x}"
    compiled = _Kernel(function, targetoptions=_OPTIONS | {"nogil": True})
    with suppress(RuntimeError):  # a read-only install and no home folder, as on many batch workers
        compiled.enable_caching()
    return compiled
