"""The compile cache, as batch workers meet it."""

import os
import subprocess
import sys

import pytest

WORKER = """
import numpy as np
from coffea_pu.physics.matching import _nearest
zero, one = np.zeros(1), np.ones(1)
print(_nearest(np.arange(1), zero, zero, np.arange(2), one, zero, zero, 0.1, 0.0), len(_nearest.stats.cache_hits))
"""
OTHER_CPU = "from llvmlite import binding; binding.get_host_cpu_name = lambda: 'generic'"
SMALL = """
import os, pathlib
from coffea_pu.kernels.jit import kernel

def call():
    @kernel
    def double(x):
        return 2 * x
    assert double(2) == 4
    print("cached" if double.stats.cache_hits else "compiled")

def cut_and_call():
    call(), call()
    for pattern in ("*.nbi", "*.nbc"):
        for share in (0, 0.02, 0.7):
            [path] = pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob(pattern)
            os.truncate(path, int(share * path.stat().st_size))
            call(), call()
"""
INTERRUPTED = """
import ctypes, signal
import numpy as np
from coffea_pu.kernels.jit import kernel

signal.signal(signal.SIGINT, signal.default_int_handler)
send = ctypes.CDLL(None)["raise"]
send.argtypes = [ctypes.c_int]

@kernel
def interrupted(number):
    send(number)
    return {}

try:
    interrupted(int(signal.SIGINT))
except BaseException as error:
    print(type(error).__name__)
"""


def start(cache, code=WORKER):
    """A worker whose only place for compiled code is `cache`, as under a read-only install."""
    environment = {"NUMBA_CACHE_DIR": str(cache), "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    return subprocess.Popen(
        [sys.executable, "-c", code], env=os.environ | environment, stdout=subprocess.PIPE, text=True
    )


def test_workers_that_start_at_once_fill_a_cache_in_which_each_kind_of_cpu_has_its_own_files(tmp_path):
    workers = [start(tmp_path), start(tmp_path), start(tmp_path, OTHER_CPU + WORKER)]
    assert all(worker.communicate()[0].startswith("[0]") for worker in workers)
    assert len(list(tmp_path.rglob("*.nbi"))) == len(list(tmp_path.rglob("*.nbc"))) == 2
    assert start(tmp_path).communicate()[0] == "[0] 1\n"


def test_a_cache_file_that_is_cut_short_is_compiled_again_and_mended(tmp_path):
    (tmp_path / "small.py").write_text(SMALL)
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import small; small.cut_and_call()"
    assert start(tmp_path / "cache", code).communicate()[0].split() == ["compiled", "cached"] * 7


@pytest.mark.parametrize("results", ["np.ones(1)", "np.ones(1), np.ones(1), np.ones(1)"])
def test_an_interrupt_inside_a_kernel_is_an_interrupt(tmp_path, results):
    assert start(tmp_path, INTERRUPTED.format(results)).communicate()[0] == "KeyboardInterrupt\n"


def test_a_worker_with_no_place_for_a_cache_compiles_anew(tmp_path):
    (tmp_path / "file").touch()
    assert start(tmp_path / "file/cache").communicate()[0] == "[0] 0\n"
