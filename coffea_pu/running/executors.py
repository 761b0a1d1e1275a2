"""Where a job's tasks run. Every choice is a `concurrent.futures` executor from loky or dask."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, CancelledError, Future, wait
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

from coffea_pu.errors import InputError, UserError

NAMES = ("in-process", "processes", "dask", "slurm", "htcondor")
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_WATCH_SECONDS = 10
_LOST = (
    "A worker died, perhaps killed for its memory or its time limit. Finished work is kept: "
    "run the same command again to do the rest, with a smaller --chunksize if memory was the cause."
)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """A user's error is a result, not a failure: dask would log a traceback for it."""
    try:
        return function(*arguments)
    except UserError as error:
        return type(error)(str(error))


@dataclass(frozen=True)
class Pool:
    """Runs tasks, and hands each result to the driver as soon as it is there."""

    submit: Callable[..., Future[Any]] | None = None
    """None runs the tasks in this process."""
    window: Callable[[], int] = lambda: 1
    """How many tasks to have under way: enough to keep the workers busy, and no more, so that memory stays flat."""
    watch: Callable[[], None] = lambda: None
    """Called while nothing finishes; raises if nothing ever will."""
    lost: tuple[type[BaseException], ...] = (BrokenExecutor, CancelledError)

    def map(self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
        """Yield (task, result) in any order. Unreadable input gives an `InputError` as the result; all else raises."""
        for task, result in self._results(function, iter(tasks)):
            if isinstance(result, UserError) and not isinstance(result, InputError):
                raise result
            yield task, result

    def _results(self, function: Callable[..., Any], tasks: Iterator[tuple[Any, ...]]) -> Iterator[tuple[Any, Any]]:
        if self.submit is None:
            yield from ((task, _attempt(function, *task)) for task in tasks)
            return
        pending: dict[Future[Any], tuple[Any, ...]] = {}
        try:
            while True:
                for task in islice(tasks, max(self.window() - len(pending), 0)):
                    pending[self.submit(_attempt, function, *task)] = task
                if not pending:
                    return
                done = wait(pending, _WATCH_SECONDS, FIRST_COMPLETED).done
                if not done:
                    self.watch()
                for future in done:
                    yield pending.pop(future), future.result()
        except self.lost as error:
            raise UserError(_LOST) from error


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


@contextmanager
def start(executor: Any, workers: int | None) -> Iterator[Pool]:
    """Start the workers, and stop them when the block ends, however it ends."""
    executor = choose(executor, workers)
    if executor == "in-process":
        yield Pool()
    elif executor == "processes":
        import loky

        count = workers or loky.cpu_count()
        # The timeout also ends the workers of a driver that was killed.
        # loky would take loading torch for a memory leak, and restart the worker.
        processes = loky.ProcessPoolExecutor(count, timeout=30, env=ONE_THREAD | {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e12"})
        try:
            yield Pool(processes.submit, lambda: 2 * count)
        finally:
            processes.shutdown(kill_workers=True)
    else:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        from coffea_pu.running import clusters

        with clusters.connect(executor, workers, ONE_THREAD) as (client, watch):
            tasks = client.get_executor(pure=False)
            try:
                lost = (KilledWorker, CancelledError, FutureCancelledError)
                yield Pool(tasks.submit, lambda: 3 * max(sum(client.nthreads().values()), 4), watch, lost)
            finally:
                tasks.shutdown(wait=False)  # cancels what is pending, which matters on a cluster that lives on
