"""Jobs through a real batch system. `make test-batch` starts one of each and runs these."""

import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
import yaml
from coffea import processor
from coffea.nanoevents import BaseSchema
from samples import COMMAND, cli, write_events

import coffea_pu as pu
from coffea_pu.nn.model_file import Model

SYSTEM = os.environ.get("COFFEA_PU_POOL")
pytestmark = pytest.mark.skipif(not SYSTEM, reason="needs a batch pool: run make test-batch")
QUEUE = {
    "slurm": ["squeue", "--noheader", "--states=PD,R", "--format=%A"],
    "htcondor": ["condor_q", "-af", "ClusterId", "-const", "JobStatus < 3"],
}
CANCEL = {"slurm": ["scancel", "--signal=KILL", "--full"], "htcondor": ["condor_rm"]}


def until(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.2)
    return found


def queued():
    return subprocess.check_output(QUEUE[SYSTEM], text=True).splitlines()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The repository's ready setup, on loopback; call it with any further settings."""
    ready = Path(__file__).parents[2] / f"workflows/{SYSTEM}/cpu.yaml"

    def configure(**settings):
        config = yaml.safe_load(ready.read_text())
        own = config["jobqueue"][SYSTEM]
        own["scheduler-options"] = own.get("scheduler-options", {}) | {"host": "127.0.0.1"}
        own["worker-extra-args"] = [*own.get("worker-extra-args", []), "--host", "127.0.0.1"]
        # HTCondor gives each job an empty home, where it would compile the kernels anew.
        own["job-script-prologue"] = [*own.get("job-script-prologue", []), f"export HOME={Path.home()}"]
        own |= {"log-directory": str(tmp_path / "logs")} | settings
        (tmp_path / "site.yaml").write_text(yaml.safe_dump(config))
        monkeypatch.setenv("DASK_CONFIG", str(tmp_path / "site.yaml"))
        return {f"jobqueue.{SYSTEM}.{name}": value for name, value in own.items()}

    monkeypatch.chdir(tmp_path)
    configure()
    yield configure
    until(lambda: not queued(), 30)


def test_workers_that_see_neither_model_nor_output_give_the_local_answer(site, sample, tmp_path):
    private = tmp_path / "private"
    Model.load("default").save(private / "model.safetensors")
    # Each worker gets a mount namespace in which the driver's folder is empty, and starts only if that worked.
    hidden = tmp_path / "python"
    inside = f'mount -t tmpfs none {private} && test ! -e {private}/model.safetensors && exec {sys.executable} "$@"'
    hidden.write_text(f"#!/bin/sh\nexec unshare --map-root-user --mount sh -c '{inside}' sh \"$@\"\n")
    hidden.chmod(0o755)
    site(python=str(hidden))
    options = ["--model", private / "model.safetensors", "--executor", SYSTEM, "--workers", 2, "--chunksize", 7, "-q"]
    for command in ("run", "weights"):
        done = cli(command, sample, "-o", private / command, *options, timeout=400)
        assert (done.returncode, re.sub("Nothing has finished.*\n", "", done.stderr)) == (0, "")  # in a slow queue
    summary = json.loads((private / "run/summary.json").read_text())
    assert summary["methods"] == pu.run(sample, tmp_path / "local", report=False, progress=False).summary["methods"]
    assert summary["events"] == json.loads((private / "weights/summary.json").read_text())["events"] == 40


def test_the_scheduler_refuses_strangers_and_ctrl_c_cancels_the_jobs(site, tmp_path):
    long = write_events(tmp_path / "long.root", "znunu", 600, 80)
    arguments = [
        "run",
        *(shutil.copy(long, tmp_path / f"{n}.root") for n in range(10)),
        "-o",
        "out",
        "--executor",
        SYSTEM,
        "--workers",
        "3",
        "--chunksize",
        "1",
        "--method",
        "chs",
        "-q",
    ]
    as_in_a_terminal = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a background shell ignores Ctrl-C
    with subprocess.Popen(
        [*COMMAND, *arguments], stderr=subprocess.PIPE, text=True, preexec_fn=as_in_a_terminal
    ) as driver:
        try:
            until(lambda: list(tmp_path.glob("out/.coffea-pu/results/*/[0-9a-f]*")))
            assert len(queued()) == 3  # the pool has two slots, so one of them is waiting
            logs = "".join(path.read_text() for path in (tmp_path / "logs").glob("*.err"))
            port = int(re.search(r"Registered to: +tls://127.0.0.1:(\d+)", logs)[1])
            assert port in [link.laddr.port for link in psutil.Process(driver.pid).net_connections()]
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 20)) as stranger:
                try:
                    greeting = stranger.recv(1)
                except ssl.SSLError, ConnectionError:
                    greeting = b""
            assert greeting == b""
            shown = ["scontrol", "show", "job"] if SYSTEM == "slurm" else ["condor_q", "-long"]
            assert "PRIVATE KEY" not in subprocess.check_output(shown, text=True)
            assert driver.poll() is None
        finally:
            driver.send_signal(signal.SIGINT)
        assert "Traceback" not in driver.communicate(timeout=90)[1]
    assert driver.returncode != 0
    until(lambda: not queued(), 30)


def test_a_killed_job_of_several_processes_is_replaced_and_no_event_is_lost(site, tmp_path):
    site(cores=2, processes=2, memory="4GB")
    path = write_events(tmp_path / "long.root", "znunu", 150, 10)
    arguments = ["run", path, "-o", "out", "--method", "chs", "--executor", SYSTEM, "--chunksize", "1", "-q"]
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE, text=True) as driver:
        try:
            until(lambda: list(tmp_path.glob("out/.coffea-pu/results/*/[0-9a-f]*")))
            [first] = queued()
            subprocess.run([*CANCEL[SYSTEM], first], check=True)
            until(lambda: set(queued()) - {first}, 60)
            errors = driver.communicate(timeout=400)[1]
        finally:
            driver.terminate()
    assert (driver.returncode, "Traceback" in errors) == (0, False)
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    local = pu.run(path, tmp_path / "local", {"chs": pu.CHS()}, report=False, progress=False).summary
    assert (summary["events"], summary["methods"]) == (150, local["methods"])


def test_a_processor_of_ones_own_runs_on_the_ready_setup_within_its_ports(site, sample):
    with dask.config.set(site()), pu.cluster(SYSTEM, workers=1) as client:
        runner = processor.Runner(processor.DaskExecutor(client=client, status=False), schema=BaseSchema, chunksize=20)
        found = runner({"z": [str(sample)]}, lambda nano: {"events": len(nano)}, treename="Events")
        [worker] = client.sync(client.scheduler.identity)["workers"].items()
    assert found == {"events": 40}
    assert worker[0].startswith("tls://")
    if SYSTEM == "htcondor":
        assert all(10000 <= int(address.rpartition(":")[2]) <= 10100 for address in (worker[0], worker[1]["nanny"]))


def test_jobs_that_cannot_start_a_worker_end_in_a_message(site, sample):
    site(python="/no/such/python")
    done = cli("run", sample, "-o", "out", "--executor", SYSTEM, "-q", timeout=300)
    assert done.returncode == 1
    assert "no worker is connected" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr
