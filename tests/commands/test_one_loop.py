"""Every command that reads events takes the same options, and accounts for every event in the same way."""

import json
import shutil
import zipfile
from functools import partial

import numpy as np
import pytest
import servers
import uproot
from click.testing import CliRunner
from samples import as_data, branches, with_value, write, write_events

import coffea_pu as pu
from coffea_pu.cli import command

EVENTS, RUN = 120, 300_001
COMMANDS = {
    "run": "-o out --method chs",
    "weights": "-o out --method chs",
    "calibrate": "-o jec.json --method puppi --radius 0.4",
    "validate": "-o out --method puppi",
    "train": "-o model.safetensors --architecture paper --epochs 1",
    "tune-puppi": "--radius 0.4",
}


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """Simulation with one bad candidate, data of which the golden JSON keeps none, and a file that is cut short."""
    folder = tmp_path_factory.mktemp("inputs")
    columns = branches(write_events(folder / "clean.root", "hbb", EVENTS, 2))
    write(folder / "mc.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 7, 0, np.inf)})
    write(folder / "data.root", {name: values[:10] for name, values in as_data(columns).items()})
    (folder / "cut.root").write_bytes((folder / "mc.root").read_bytes()[:50_000])
    (folder / "golden.json").write_text(json.dumps({RUN: [[2, 9]]}))
    return folder


@pytest.mark.parametrize("name", COMMANDS)
def test_a_golden_json_a_cut_file_and_a_bad_candidate_give_one_account_on_two_executors(
    name, inputs, tmp_path, monkeypatch
):
    monkeypatch.setattr("coffea_pu.plots.report.render", lambda *_: {})
    files = [str(inputs / f"{each}.root") for each in ("mc", "data", "cut")]
    options = ["--golden-json", str(inputs / "golden.json"), "--selection", "event > 2", "--chunksize", "70", "-q"]
    printed = []
    for executor in ("in-process", "processes"):
        (tmp_path / executor).mkdir()
        monkeypatch.chdir(tmp_path / executor)
        arguments = [name, *files, *COMMANDS[name].split(), *options, "--executor", executor, "-j", "1"]
        if executor == "in-process":
            assert "cut.root: the file is cut short" in str(CliRunner().invoke(command, arguments).exception)
        printed.append(CliRunner().invoke(command, [*arguments, "--skip-bad-files"], catch_exceptions=False).stdout)
    assert printed[0] == printed[1]
    assert f"Processed {EVENTS + 10} events.\n{EVENTS - 2} of them passed the selection.\n" in printed[0]
    assert "1 of them held a candidate that was no number" in printed[0]
    assert f"Skipped {files[2]}: the file is cut short" in printed[0]


def test_a_friend_keeps_every_entry_and_marks_those_left_out_or_with_a_bad_candidate(inputs, tmp_path):
    cut = {"even": lambda nano: nano.event % 2 == 0}
    pu.write_weights(inputs / "mc.root", tmp_path, selection=cut, chunksize=50, progress=False)
    with uproot.open(tmp_path / "mc.weights.root") as file:
        rows = file["Events"].arrays()
    assert rows.coffeaPU_selected.to_list() == [False, True] * (EVENTS // 2)
    assert np.flatnonzero(rows.coffeaPU_badCandidates).tolist() == [7]
    assert rows.gnn_weight[7, 0] == 0
    assert (rows.ngnnJet[::2].to_list(), np.isnan(rows.gnnMET_pt[::2].to_numpy()).all()) == ([0] * (EVENTS // 2), True)
    expected = pu.met(pu.read(inputs / "mc.root"), pu.GNN()).pt
    np.testing.assert_allclose(rows.gnnMET_pt[1::2], expected[1::2], rtol=1e-5)


def test_a_file_with_many_bad_candidates_is_left_out_whole_though_some_chunks_are_clean(inputs, tmp_path):
    columns = branches(inputs / "clean.root")
    for event in range(100, 107):
        columns["PFCands_eta"] = with_value(columns["PFCands_eta"], event, 0, np.nan)
    files = [write(tmp_path / "broken.root", columns), inputs / "mc.root"]
    run = partial(pu.run, files, tmp_path / "out", {"chs": pu.CHS()}, chunksize=10, report=False, progress=False)
    with pytest.raises(pu.InputError, match=r"broken\.root: over 5% of its 120 events .* entry 100"):
        run()
    summary = run(skip_bad_files=True).summary
    assert summary["events"] == EVENTS
    assert [(item["entry_start"], item["entry_stop"]) for item in summary["skipped"]] == [(0, None)]


def test_validate_resumes_and_keeps_a_dataset_named_data_apart_from_loose_data(inputs, tmp_path):
    (tmp_path / "set.json").write_text(json.dumps({"data": [str(shutil.copy(inputs / "data.root", tmp_path))]}))
    validate = partial(pu.validate, [tmp_path / "set.json", inputs / "data.root"], tmp_path / "out", progress=False)
    first, again = (validate({"chs": pu.CHS()}).summary for _ in range(2))
    assert list(first["samples"]) == ["data", "data (other files)"]
    assert (first["reused_events"], again["reused_events"]) == (0, 20)
    assert again["samples"] == first["samples"]
    assert validate({"chs": pu.CHS()}, max_events=4).summary["selected_events"] == 8


@pytest.mark.parametrize("name", ["run", "weights", "calibrate", "validate", "train"])
def test_a_token_in_an_address_is_neither_shown_nor_stored(name, inputs, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    with servers.http(inputs) as server:
        files = [f"{server.address}/{each}.root?authz=Bearer SECRET" for each in ("mc", "cut", "gone")]
        arguments = [name, *files, *COMMANDS[name].split(), "-q"]
        refusal = CliRunner().invoke(command, arguments).exception
        printed = CliRunner().invoke(command, [*arguments, "--skip-bad-files"], catch_exceptions=False).output
    assert f"{server.address}/cut.root" in printed
    assert "SECRET" not in f"{refusal} {printed} {caplog.text}"
    stored = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    for path in tmp_path.rglob("*.zip"):
        with zipfile.ZipFile(path) as archive:
            stored.append(archive.read("index.json"))
    assert stored
    assert not any(b"SECRET" in content for content in stored)


def test_no_output_replaces_an_input(inputs, tmp_path):
    events = shutil.copy(inputs / "clean.root", tmp_path)
    (fileset := tmp_path / "set.json").write_text(json.dumps({"mc": [events]}))
    pu.GNN().stored.save(model := tmp_path / "model.pt")
    (link := tmp_path / "link.json").symlink_to(events)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for call in (
        partial(pu.train, events, events),
        partial(pu.train, events, model, start_from=model),
        partial(pu.calibrate, fileset, fileset),
        partial(pu.calibrate, events, link),
        partial(pu.calibrate, events, model, pu.GNN(model)),
        partial(pu.export, model, model),
    ):
        with pytest.raises(pu.UserError, match="is an input too"):
            call(overwrite=True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_models_whose_branches_would_clash_get_other_names(sample, tmp_path):
    for name in ("mine", "mine_jet"):
        pu.GNN().stored.save(tmp_path / name)
    models = [f"--model={tmp_path / name}" for name in ("mine", "mine_jet")]
    arguments = ["weights", str(sample), "-o", str(tmp_path / "out"), "--method", "gnn", "-q", *models]
    CliRunner().invoke(command, arguments, catch_exceptions=False)
    with uproot.open(tmp_path / "out/z.weights.root") as file:
        assert {"gnnMineN1Jet_pt", "gnnMineJetN2_weight"} <= set(file["Events"].keys())
    with pytest.raises(pu.UserError, match="would give two branches the name aJet"):
        pu.write_weights(sample, tmp_path / "other", {"a": pu.CHS(), "aJet": pu.CHS()})
