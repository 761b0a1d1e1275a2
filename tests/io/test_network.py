"""Remote input. The XRootD cases need its server and client: `make test-images`."""

import itertools
import os
import shutil
import socket
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import hist
import pytest
import servers
from samples import cli, write_events

import coffea_pu as pu
from coffea_pu.errors import PassingError
from coffea_pu.io.remote import TIMEOUT
from coffea_pu.jobs.addresses import location

run = partial(pu.run, methods={"chs": pu.CHS()}, report=False, progress=False)
XROOTD = pytest.mark.skipif(
    not (shutil.which("xrootd") and find_spec("XRootD")), reason="needs XRootD's server: run make test-images"
)


@pytest.fixture(scope="module")
def files(sample):
    with tempfile.TemporaryDirectory() as home:  # pytest's own folders are closed to the user that XRootD runs as
        Path(home).chmod(0o755)
        (folder := Path(home) / "files").mkdir()
        shutil.copy(sample, folder / "a.root")
        write_events(folder / "b.root", "hbb", 40, 20)
        yield folder


@pytest.fixture
def folder(files):
    with tempfile.TemporaryDirectory(dir=files.parent) as home:
        Path(home).chmod(0o755)
        yield shutil.copytree(files, Path(home) / "files")


@pytest.fixture(params=[servers.http, pytest.param(servers.xrootd, marks=XROOTD)])
def server(request, folder, monkeypatch):
    monkeypatch.setenv(TIMEOUT, "0.2")
    with request.param(folder) as started:
        started.both = [f"{started.address}/{name}.root" for name in "ab"]
        yield started


def test_a_server_that_fails_cuts_or_stalls_one_request_in_twenty_changes_no_histogram(server, folder, tmp_path):
    server.faults = servers.one_in_twenty()
    remote = run(server.both, tmp_path / "remote", chunksize=10, skip_bad_files=True)
    assert min(server.dealt[fault] for fault in (503, "cut", "stall")) >= 2
    assert (remote.summary["events"], remote.summary["skipped"]) == (80, [])
    clean = run(sorted(folder.iterdir()), tmp_path / "clean").output
    names = [name for name, value in clean.items() if isinstance(value, hist.Hist)]
    assert len(names) > 20
    assert [name for name in names if remote.output[name] != clean[name]] == []


@pytest.mark.parametrize("fault", [503, "cut", "stall"])
def test_a_server_that_stays_down_stops_the_job_and_costs_no_finished_work(server, tmp_path, monkeypatch, fault):
    run(server.both[0], tmp_path)
    before = (tmp_path / "histograms.zip").read_bytes()
    server.faults = itertools.repeat(fault)
    monkeypatch.setenv(TIMEOUT, "0.02")
    with pytest.raises(PassingError, match=r"\.root: its server or the network") as error:
        run(server.both, tmp_path, skip_bad_files=True)
    monkeypatch.setenv(TIMEOUT, "1")
    assert "damaged" not in str(error.value)
    assert (tmp_path / "histograms.zip").read_bytes() == before
    server.faults = iter(())
    summary = run(server.both, tmp_path).summary
    assert (summary["events"], summary["reused_events"]) == (80, 40)


@pytest.mark.parametrize("scheme", ["root", "https"])
def test_an_open_is_given_from_one_to_three_minutes(monkeypatch, scheme):
    waited = []

    def stall(*arguments, timeout):
        waited.append(timeout if scheme == "root" else timeout.sock_read)
        raise TimeoutError

    def file_system(address, timeout):
        return SimpleNamespace(info=partial(stall, timeout=timeout)), address

    client = SimpleNamespace(File=lambda: SimpleNamespace(open=stall), EnvPutInt=lambda *setting: None)
    monkeypatch.setitem(sys.modules, "XRootD", SimpleNamespace(client=client))
    monkeypatch.setattr("fsspec.url_to_fs", file_system)
    monkeypatch.delenv(TIMEOUT, raising=False)
    with pytest.raises(PassingError):
        pu.read(f"{scheme}://127.0.0.1//a.root")
    assert waited == [60, 120, 180]


def test_a_chunk_that_meets_an_outage_is_done_after_the_others(folder, tmp_path, monkeypatch, caplog):
    monkeypatch.setenv(TIMEOUT, "0.2")
    with servers.http(folder, [*[None] * 50, *[503] * 8]) as server:
        summary = run(f"{server.address}/a.root", tmp_path, chunksize=10, skip_bad_files=True).summary
    assert (summary["events"], summary["skipped"]) == (40, [])
    assert "tried again after the other work" in caplog.text


def test_a_missing_or_damaged_remote_file_is_told_from_a_fault_and_skipped(server, folder, tmp_path):
    (folder / "cut.root").write_bytes((folder / "a.root").read_bytes()[:100_000])
    (folder / "text.root").write_text("no events here")
    bad = [f"{server.address}/{name}.root" for name in ("cut", "gone", "text")]
    summary = run([server.both[1], *bad], tmp_path, skip_bad_files=True).summary
    assert summary["events"] == 40
    for item, cause in zip(summary["skipped"], ["cut short", "no such file", "damaged"], strict=True):
        assert cause in item["reason"]


def test_finished_work_stays_in_the_results_when_its_file_goes_missing(server, folder, tmp_path, caplog):
    before = run(server.both, tmp_path).summary
    (folder / "b.root").unlink()
    after = run(server.both, tmp_path, skip_bad_files=True).summary
    assert (after["events"], after["skipped"], after["methods"]) == (80, [], before["methods"])
    assert "b.root: no such file" in caplog.text
    with pytest.raises(pu.InputError, match=r"b\.root: no such file"):
        run(server.both, tmp_path)


def test_two_addresses_of_one_file_count_once_and_copies_twice(server, folder, tmp_path):
    first = server.both[0]
    spellings = [first.replace("127.0.0.1", "localhost"), first.replace("/a.root", "/./a.root"), f"{first}?token=1"]
    assert run([first, *spellings, folder / "a.root"], tmp_path).summary["files"] == [first]
    assert run(spellings[0], tmp_path).summary["reused_events"] == 40
    with pytest.raises(pu.UserError, match="one file in two datasets"):
        run({"x": [first], "y": [spellings[0]]}, tmp_path)
    (folder / "again").mkdir()
    for name in ("copy.root", "again/a.root"):
        shutil.copy(folder / "a.root", folder / name)
    copies = [first, f"{server.address}/copy.root", f"{server.address}/again/a.root"]
    assert run(copies, tmp_path).summary["events"] == 120


def test_a_sites_prefix_is_no_part_of_a_files_location():
    assert location("root://site//eos/cms/store/mc/f.root") == location("https://other:1094/store/mc/f.root?authz=x")
    assert location("https://site/get?name=f.root") != location("https://site/get?name=g.root")


def test_a_refused_credential_is_never_skipped(folder, tmp_path):
    with servers.http(folder, itertools.repeat(403)) as server, pytest.raises(PassingError, match="denies access"):
        run([folder / "a.root", f"{server.address}/b.root"], tmp_path, skip_bad_files=True)


def test_the_command_gives_one_message_for_a_server_that_is_not_there(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/a.root"
        done = cli("run", address, "-o", tmp_path, "--method", "chs", "-q", env=os.environ | {TIMEOUT: "0.01"})
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith(f"Error: {address}: its server or the network keeps failing")
    assert "Traceback" not in done.stderr
