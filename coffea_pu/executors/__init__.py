"""Where a job's tasks run. Every choice is a `concurrent.futures` executor from loky or dask."""

import asyncio
import copy
import logging
import os
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, CancelledError, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import length_hint
from queue import Empty, SimpleQueue
from typing import Any

from coffea_pu import pickling
from coffea_pu.errors import InputError, PassingError, UserError
from coffea_pu.io import handles

NAMES = ("in-process", "processes", "dask", "slurm", "htcondor")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
WATCH_SECONDS = 5.0
SILENT_SECONDS = 45.0
"""The longest that a job waits without saying what for."""

_DASK_BUNDLE, _BUNDLE_SECONDS = 32, 30.0  # dask takes the driver several ms for a call
_DEATHS = 2  # calls in a row that kill every worker that they are tried on
_KEPT = "Finished work is kept: run the same command again to do the rest"
_LOST = "A worker died on {}, perhaps killed for its memory or its time limit. Each worker needs 2 GB."
Task = tuple[Any, ...]
log = logging.getLogger(__name__)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's error is a result, not a failure: dask would log a traceback for it."""
    try:
        return function(*arguments)
    except UserError as error:
        return copy.copy(error)  # without its traceback, which holds the chunk


def _opener() -> Callable[[bytes], tuple[list[Any], float] | str]:
    """What a worker is asked to call. A local function travels whole, so it runs where nothing else can be imported."""

    def run(parcel: bytes) -> tuple[list[Any], float] | str:
        import pickle
        import time

        try:
            function, tasks = pickle.loads(parcel)
        except (ImportError, AttributeError) as error:
            return str(error)
        start = time.monotonic()
        return [function(*task) for task in tasks], time.monotonic() - start

    return run


