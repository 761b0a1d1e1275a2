"""Why a dask cluster finishes nothing."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from coffea_pu.errors import UserError

PAUSED_SECONDS = 20.0
_FRESH_SECONDS = 5.0


@dataclass
class Health:
    client: Any
    check: Callable[[], None]
    """Raises if no worker will ever come."""
    _threads: int = 0
    _counted: float = -math.inf
    _paused_since: float | None = None
    _seen: set[str] = field(default_factory=set)
    """The workers that have been there since a task last finished."""

    def _ask(self, question: Callable[[], Any]) -> Any:
        try:
            if self.client.status == "running":
                return question()
        except OSError:
            pass
        raise UserError(
            "The connection to the dask scheduler is lost. Finished work is kept: run the same command again."
        )

    def threads(self) -> int:
        """The workers' threads, as of a moment ago: asking for each task would cost the driver more than the task."""
        if time.monotonic() - self._counted > _FRESH_SECONDS:
            self._threads, self._counted = sum(self._ask(self.client.nthreads).values()), time.monotonic()
            self._paused_since = None  # this is asked only after a task has finished
            self._seen.clear()
        return self._threads

    def watch(self) -> str:
        """What the job waits for, if that is known."""
        self.check()
        # Not `scheduler_info`, which lists only five workers.
        present = self._ask(lambda: self.client.sync(self.client.scheduler.identity))["workers"]
        workers = present.values()
        self._seen.update(present)
        paused = [worker for worker in workers if worker["status"] == "paused"]
        if not paused or any(worker["metrics"].get("task_counts", {}).get("executing") for worker in workers):
            self._paused_since = None
        elif self._paused_since is None:
            self._paused_since = time.monotonic()
        elif time.monotonic() - self._paused_since >= PAUSED_SECONDS:
            used, limit = paused[0]["metrics"]["memory"] / 1e9, paused[0]["memory_limit"] / 1e9
            raise UserError(
                f"dask has paused {len(paused)} of {len(workers)} workers for their memory ({used:.2f} of {limit:.2f} "
                "GB), and nothing runs. Give each worker 2 GB, and start it with "
                "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE=False. Finished work is kept."
            )
        reasons = [] if workers else ["No worker is connected: they may be in the queue, or all gone."]
        if gone := len(self._seen - present.keys()):
            reasons.append(f"{gone} worker(s) have died meanwhile, perhaps killed for memory: each needs 2 GB.")
        return " ".join(reasons)
