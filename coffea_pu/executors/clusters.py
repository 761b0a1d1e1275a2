"""dask clusters: a user's own, or one started here and closed to other users by TLS."""

import ast
import logging
import os
import shutil
import signal
import sys
import tempfile
import traceback
from asyncio import CancelledError
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import loky
from distributed import Client, LocalCluster, Security

from coffea_pu.errors import UserError
from coffea_pu.executors import ONE_THREAD, choose, shielded
from coffea_pu.executors.supervisor import Supervisor
from coffea_pu.io.remote import TIMEOUT

# On import, dask-jobqueue makes Ctrl-C exit with status 0, as if the job had succeeded.
_on_interrupt = signal.getsignal(signal.SIGINT)
try:
    from dask_jobqueue.htcondor import HTCondorCluster, HTCondorJob
    from dask_jobqueue.slurm import SLURMCluster, SLURMJob
finally:
    if signal.getsignal(signal.SIGINT) is not _on_interrupt:
        signal.signal(signal.SIGINT, _on_interrupt)

_KEY_FILE = "coffea-pu-key.pem"
# dask always starts an HTTP server, which TLS does not guard. It gets no pages, and listens on loopback only.
_NO_PAGES: dict[str, list[str]] = {"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []}
# A worker's memory is libraries and the chunk at hand. dask cannot spill either, so a paused worker never resumes.
_NO_PAUSE = {f"distributed.worker.memory.{name}": False for name in ("target", "spill", "pause")}
# What feeds the dashboard, which is off, costs the driver 4% of a core for as long as the job lasts.
_NO_SAMPLING = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "5s",
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.worker.memory.monitor-interval": "500ms",
    "distributed.client.scheduler-info-interval": "30s",
    "distributed.scheduler.active-memory-manager.start": False,
}
_LOOPBACK = "127.0.0.1:0"


class _PrivateScript:
    """dask-jobqueue writes the job script for all to read; Slurm's holds the key."""

    job_script: Callable[[], str]

    @contextmanager
    def job_file(self) -> Iterator[str]:
        with tempfile.NamedTemporaryFile("w", suffix=".sh") as script:
            script.write(self.job_script())
            script.flush()
            yield script.name

    def __init__(self, *arguments: Any, security: Any = None, **options: Any) -> None:
        super().__init__(*arguments, **options)  # without `security`, whose paths exist on the driver only


class _SlurmJob(_PrivateScript, SLURMJob):
    pass


class _CondorJob(_PrivateScript, HTCondorJob):
    pass


_SYSTEMS: dict[str, tuple[Any, Any, list[str]]] = {
    "slurm": (SLURMCluster, _SlurmJob, ["squeue", "--noheader", "--me", "--format=%A"]),
    "htcondor": (HTCondorCluster, _CondorJob, ["condor_q", "-af:j", "JobStatus", "-constraint", "JobStatus <= 2"]),
}


def _job_options(system: str, key: str, key_file: Path, environment: Mapping[str, str]) -> dict[str, Any]:
    """The user's dask-jobqueue configuration, with the defaults of one slot, and the key sent along with the job."""

    def configured(name: str) -> Any:
        return dask.config.get(f"jobqueue.{system}.{name}", None)

    cores = configured("cores") or 1
    options = {
        "cores": cores,
        "processes": configured("processes") or cores,
        "memory": configured("memory") or f"{2 * cores}GB",
    }
    exports = {**environment, "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]"}
    exports |= {f"DASK_{name.upper().replace('.', '__')}": str(value) for name, value in _NO_PAUSE.items()}
    exports |= {TIMEOUT: os.environ[TIMEOUT]} if TIMEOUT in os.environ else {}
    prologue = [f"export {name}={value}" for name, value in exports.items()]
    if system == "slurm":  # Slurm shows a job's script only to its owner and the administrators
        prologue += ["KEY=$(mktemp)", "trap 'rm -f \"$KEY\"' EXIT", f"cat > \"$KEY\" <<'END'\n{key}\nEND"]
    else:  # HTCondor shows a job's command to everyone, so the key goes by file transfer
        directives = {name.lower(): value for name, value in (configured("job-extra-directives") or {}).items()}
        directives["transfer_input_files"] = ",".join(
            filter(None, [directives.get("transfer_input_files"), str(key_file)])
        )
        options["job_extra_directives"] = {"transfer_output_files": '""', **directives, "should_transfer_files": "YES"}
        options["disk"] = configured("disk") or "2GB"
        prologue += [f"KEY=$_CONDOR_SCRATCH_DIR/{key_file.name}", 'chmod 600 "$KEY"']
    tls = [word for flag in ("--tls-ca-file", "--tls-cert", "--tls-key") for word in (flag, '"$KEY"')]
    return options | {
        "job_script_prologue": [*prologue, *(configured("job-script-prologue") or [])],
        "worker_extra_args": [
            *tls,
            "--no-dashboard",
            "--dashboard-address",
            _LOOPBACK,
            *(configured("worker-extra-args") or []),
        ],
    }