@dataclass(frozen=True)
class Pool:
    """Runs tasks, and hands each result to the driver as soon as it is there."""

    submit: Callable[..., Future[Any]] | None = None
    """None runs the tasks in this process."""
    window: Callable[[], int] = lambda: 1
    """How many calls to have under way: enough to keep the workers busy, and no more, so that memory stays flat."""
    watch: Callable[[], str] = lambda: ""
    """Called while nothing finishes. It says what the job waits for, or raises if nothing ever will finish."""
    killed: tuple[type[BaseException], ...] = ()
    """The errors of a call whose worker died, while the others live."""
    bundle: int = 1
    """The most tasks in one call."""

    def map(
        self,
        function: Callable[..., Any],
        tasks: Iterable[Task],
        small_results: bool = False,
        name: Callable[..., str] = lambda *task: "a task",
    ) -> Iterator[tuple[Any, Any]]:
        """Yield (task, result) in any order. Unreadable input gives an `InputError` as the result; all else raises.

        A task that meets a passing fault is put off until the others are done, and then tried once more. With
        `small_results`, a list's tasks may travel in bundles. `name` says which task a worker died on.
        """
        postponed: list[Task] = []
        faults: set[PassingError] = set()  # since the last success
        for last in (False, True):
            failed, bundle = None, self.bundle if small_results and not last else 1
            for task, result in self._results(function, iter(tasks), bundle, name):
                if isinstance(result, PassingError):
                    postponed.append(task)
                    faults.add(failed := result)
                    if len(faults) > self.window() + 1:
                        raise PassingError(f"{result} {_KEPT}.")
                    if len(postponed) == 1 and not last:
                        log.warning("%s That is tried again after the other work.", result)
                elif isinstance(result, UserError) and not isinstance(result, InputError):
                    raise result
                else:
                    faults.clear()
                    yield task, result
            if failed is not None and last:
                raise PassingError(f"{failed} {_KEPT}.")
            tasks, postponed = postponed, []

    def _results(
        self, function: Callable[..., Any], tasks: Iterator[Task], bundle: int, name: Callable[..., str]
    ) -> Iterator[tuple[Any, Any]]:
        if self.submit is None:
            yield from ((task, _attempt(function, *task)) for task in tasks)
            return
        pending: dict[Future[Any], list[Task]] = {}
        done: SimpleQueue[Future[Any]] = SimpleQueue()
        run, finished, seconds, deaths = _opener(), 0, 1e-9, 0
        try:
            while True:
                while len(pending) < (window := self.window()):
                    # Small at first, so that an error shows soon, and at last, so that the workers end together.
                    in_time = int(_BUNDLE_SECONDS * finished / seconds)
                    size = max(min(bundle, in_time, finished // window, length_hint(tasks) // window), 1)
                    if not (some := list(islice(tasks, size))):
                        break
                    future = self.submit(run, pickling.dumps((partial(_attempt, function), some)))
                    pending[future] = some
                    future.add_done_callback(done.put)
                if not pending:
                    return
                future = self._next(done)
                try:
                    (results, took), deaths = _opened(future.result()), 0
                except self.killed:
                    lost = _LOST.format(name(*pending[future][0]) + " or after it" * (len(pending[future]) > 1))
                    if (deaths := deaths + 1) > _DEATHS:
                        raise PassingError(f"{lost} {_KEPT}.") from None
                    results, took = [PassingError(lost)] * len(pending[future]), 0.0
                finished, seconds = finished + len(results), seconds + took
                yield from zip(pending.pop(future), results, strict=True)
        except (BrokenExecutor, CancelledError, asyncio.CancelledError) as error:
            self.watch()
            running = [name(*some[0]) for some in islice(pending.values(), max(self.window() // 2, 1))]
            where = " or ".join(running[:3] + ["another"] * (len(running) > 3)) or "its way to work"
            raise UserError(f"{_LOST.format(where)} {_KEPT}.") from error

    def _next(self, done: SimpleQueue[Future[Any]]) -> Future[Any]:
        start = spoke = time.monotonic()
        while True:
            try:
                return done.get(timeout=WATCH_SECONDS)
            except Empty:
                reason = self.watch() or "The workers are busy, or wait for their input."
            if time.monotonic() - spoke >= SILENT_SECONDS:
                spoke = time.monotonic()
                log.warning("Nothing has finished for %.0f s. %s", spoke - start, reason)


def _opened(answer: tuple[list[Any], float] | str) -> tuple[list[Any], float]:
    if isinstance(answer, str):
        raise UserError(
            f"A worker cannot load the job ({answer}). The workers need the driver's version of coffea-pu, and "
            "each module of your own that the job uses: install it there, or put its folder on their PYTHONPATH."
        )
    return answer


def choose(executor: Any, workers: int | None) -> Any:
    """The executor that a user's settings mean, checked."""
    if workers is not None and workers < 1:
        raise UserError(f"The number of workers must be at least 1, got {workers}")
    if executor is None:
        return "processes" if workers and workers > 1 else "in-process"
    if not isinstance(executor, str):
        if not hasattr(executor, "get_executor"):
            raise UserError(f"The executor must be a name, a scheduler's address or a dask Client, got {executor!r}")
        return executor
    # coffea's names for the first two
    name = {"iterative": "in-process", "futures": "processes"}.get(executor.lower(), executor.lower())
    if name in NAMES:
        return name
    if not executor.startswith(("tcp://", "tls://")):
        raise UserError(f"Unknown executor {executor!r}. Choose {', '.join(NAMES)}, or a tcp:// or tls:// address.")
    return executor


def _end_with(driver: int) -> None:
    """In a worker: leave when the driver is gone, even if it was killed and could tell nobody."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def shielded() -> Iterator[None]:
    """The threads and processes that start in this block never get Ctrl-C. The caller gets it after the block.

    A terminal signals every process of the job, but the driver alone must act: it saves the work and stops the
    workers. They inherit the blocked signal, which also covers the seconds in which they import their libraries.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


@contextmanager
def start(executor: Any, workers: int | None) -> Iterator[Pool]:
    """Start the workers, and stop them when the block ends, however it ends."""
    executor = choose(executor, workers)
    if executor == "in-process":
        try:
            yield Pool()
        finally:
            handles.close()
    elif executor == "processes":
        import loky

        count = workers or loky.cpu_count()
        # loky would take loading torch for a memory leak, and restart the worker.
        environment = ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"}
        processes = loky.ProcessPoolExecutor(count, initializer=_end_with, initargs=(os.getpid(),), env=environment)
        try:
            yield Pool(shielded()(processes.submit), lambda: 2 * count)  # loky starts its workers in `submit`
        finally:
            processes.shutdown(kill_workers=True)
    else:
        from distributed import KilledWorker

        from coffea_pu.executors import clusters, health

        with clusters.connect(executor, workers, ONE_THREAD) as (client, check):
            tasks, state = client.get_executor(pure=False), health.Health(client, check)
            try:
                yield Pool(
                    tasks.submit, lambda: 2 * max(state.threads(), 4), state.watch, (KilledWorker,), _DASK_BUNDLE
                )
            finally:
                if client.status == "running":
                    tasks.shutdown(wait=False)  # cancels what is pending, which matters on a cluster that lives on
