"""Keeping a number of batch jobs alive. dask's own `adapt` never replaces a job that holds several processes."""

import itertools
import logging
import subprocess
import threading
from collections.abc import Callable
from typing import Any

from distributed import SchedulerPlugin

from coffea_pu import private
from coffea_pu.errors import UserError

POLL_SECONDS = 8.0
_FAILED_ROUNDS = 2
log = logging.getLogger(__name__)


class Supervisor(SchedulerPlugin):
    """A thread that replaces each job that has left the queue, for whatever reason, until none can start a worker."""

    def __init__(self, cluster: Any, system: str, jobs: int, list_jobs: list[str]) -> None:
        self._cluster, self._system, self._jobs, self._list_jobs = cluster, system, jobs, list_jobs
        self._names = (f"coffea-pu-{number}" for number in itertools.count())
        self._worked: set[str] = set()
        self._failed, self._failure = 0, ""
        self._stopping, self._thread = threading.Event(), threading.Thread(target=self._run, daemon=True)
        self.on_failure: Callable[[], None] = lambda: None

    def __enter__(self) -> Supervisor:
        self._cluster.scheduler.add_plugin(self)
        try:
            self._cluster.sync(self._replace, [])
        except RuntimeError as error:
            raise UserError(f"{self._system} did not accept the job. See it with --dry-run.\n{error}") from error
        self._thread.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._stopping.set()
        self._thread.join()

    def check(self) -> None:
        """Jobs may queue for hours, so there is no timeout; but if they end before they work, no worker will come."""
        if self._failure:
            raise UserError(self._failure)

    def add_worker(self, scheduler: Any, worker: str) -> None:
        name = str(scheduler.workers[worker].name)
        self._worked |= {name, name.rpartition("-")[0]}  # a job's several processes are numbered after its name
        self._failed = 0

    async def _replace(self, gone: list[str]) -> None:
        spec = self._cluster.worker_spec
        for name in gone:
            spec.pop(name, None)
        spec.update(dict.fromkeys(itertools.islice(self._names, self._jobs - len(spec)), self._cluster.new_spec))
        await private.apply_worker_spec(self._cluster)

    def _gone(self) -> list[str]:
        cluster = self._cluster
        if len(cluster.scheduler.workers) >= len(cluster.plan):  # which spares the batch system the question
            return []
        jobs = {name: cluster.workers.get(name) for name in list(cluster.worker_spec)}
        job_ids = {name: None if job is None else job.job_id for name, job in jobs.items()}
        queue = subprocess.run(self._list_jobs, capture_output=True, text=True, timeout=40, check=True).stdout.split()
        return [name for name, job_id in job_ids.items() if job_id not in queue]

    def _run(self) -> None:
        pause = POLL_SECONDS
        while not self._stopping.wait(pause):
            try:
                gone = self._gone()
                self._failed += len(set(gone) - self._worked)
                hopeless = self._failed >= _FAILED_ROUNDS * self._jobs
                if hopeless and not self._cluster.scheduler.workers and len(gone) == self._jobs:
                    self._failure = (
                        f"Every {self._system} job ended or was held, and no worker is connected. Set log-directory "
                        "in dask-jobqueue's configuration to see why; often the workers lack this Python environment."
                    )
                    return self.on_failure()
                if gone and not (hopeless and not self._cluster.scheduler.workers):
                    self._cluster.sync(self._replace, gone)
                pause = POLL_SECONDS * (5 if hopeless and self._cluster.scheduler.workers else 1)
            except (OSError, RuntimeError, subprocess.SubprocessError) as error:  # a busy controller, as a rule
                log.warning("%s does not answer, so no job is replaced for now (%s)", self._system, error)
                pause = 5 * POLL_SECONDS
