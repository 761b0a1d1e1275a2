"""`PileupProcessor` under each executor of coffea's Runner. Parsl and TaskVine need `make test-images`."""

import secrets
import socket
import subprocess
from contextlib import contextmanager

import hist
import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema

import coffea_pu as pu

WHY = "run make test-images"


@contextmanager
def iterative(folder):
    yield processor.IterativeExecutor(status=False)


@contextmanager
def futures(folder):
    yield processor.FuturesExecutor(workers=1, status=False)


@contextmanager
def dask(folder):
    with pu.cluster("dask", workers=1) as client:
        yield processor.DaskExecutor(client=client, status=False)


@contextmanager
def parsl(folder):
    library = pytest.importorskip("parsl", reason=WHY)
    workers = library.HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1)
    with library.load(library.Config([workers], run_dir=str(folder), initialize_logging=False, usage_tracking=0)):
        yield processor.ParslExecutor(status=False)


@contextmanager
def taskvine(folder):
    pytest.importorskip("ndcctools.taskvine", reason=WHY)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (password := folder / "password").write_text(secrets.token_hex())
    command = ["vine_worker", "--cores=1", f"--password={password}", f"--workspace={folder}/worker", "--max-backoff=1"]
    with subprocess.Popen([*command, "127.0.0.1", str(port)]) as worker:
        try:
            yield processor.TaskVineExecutor(port=port, password_file=str(password), filepath=str(folder), status=False)
        finally:
            worker.terminate()


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")  # theirs
@pytest.mark.parametrize("executor", [iterative, futures, dask, parsl, taskvine])
def test_each_executor_gives_the_histograms_of_the_whole_file(executor, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()})
    expected = job.fill(pu.read(sample), "z")
    with executor(tmp_path) as started:
        local = processor.IterativeExecutor(status=False)
        runner = processor.Runner(started, local, schema=BaseSchema, chunksize=20, metadata_cache={})
        found = runner({"z": [str(sample)]}, job, treename="Events")
    assert found["cutflow"]["z"]["all"] == 40
    assert [name for name, each in expected.items() if isinstance(each, hist.Hist) and found[name] != each] == []
