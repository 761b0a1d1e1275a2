import json
import os
import signal
import subprocess
import sys
import threading
import time
import types
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

import psutil
import pytest
from distributed import Client, KilledWorker, LocalCluster
from samples import COMMAND, cli, write_events

import coffea_pu as pu
from coffea_pu import executors
from coffea_pu.executors import clusters, health

run = partial(pu.run, report=False, progress=False)


def dying_once(marker):
    """CHS, in a worker that is killed on its first call but one."""

    def method(events):
        for path in (marker.with_suffix(".first"), marker):
            try:
                path.touch(exist_ok=False)
            except FileExistsError:
                continue
            if path == marker:
                os.kill(os.getpid(), signal.SIGKILL)
            break
        return events.weights_from(1.0)

    return method


@pytest.mark.parametrize(("executor", "chunksize"), [("in-process", 3), ("processes", 7), ("dask", 11)])
def test_every_executor_and_chunk_size_gives_the_same_figures(sample, tmp_path, executor, chunksize):
    expected = run(sample, tmp_path / "whole").summary["methods"]
    assert (
        run(sample, tmp_path / "out", executor=executor, workers=2, chunksize=chunksize).summary["methods"] == expected
    )


def test_a_users_client_survives_a_killed_worker_and_stays_open(sample, tmp_path):
    steady = {"chs": lambda events: events.weights_from(1.0)}
    expected = run(sample, tmp_path / "whole", steady).summary["methods"]
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(**options, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}) as cluster,
        Client(cluster) as client,
    ):
        summary = run(
            sample, tmp_path / "a", {"chs": dying_once(tmp_path / "died")}, executor=client, chunksize=5
        ).summary
        assert (tmp_path / "died").exists()
        assert (summary["events"], summary["methods"]) == (40, expected)
        by_address = run(sample, tmp_path / "b", steady, executor=cluster.scheduler_address)
        assert by_address.summary["methods"] == expected
        assert client.submit(abs, -1).result() == 1


def test_a_killed_local_worker_ends_in_a_message_and_is_not_skipped(sample, tmp_path):
    with pytest.raises(pu.UserError, match=r"A worker died on .*z\.root, entries \d+ to \d+"):
        run(
            sample,
            tmp_path / "out",
            {"chs": dying_once(tmp_path / "died")},
            workers=2,
            chunksize=5,
            skip_bad_files=True,
        )
    assert not (tmp_path / "out/summary.json").exists()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_killed_driver_is_resumed_to_the_right_histograms(tmp_path, how):
    path = write_events(tmp_path / "long.root", "znunu", 300, 10)
    arguments = ["run", path, "-o", tmp_path / "out", "--chunksize", "1", "-q"]
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as driver:
        while driver.poll() is None and not list(tmp_path.glob("out/.coffea-pu/results/*/[0-9a-f]*")):
            time.sleep(0.02)
        driver.send_signal(how)
        assert "Traceback" not in driver.communicate()[1]
    assert not (tmp_path / "out/summary.json").exists()
    resumed = run(path, tmp_path / "out").summary
    assert 0 < resumed["reused_events"] < resumed["events"] == 300
    assert json.dumps(resumed["methods"]) == json.dumps(run(path, tmp_path / "fresh").summary["methods"])


def test_a_local_cluster_needs_tls_listens_on_loopback_and_gives_workers_one_thread():
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {link.laddr for process in family for link in process.net_connections() if link.status == "LISTEN"}

    before = listening()  # coffea's TaskVine manager outlives its test
    with clusters.connect("dask", 1, executors.ONE_THREAD) as (client, _):
        assert client.scheduler.address.startswith("tls://127.0.0.1:")
        assert client.security.require_encryption
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert client.submit(os.getenv, "NUMBA_NUM_THREADS").result() == "1"
        pauses = client.run(lambda dask_worker: dask_worker.memory_manager.memory_pause_fraction)
        assert list(pauses.values()) == [False]


