import json
import resource
import shutil
import zipfile
from functools import partial

import hist
import numpy as np
import pytest
import uhi.io.zip
from samples import branches, cli, with_value, without, write, write_events

import coffea_pu as pu
from coffea_pu.io import handles
from coffea_pu.io.files import open_file
from coffea_pu.jobs import chunks, folder
from coffea_pu.jobs.expression import Expression
from coffea_pu.jobs.fileset import Input
from coffea_pu.jobs.sinks.checkpoint import Checkpoint
from coffea_pu.nn.model_file import Model

run = partial(pu.run, report=False, progress=False)


@pytest.fixture
def with_negative_pt(sample, tmp_path):
    columns = branches(sample)
    return write(tmp_path / "negative.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 25, 0, -1)})


def test_stored_results_open_with_hist_alone_and_add_to_fresh_ones(sample, tmp_path):
    results = run(sample, tmp_path, radii=[0.7, 0.4])
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["events"], summary["skipped"], list(summary["methods"])) == (40, [], ["gnn", "puppi", "chs"])
    assert (
        summary["methods"]["gnn"]["other_radii"]["0.4"]["jet_pt_bias"]
        == results.scores(radius=0.4)["gnn"]["jet_pt_bias"]
    )
    assert summary["devices"] == {pu.GNN().device_name(): 40}
    with zipfile.ZipFile(tmp_path / "histograms.zip") as archive:
        met = hist.Hist(uhi.io.zip.read(archive, "met"))
    assert met[{"method": "gnn"}].sum(flow=True).value == 40
    loaded = pu.Results.load(tmp_path)
    assert json.loads(json.dumps(loaded.summary)) == summary
    fresh = pu.PileupProcessor({"other": pu.CHS()}).fill(pu.read(sample), "more")
    assert (loaded.output["met"] + fresh["met"]).sum(flow=True).value == 160


def test_a_rerun_does_only_what_is_missing_even_with_other_chunks(sample, tmp_path):
    other = write_events(tmp_path / "other.root", "hbb", 10, 20)
    trial = run([sample, other], tmp_path / "out", chunksize=6, max_chunks=2).summary
    assert trial["events"] == 12
    assert {(item["file"], item["entry_start"], item["entry_stop"]) for item in trial["skipped"]} == {
        (str(sample), 12, 40),
        (str(other), 0, None),
    }
    rest = run([sample, other], tmp_path / "out", chunksize=25).summary
    assert (rest["events"], rest["reused_events"], rest["skipped"]) == (50, 12, [])
    assert rest["methods"] == run([sample, other], tmp_path / "fresh").summary["methods"]


def test_a_changed_file_model_or_setting_is_never_mixed_with_old_work(sample, tmp_path):
    path, model = shutil.copy(sample, tmp_path / "in.root"), tmp_path / "m.safetensors"

    def again(**options):
        return run(path, tmp_path / "out", options.pop("methods", {"gnn": pu.GNN(model)}), **options).summary

    Model.load("paper").save(model)
    assert [again()["reused_events"] for _ in range(2)] == [0, 40]
    write_events(path, "znunu", 40, 20, first=100)
    replaced = again()
    assert replaced["reused_events"] == 0
    assert replaced["methods"] == run(path, tmp_path / "fresh", {"gnn": pu.GNN(model)}).summary["methods"]
    Model.load("default").save(model)
    assert again()["reused_events"] == 0
    assert again(radii=[0.4])["reused_events"] == 0
    assert [again(selection=Expression(text))["reused_events"] for text in ("event > 1", "event > 1", "event > 2")] == [
        0,
        40,
        0,
    ]
    for own in (share, pu.Hybrid(share, pu.CHS(), 0.5)):  # its code could change unseen
        assert [again(methods={"own": own})["reused_events"] for _ in range(2)] == [0, 0]


def share(events):
    return events.weights_from(0.5)


