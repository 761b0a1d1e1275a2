"""What users stored keeps opening. `tests/data` holds a model, results and a sample of each format version.

Never rewrite those files: a change of format adds a folder beside them.
"""

import json
import shutil
import zipfile

import numpy as np
import pytest
from coffea.processor import accumulate
from samples import DATA, flat, make_events

import coffea_pu as pu
from coffea_pu.formats import nanoaod
from coffea_pu.nn import model_file
from coffea_pu.scoring import results


def test_the_current_versions_have_fixtures():
    assert (DATA / f"v{model_file.FORMAT_VERSION}/default.safetensors").is_file()
    assert (DATA / f"v{results.FORMAT_VERSION}/results").is_dir()
    assert (DATA / f"v{nanoaod.SAMPLE_VERSION}/sample.root").is_file()


@pytest.mark.parametrize(("version", "sample"), [("v1", "sample.root"), ("v2", "detector.root")])
@pytest.mark.parametrize("name", ["default", "paper", "slides", "graphsage"])
def test_a_stored_model_gives_its_stored_weights_on_a_stored_sample(version, sample, name):
    events, folder = pu.read(DATA / "v1" / sample), DATA / version
    with np.load(folder / "weights.npz") as stored:
        np.testing.assert_allclose(flat(pu.GNN(folder / f"{name}.safetensors")(events)), stored[name], atol=1e-4)


def test_a_stored_sample_of_the_fast_detector_keeps_its_particles_labels_and_partons():
    events = pu.read(DATA / "v2/sample.root")
    assert (events.kind, pu.read(DATA / "v1/sample.root").kind) == ("the fast detector", "particle level")
    assert (events.flat.counts.tolist(), np.bincount(events.label).tolist()) == ([852, 597, 982], [416, 194, 1821])
    assert events.load_partons().pdg_id.tolist() == [2, 4, -3, 21, -2, 21]


@pytest.mark.parametrize("folder", [path.parent for path in DATA.glob("*/results")], ids=lambda path: path.name)
def test_stored_results_give_their_stored_scores_and_can_be_drawn(folder, tmp_path):
    stored = json.loads((folder / "results/summary.json").read_text())
    summary = pu.Results.load(folder / "results").summary
    assert summary["events"] == stored["events"]
    for name, scores in stored["methods"].items():
        assert summary["methods"][name] == pytest.approx(scores, rel=1e-4)
    assert "MET resolution" in pu.plot(shutil.copytree(folder / "results", tmp_path / "copy")).read_text("utf-8")


def test_results_of_0_2_0_give_their_stored_scores_gains_and_errors_to_the_last_digit():
    stored = json.loads((DATA / "0.2.0/results/summary.json").read_text())
    summary = pu.Results.load(DATA / "0.2.0/results").summary
    assert len(stored["gains"]["puppi"]["chs"]) == 8
    for part in ("methods", "gains", "reference", "datasets", "notes"):
        assert summary[part] == stored[part]


def test_results_that_split_jets_at_the_tracker_say_so_and_never_add_to_those_split_at_a_fixed_eta():
    stored = pu.Results.load(DATA / "0.2.0/results")  # their tracker ends at 3
    assert "Jets beyond the tracker: efficiency" in str(stored)
    assert "Forward jets" not in str(stored)
    job = pu.PileupProcessor({"puppi": pu.Puppi()})
    fresh = pu.Results(job.fill(make_events("znunu", 100, 20), "fresh"))
    total = pu.Results(accumulate([fresh.output, stored.output]))
    assert total.scores("fresh")["puppi"] == fresh.scores()["puppi"]
    assert total.scores(stored.datasets[0])["puppi"] == stored.scores()["puppi"]
    assert "Forward jets: efficiency" in str(list(total.tables("fresh")))
    assert not {"central_fakes", "forward_efficiency"} & total.scores()["puppi"].keys()
    assert any("Their sum has no efficiency" in note for note in total.summary["notes"])


def test_results_that_hold_a_pickle_are_refused_without_running_it(tmp_path):
    class Planted:
        def __reduce__(self):
            return (pytest.fail, ("loading results ran code from the file",))

    with (
        zipfile.ZipFile(DATA / "v1/results/histograms.zip") as good,
        zipfile.ZipFile(tmp_path / "histograms.zip", "w") as bad,
    ):
        for name in good.namelist():
            with bad.open(name, "w") as stream:
                np.save(stream, np.array([Planted()])) if name.endswith(".npy") else stream.write(good.read(name))
    with pytest.raises(pu.UserError, match=r"histograms\.zip: not results of coffea-pu"):
        pu.Results.load(tmp_path)


def test_stored_results_add_to_fresh_ones(events):
    stored = pu.Results.load(DATA / "v1/results")
    job = pu.PileupProcessor({"puppi": pu.Puppi()}, radii=list(map(float, stored.radii)), per_particle=True)
    total = pu.Results(accumulate([job.fill(events, "fresh"), stored.output]))
    assert total.summary["events"] == stored.summary["events"] + len(events)
