"""The compile cache, as batch workers meet it."""

import os
import subprocess
import sys

WORKER = """
import numpy as np
from coffea_pu.physics.matching import _nearest
zero, one = np.zeros(1), np.ones(1)
print(_nearest(np.arange(1), zero, zero, np.arange(2), one, zero, zero, 0.1, 0.0), len(_nearest.stats.cache_hits))
"""
OTHER_CPU = "from llvmlite import binding; binding.get_host_cpu_name = lambda: 'generic'"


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


def test_a_worker_with_no_place_for_a_cache_compiles_anew(tmp_path):
    (tmp_path / "file").touch()
    assert start(tmp_path / "file/cache").communicate()[0] == "[0] 0\n"
