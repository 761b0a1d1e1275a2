"""How every numba kernel is compiled."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.extending import register_jitable

_CPU = f"{binding.get_host_cpu_name()} {binding.get_host_cpu_features().flatten()}".encode()
# numba notices a change only in a kernel's own file, and these are compiled into kernels of other files.
_SHARED = b"".join(Path(__file__).with_name(name).read_bytes() for name in ("simd.py", "tiles.py"))
_TAG = zlib.crc32(_CPU + _SHARED)

inner: Any = register_jitable(error_model="numpy", forceinline=False)
"""For a part of a kernel. It is cached within that kernel, and compiles faster than one that Python can call."""

inlined: Any = register_jitable(error_model="numpy", forceinline=True)
"""The same, for a part of a loop's body."""


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use, and keep the result on disk where there is a place for it."""
    # numba numbers a function's files without a lock. Unlike CPUs that start at once on a shared disk would swap them.
    function.__qualname__ += f"_{_TAG:x}"
    try:
        return numba.njit(cache=True, nogil=True, error_model="numpy")(function)
    except RuntimeError:  # a read-only install and no home folder, as on many batch workers
        return numba.njit(nogil=True, error_model="numpy")(function)
