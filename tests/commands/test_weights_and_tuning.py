import shutil

import awkward as ak
import numpy as np
import pytest
import uproot
from samples import branches, flat, with_value, without, write, write_events

import coffea_pu as pu


def stored(path):
    if path.suffix == ".parquet":
        return ak.from_parquet(path)
    with uproot.open(path) as file:
        assert file.classname_of("Events") == "TTree"
        return file["Events"].arrays()


@pytest.mark.parametrize(("form", "workers"), [("root", 1), ("parquet", 2)])
def test_weights_jets_and_met_line_up_with_the_input(sample, tmp_path, form, workers):
    empty = write(tmp_path / "empty.root", {name: values[:0] for name, values in branches(sample).items()})
    summary = pu.write_weights(
        [sample, empty], tmp_path / "out", format=form, workers=workers, chunksize=7, progress=False
    )
    table, events = stored(tmp_path / f"out/z.weights.{form}"), pu.read(sample)
    assert (summary["events"], table.entry.to_list()) == (40, list(range(40)))
    assert len(stored(tmp_path / f"out/empty.weights.{form}")) == 0
    for name, method in (("gnn", pu.GNN()), ("puppi", pu.Puppi())):
        weights = method(events)
        assert ak.almost_equal(table[f"{name}_weight"], weights, atol=1e-5)
        np.testing.assert_allclose(
            flat(table[f"{name}Jet_pt"]), flat(pu.jets(events, weights, min_pt=10).pt), rtol=1e-4
        )
        np.testing.assert_allclose(table[f"{name}MET_pt"], pu.met(events, method).pt, rtol=1e-4)


def test_inputs_of_one_name_get_a_file_each_and_one_with_a_gap_gets_none(sample, tmp_path):
    (tmp_path / "other").mkdir()
    twin, columns = write_events(tmp_path / "other/z.root", "hbb", 5, 20), branches(sample)
    bad = write(tmp_path / "bad.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 25, 0, -1)})
    summary = pu.write_weights([sample, twin, bad], tmp_path / "out", chunksize=10, skip_bad_files=True, progress=False)
    assert [len(stored(tmp_path / "out" / name)) for name in summary["files"].values()] == [40, 5]
    assert [(item["file"], item["entry_stop"]) for item in summary["skipped"]] == [(str(bad), None)]
    assert len(list((tmp_path / "out").glob("*.root"))) == 2


def test_a_later_job_keeps_the_files_of_other_inputs(sample, tmp_path):
    second = shutil.copy(sample, tmp_path / "second.root")
    for path in (sample, second):
        summary = pu.write_weights(path, tmp_path / "out", progress=False)
    assert sorted(path.name for path in (tmp_path / "out").glob("*.root")) == ["second.weights.root", "z.weights.root"]
    assert list(summary["files"]) == [str(second)]
    with pytest.raises(pu.UserError, match="weights made with other settings"):
        pu.write_weights(sample, tmp_path / "out", radius=0.4, progress=False)


def test_finished_weights_are_not_computed_again_and_a_replaced_input_is(sample, tmp_path, monkeypatch):
    path = shutil.copy(sample, tmp_path / "in.root")
    pu.write_weights(path, tmp_path / "out", progress=False)
    with monkeypatch.context() as patch:
        patch.setattr(pu.GNN, "__call__", lambda *_: pytest.fail("computed again"))
        assert pu.write_weights(path, tmp_path / "out", progress=False)["events"] == 40
    write_events(path, "hbb", 5, 20)
    pu.write_weights(path, tmp_path / "out", progress=False)
    assert len(stored(tmp_path / "out/in.weights.root")) == 5


def test_the_tuned_puppi_scores_as_the_scan_says_and_beats_the_cms_tune(tmp_path):
    path = write_events(tmp_path / "z.root", "znunu", 150, 80)
    tuning = pu.tune_puppi(path, progress=False)
    with_rule = [name for name, puppi in tuning.candidates.items() if puppi.photon_pt == 20]
    assert len(tuning.scores) - len(with_rule) == 80
    assert with_rule[0] == "CMS tune"
    assert all(best.replace(", photon_pt=inf", "") in with_rule for best in tuning.best_names.values())
    scores = pu.Results(pu.PileupProcessor(tuning.best | {"cms": pu.Puppi()}).fill(pu.read(path))).scores()
    for name, best in tuning.best_names.items():
        key = f"{name}_resolution"
        assert scores[name][key] == tuning.scores[best][key] == min(found[key] for found in tuning.scores.values())
        assert scores[name][key] < scores["cms"][key]
        assert best in str(tuning)


def test_a_hybrid_leans_on_the_better_method(sample, tmp_path):
    def truth(events):
        return events.flat.jagged(events.hard_fraction)

    assert pu.tune_hybrid(sample, truth, pu.CHS(), progress=False).beta == 1
    assert pu.tune_hybrid(sample, pu.CHS(), truth, progress=False).beta == 0
    with pytest.raises(pu.UserError, match=r"data\.root: no generator particles"):
        pu.tune_puppi(write(tmp_path / "data.root", without(branches(sample), "GenCands")), progress=False)


def test_a_damaged_output_is_written_again_and_an_outdated_one_is_marked(sample, tmp_path):
    other = shutil.copy(sample, tmp_path / "other.root")
    pu.write_weights([sample, other], tmp_path / "out", progress=False)
    (tmp_path / "out/z.weights.root").write_bytes(b"oops")
    other.write_bytes(b"oops")
    summary = pu.write_weights([sample, other], tmp_path / "out", skip_bad_files=True, progress=False)
    assert len(stored(tmp_path / "out/z.weights.root")) == 40
    assert (summary["earlier_files"], summary["outdated_files"]) == ({}, {str(other): "other.weights.root"})

    assert pu.write_weights(sample, tmp_path / "out", progress=False)["outdated_files"] == summary["outdated_files"]
    (tmp_path / "b").mkdir()
    namesake = write_events(tmp_path / "b/other.root", "hbb", 5, 20)
    pu.write_weights(namesake, tmp_path / "out", progress=False)
    assert len(stored(tmp_path / "out/other.weights.root")) == 40
    shutil.copy(sample, other)
    assert pu.write_weights(other, tmp_path / "out", progress=False)["outdated_files"] == {}


def test_another_format_does_not_overwrite_the_earlier_files(sample, tmp_path):
    pu.write_weights(sample, tmp_path, progress=False)
    with pytest.raises(pu.UserError, match="another format"):
        pu.write_weights(sample, tmp_path, format="parquet", progress=False)
    assert len(stored(tmp_path / "z.weights.root")) == 40


def test_two_jobs_cannot_share_a_folder(sample, tmp_path):
    with pytest.raises(pu.UserError, match="Another job is writing"):
        pu.write_weights(sample, tmp_path, {"inner": lambda _: pu.write_weights(sample, tmp_path)}, progress=False)