def test_a_damaged_checkpoint_is_done_again(sample, tmp_path):
    expected = run(sample, tmp_path).summary["methods"]
    [checkpoint] = tmp_path.glob(".coffea-pu/results/*/*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    summary = run(sample, tmp_path).summary
    assert (summary["reused_events"], summary["methods"]) == (0, expected)


def test_a_torn_record_or_lost_axes_cost_only_their_own_work(sample, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "close", lambda self: None)  # as if the driver was killed before it
        expected = run(sample, tmp_path, chunksize=10).summary["methods"]
    [checkpoint] = tmp_path.glob(".coffea-pu/results/*/*")
    checkpoint.write_bytes(checkpoint.read_bytes()[:-1])
    summary = run(sample, tmp_path).summary
    assert (summary["reused_events"], summary["methods"]) == (30, expected)
    for form in tmp_path.glob(".coffea-pu/forms/*"):
        form.write_text("[]")
    summary = run(sample, tmp_path).summary
    assert (summary["reused_events"], summary["methods"]) == (0, expected)


def test_respelling_the_device_or_the_models_path_keeps_the_finished_work(sample, tmp_path):
    Model.load("default").save(model := tmp_path / "it's.safetensors")
    spellings = [pu.GNN(model, "cpu"), pu.GNN(f"{tmp_path}/./{model.name}"), pu.GNN("paper")]
    assert [run(sample, tmp_path / "out", {"gnn": gnn}).summary["reused_events"] for gnn in spellings] == [0, 40, 0]


@pytest.mark.parametrize(("edited", "kept"), [("plots/figures.py", True), ("record/events.py", False)])
def test_only_an_edit_to_what_a_chunk_runs_discards_the_finished_work(tmp_path, monkeypatch, edited, kept):
    package = shutil.copytree(pu.__path__[0], tmp_path / "copy", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(folder, "__file__", str(package / "jobs/folder.py"))
    before = folder._code.__wrapped__()
    (package / edited).write_text("edited = True")
    assert (folder._code.__wrapped__() == before) == kept


def test_a_file_is_opened_once_for_all_its_chunks_and_again_when_it_changes(sample, tmp_path, monkeypatch):
    path, opened = shutil.copy(sample, tmp_path / "in.root"), []
    monkeypatch.setattr(handles, "open_file", lambda name: opened.append(open_file(name)) or opened[-1])
    run(path, tmp_path / "out", {"chs": pu.CHS()}, chunksize=10)
    assert [file.closed for file in opened] == [True]

    def replacing(events):
        write_events(path, "hbb", 40, 20)
        return events.weights_from(1.0)

    with pytest.raises(pu.InputError, match="replaced during the job"):
        run(path, tmp_path / "other", {"own": replacing}, chunksize=10)


def test_a_truncated_file_stops_the_job_before_any_work(sample, tmp_path):
    (cut := tmp_path / "cut.root").write_bytes(sample.read_bytes()[:100_000])
    with pytest.raises(pu.InputError, match=r"cut\.root: the file is cut short"):
        run([sample, cut], tmp_path / "out", {"never": lambda events: pytest.fail("work had begun")})


def test_skipping_accounts_for_every_event(sample, with_negative_pt, tmp_path):
    (cut := tmp_path / "cut.root").write_bytes(sample.read_bytes()[:100_000])
    files = [sample, cut, with_negative_pt, tmp_path / "missing.root"]
    summary = run(files, tmp_path / "out", skip_bad_files=True, chunksize=10).summary
    assert summary["events"] == 70
    skipped = [
        (item["file"].rpartition("/")[2], item["entry_start"], item["entry_stop"]) for item in summary["skipped"]
    ]
    assert skipped == [("cut.root", 0, None), ("missing.root", 0, None), ("negative.root", 20, 30)]
    assert "entry 25" in summary["skipped"][2]["reason"]
    with pytest.raises(pu.InputError, match="None of the input"):
        run(cut, tmp_path / "none", skip_bad_files=True)


def test_skipping_hides_no_other_error(sample, tmp_path):
    def broken(events):
        raise OSError("a bug in a method")

    with pytest.raises(OSError, match="a bug in a method"):
        run(sample, tmp_path, {"broken": broken}, skip_bad_files=True)
    with pytest.raises(pu.UserError, match="the selection 'typo > 1' failed"):
        run(sample, tmp_path, selection=Expression("typo > 1"), skip_bad_files=True)


@pytest.mark.parametrize("limit", [2_000, 150_000])
def test_a_failed_write_gives_a_message_and_leaves_the_old_results_whole(sample, tmp_path, limit):
    run(sample, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()}
    small = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    done = cli("run", sample, "-o", tmp_path, "--radius", 0.5, "--method", "chs", "-q", preexec_fn=small)
    assert done.returncode == 1
    assert done.stderr.count("\n") == 1
    assert "cannot be written (File too large)" in done.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before
    assert not list(tmp_path.rglob("*.partial"))


def test_a_folder_that_holds_something_else_is_left_alone(sample, tmp_path):
    (tmp_path / "summary.json").write_text("my thesis")
    with pytest.raises(pu.UserError, match="already holds something other"):
        run(sample, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["my thesis"]


def test_empty_files_and_empty_selections_run(sample, tmp_path):
    empty = write(tmp_path / "empty.root", {name: values[:0] for name, values in branches(sample).items()})
    assert pu.run(empty, tmp_path / "a", progress=False).summary["events"] == 0
    summary = pu.run(
        {"z": [sample], "none": [empty]}, tmp_path / "b", selection=Expression("event < 0"), progress=False
    ).summary
    assert summary["datasets"]["z"]["cutflow"] == {"all": 40, "selected": 0}
    assert summary["datasets"]["none"]["events"] == 0


def test_default_chunks_hold_a_budget_of_particles_and_end_with_baskets(sample, tmp_path):
    long = write_events(tmp_path / "long.root", "hbb", 600, 0)
    sizes = pu.read(long).flat.counts * 2 + 100  # particles, their truth, and a share for the event itself
    assert chunks.inspect(Input("", str(long)), None, int(sizes[:560].sum())).edges == (0, 500, 600)
    edges = chunks.inspect(Input("", str(long)), None, 20_000).edges
    assert 19_000 < np.add.reduceat(sizes, edges[:-1]).max() <= 20_000
    rntuple = write(tmp_path / "r.root", without(branches(sample), "GenCands"), rntuple=True)
    assert len(chunks.inspect(Input("", str(rntuple)), None, 10_000).edges) > 4


@pytest.mark.parametrize(
    ("name", "count"),
    [("pfnano", 10), ("pfnano_rntuple", 10), ("delphes_cms_eflow_pu60", 25), ("delphes_atlas_pfcandidates_pu50", 10)],
)
def test_every_event_of_the_real_files_is_processed(real, tmp_path, name, count):
    results = run(real / f"{name}.root", tmp_path, per_particle=True)
    assert results.summary["events"] == results.output["met"][{"method": "gnn"}].sum(flow=True).value == count
    assert ("auc" in results.scores()["gnn"]) == name.startswith("delphes")


@pytest.mark.parametrize(
    ("name", "advice"),
    [("nano_tt_v15", "allPF"), ("scouting_nano", "ScoutingParticle"), ("delphes_cms_stock_card", "add Branch")],
)
def test_the_real_files_without_particles_are_refused(real, tmp_path, name, advice):
    with pytest.raises(pu.InputError, match=f"(?s){name}.root.*{advice}"):
        run(real / f"{name}.root", tmp_path)


def test_a_trial_with_other_settings_keeps_the_finished_work(sample, tmp_path):
    run(sample, tmp_path)
    run(sample, tmp_path, radii=[0.4], chunksize=5, max_chunks=1)
    assert run(sample, tmp_path).summary["reused_events"] == 40


@pytest.mark.parametrize(
    ("text", "cause"),
    [("run & event > 10", "brackets"), ("event > 1 | run", "brackets"), ("ak.any(PFCands_pt > 20)", "axis=1")],
)
def test_a_mistyped_selection_is_refused(sample, tmp_path, text, cause):
    with pytest.raises(pu.UserError, match=cause):
        run(sample, tmp_path, selection=Expression(text))
    assert (
        run(sample, tmp_path, selection=Expression("(event & 1) > 0")).summary["datasets"]["events"]["cutflow"][
            "selected"
        ]
        == 20
    )