def job_script(system: str, environment: Mapping[str, str]) -> str:
    """The script that each batch job would be submitted with."""
    if system not in _SYSTEMS:
        raise UserError("A dry run prints a batch job's script, so it needs the executor slurm or htcondor")
    options = _job_options(system, "<a key made for this run>", Path("<private folder>") / _KEY_FILE, environment)
    return _SYSTEMS[system][1]("tls://<scheduler>", name="<name>", protocol="tls://", **options).job_script()


@contextmanager
def _batch(system: str, jobs: int, environment: Mapping[str, str]) -> Iterator[tuple[Any, Supervisor]]:
    cluster_class, job_class, list_jobs = _SYSTEMS[system]
    if shutil.which(job_class.submit_command) is None:
        raise UserError(f"The executor {system} needs the command {job_class.submit_command}, which is not on the PATH")
    shared = dask.config.get(f"jobqueue.{system}.shared-temp-directory", None)
    with tempfile.TemporaryDirectory(dir=shared and Path(shared).expanduser()) as folder:
        made, key_file = Security.temporary(), Path(folder) / _KEY_FILE
        key = made.tls_ca_file + made.tls_worker_key
        key_file.touch(0o600)
        key_file.write_text(key)
        paths = {
            f"tls_{role}_{part}": str(key_file)
            for role in ("client", "scheduler", "worker")
            for part in ("cert", "key")
        }
        scheduler = dask.config.get(f"jobqueue.{system}.scheduler-options", None) or {}
        started = cluster_class(
            job_cls=job_class,
            security=Security(require_encryption=True, tls_ca_file=str(key_file), **paths),
            scheduler_options={"dashboard": False, "dashboard_address": _LOOPBACK, **scheduler},
            silence_logs=logging.CRITICAL,
            **_job_options(system, key, key_file, environment),
        )
        with started, Supervisor(started, system, jobs, list_jobs) as supervisor:
            yield started, supervisor


def _require_main_guard() -> None:
    """Each local dask worker first runs the user's script again, and without a guard would start a cluster too."""
    script = getattr(sys.modules["__main__"], "__file__", "")
    if not script.endswith(".py") or Path(script).name == "__main__.py" or not Path(script).is_file():
        return  # Python runs none of these again
    stack = traceback.extract_stack()
    lines = [frame.lineno for frame in stack if frame.filename == script and frame.name == "<module>"]
    guards = [node for node in ast.walk(ast.parse(Path(script).read_bytes())) if isinstance(node, ast.If)]
    guarded = {line for guard in guards for line in range(guard.lineno, (guard.end_lineno or 0) + 1)}
    if lines and lines[0] not in guarded:
        raise UserError(
            f"{script}, line {lines[0]}: dask's local workers run this script again as they start. "
            'Put its work under `if __name__ == "__main__":`.'
        )


def _local_cluster(workers: int, environment: Mapping[str, str]) -> LocalCluster:
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        security=True,
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": _LOOPBACK},
        env=dict(environment),
        scheduler_sync_interval=60,
        silence_logs=logging.CRITICAL,
    )


@contextmanager
def connect(
    executor: Any, workers: int | None, environment: Mapping[str, str], as_default: bool = False
) -> Iterator[tuple[Client, Callable[[], None]]]:
    """A client, and a check to call while waiting. A user's own client is left open."""
    if not isinstance(executor, str):
        yield executor, lambda: None
        return
    with ExitStack() as stack:
        target, supervisor = executor, None
        stack.enter_context(dask.config.set({**_NO_PAGES, **_NO_PAUSE, **_NO_SAMPLING}))
        if executor == "dask":
            _require_main_guard()
            with shielded():
                target = stack.enter_context(_local_cluster(workers or loky.cpu_count(), environment))
        elif executor in _SYSTEMS:
            target, supervisor = stack.enter_context(_batch(executor, workers or 1, environment))
        try:
            client = stack.enter_context(Client(target, set_as_default=as_default))
        except (OSError, TypeError) as error:  # TypeError: a tls:// address without keys
            raise UserError(f"Cannot connect to the dask scheduler {executor}: {error}") from error
        if supervisor is not None:
            supervisor.on_failure = client.close  # which ends every wait for a result
        yield client, supervisor.check if supervisor else lambda: None


@contextmanager
def cluster(executor: str, workers: int | None = None) -> Iterator[Client]:
    """Start the cluster that `run` would, for coffea's `DaskExecutor` and a processor of your own.

    It takes the same dask-jobqueue configuration, accepts only TLS, replaces the jobs that end, and cancels them all
    when the block is left. Within the block it is dask's default client. In a script, start local processes under
    `if __name__ == "__main__":`.

    Args:
        executor: `"slurm"`, `"htcondor"`, or `"dask"` for local processes.
        workers: Batch jobs, or local workers.

    Example:
        >>> with pu.cluster("dask", workers=1) as client:  # then coffea.processor.DaskExecutor(client=client)
        ...     client.submit(abs, -1).result()
        1
    """
    if (name := choose(executor, workers)) not in ("dask", *_SYSTEMS):
        raise UserError(f"A cluster is dask, {' or '.join(_SYSTEMS)}, got {executor!r}")
    with connect(name, workers, ONE_THREAD, as_default=True) as (client, check):
        try:
            yield client
        except Exception, CancelledError:
            check()
            raise