@pytest.mark.parametrize(
    ("system", "request_line"), [("slurm", "#SBATCH --gres=gpu:1"), ("htcondor", "request_gpus = 1")]
)
def test_a_dry_run_prints_the_job_script_of_the_ready_setup(pytestconfig, tmp_path, system, request_line):
    environment = os.environ | {"DASK_CONFIG": str(pytestconfig.rootpath / f"workflows/{system}/gpu.yaml")}
    done = cli("run", "any.root", "-o", "out", "--executor", system, "--dry-run", env=environment, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    for expected in (
        request_line,
        "--nthreads 1",
        "--nworkers 8",
        "--tls-key",
        "OMP_NUM_THREADS=1",
        "MEMORY__PAUSE=False",
    ):
        assert expected in done.stdout
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("executor", ["processes", "dask"])
def test_local_workers_end_with_a_driver_that_is_killed(executor):
    code = (
        "import time; from coffea_pu.executors import start\n"
        f"with start({executor!r}, 2) as pool:\n"
        "    for _ in pool.map(time.sleep, [(0,), (600,), (600,)]): print(flush=True)"
    )
    with subprocess.Popen([COMMAND[0], "-c", code], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as driver:
        driver.stdout.readline()
        workers = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()
    assert len(workers) >= 2
    for _ in range(200):
        with suppress(psutil.NoSuchProcess):
            if not (workers := [each for each in workers if each.is_running() and each.status() != "zombie"]):
                break
        time.sleep(0.1)
    for worker in workers:
        worker.kill()
    assert not workers


@pytest.fixture
def impatient(monkeypatch):
    """A user's own cluster of one worker, and a driver that waits a fraction of the usual time."""
    monkeypatch.setattr(executors, "WATCH_SECONDS", 0.1)
    monkeypatch.setattr(executors, "SILENT_SECONDS", 0.5)
    monkeypatch.setattr(health, "PAUSED_SECONDS", 0.5)
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "host": "127.0.0.1", "protocol": "tcp"}
    with (
        LocalCluster(
            **options, dashboard_address=None, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        executors.start(client, None) as pool,
    ):
        yield cluster, pool


def test_a_worker_that_dask_has_paused_ends_in_a_message(impatient):
    cluster, pool = impatient
    cluster.workers[0].memory_manager.memory_limit = 1000
    while cluster.workers[0].status.name != "paused":
        time.sleep(0.05)
    with pytest.raises(pu.UserError, match="paused 1 of 1 workers for their memory"):
        list(pool.map(abs, [(-1,)]))


def test_a_job_says_that_it_waits_for_workers_and_goes_on_when_one_comes(impatient, caplog):
    cluster, pool = impatient
    cluster.scale(0)
    while cluster.scheduler.workers:
        time.sleep(0.05)

    def come_when_missed():
        while "No worker is connected" not in caplog.text:
            time.sleep(0.05)
        cluster.scale(1)

    threading.Thread(target=come_when_missed, daemon=True).start()
    assert list(pool.map(abs, [(-1,)])) == [((-1,), 1)]
    assert "Nothing has finished" in caplog.text


def test_a_module_that_a_worker_lacks_is_named(monkeypatch):
    module = types.ModuleType("only_on_the_driver")
    exec("def method(): pass", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for name in ("processes", "dask"):
        with (
            executors.start(name, 1) as pool,
            pytest.raises(pu.UserError, match="No module named 'only_on_the_driver'"),
        ):
            list(pool.map(module.method, [()]))


def test_workers_that_keep_dying_end_in_a_message_after_a_few_tasks():
    def submit(*call):
        calls.append(future := Future())
        future.set_exception(KilledWorker("key", None, 3))
        return future

    calls, tasks = [], [(number,) for number in range(100)]
    with pytest.raises(pu.UserError, match="A worker died on task 2, perhaps killed for its memory"):
        list(executors.Pool(submit, lambda: 8, killed=(KilledWorker,)).map(abs, tasks, name="task {}".format))
    assert len(calls) < 12


def test_bundled_tasks_each_give_their_result_once(impatient):
    tasks = [(-number,) for number in range(400)]
    assert sorted(impatient[1].map(abs, tasks, small_results=True)) == sorted((task, -task[0]) for task in tasks)


def test_an_unknown_executor_is_refused(sample, tmp_path):
    with pytest.raises(pu.UserError, match="Unknown executor 'pbs'"):
        run(sample, tmp_path, executor="pbs")


def test_loading_the_cluster_code_leaves_ctrl_c_alone():
    code = "from signal import *; signal(2, SIG_DFL); import coffea_pu.executors.clusters; print(repr(getsignal(2)))"
    assert "SIG_DFL" in subprocess.check_output([COMMAND[0], "-c", code], text=True)
