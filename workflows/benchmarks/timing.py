"""How the benchmarks take a time, and a peak of memory."""

import contextlib
import gc
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import psutil

COMMAND = [sys.executable, "-m", "coffea_pu.cli"]


def best_of(
    rivals: Mapping[str, Callable[[], Any]], rounds: int = 3, clock: Callable[[], float] = time.process_time
) -> dict[str, float]:
    """The least seconds of each. They take turns, so that a slow spell of the machine hits all alike."""
    best = dict.fromkeys(rivals, float("inf"))
    for _ in range(rounds):
        for name, call in rivals.items():
            if best[name] > 0.5:  # so that no long call pays for another's garbage; a short one is spared the wait
                gc.collect()
            start = clock()
            call()
            best[name] = min(best[name], clock() - start)
    return best


class Usage(NamedTuple):
    seconds: float
    driver_gb: float
    worker_gb: float


def measure(command: Sequence[Any]) -> Usage:
    """A command's wall time, its peak resident memory, and that of its largest child."""
    start, peaks = time.perf_counter(), [0, 0]
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL) as process:
        driver = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, StopIteration):
                for member in (driver, *driver.children(recursive=True)):
                    peaks[member is not driver] = max(peaks[member is not driver], _high_water(member))
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(0.2)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Usage(time.perf_counter() - start, peaks[0] / 1e9, peaks[1] / 1e9)


def _high_water(process: psutil.Process) -> int:
    """Linux keeps the peak itself, so none is missed between two looks."""
    if not psutil.LINUX:
        return process.memory_info().rss
    with open(f"/proc/{process.pid}/status") as status:  # noqa: PTH123
        return 1024 * next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
