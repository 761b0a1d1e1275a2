"""A column, a network and a format of one's own, without editing the package."""

import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import timing_network
import torch
from samples import branches, cli, detected, flat, make_events, rebuilt, write, write_events

import coffea_pu as pu
from coffea_pu import formats, pickling, user_modules
from coffea_pu.deprecations import without_deprecations
from coffea_pu.formats.protocol import Format
from coffea_pu.jobs.folder import fully_described
from coffea_pu.nn import architectures
from coffea_pu.nn.model_file import Model
from coffea_pu.record.particles import FIELDS
from coffea_pu.training import objectives
from coffea_pu.training.inputs import batch_and_queries
from coffea_pu.training.recipe import Recipe
from workflows.benchmarks.gpu_training import training_sample


def timed(count, seed):
    events = make_events("znunu", count, 10)
    time = np.random.default_rng(seed).normal(0, np.where(events.hard_fraction > 0, 0.2, 30))
    return rebuilt(events, ak.with_field(events.particles, events.flat.jagged(time), "time")), events.hard_fraction > 0


@pytest.mark.parametrize("architecture", ["pointwise", "timed"])
def test_a_new_column_goes_from_arrays_through_training_to_the_export(tmp_path, architecture):
    gnn = pu.train(timed(100, 0)[0], tmp_path / "m", architecture=architecture, epochs=10, progress=False)
    assert gnn.about["features"]["in_time"] == ["time"]
    events, hard = timed(5, 1)
    weights = flat(gnn(events))
    assert weights[events.unlabelled & hard].mean() > 0.7 > 0.15 > weights[events.unlabelled & ~hard].mean()

    with without_deprecations():
        exported = torch.jit.load(pu.export(tmp_path / "m", tmp_path / "m.pt"))
    one = {name: torch.tensor(events.particles[0][name].to_numpy()) for name in events.particles.fields}
    one["counts"] = torch.tensor([len(one["pt"])])
    arguments = [one[name] for name in ("pt", "eta", "phi", "label", "counts", "charge", "pdgId")]
    np.testing.assert_allclose(exported(*arguments, columns={"time": one["time"]}), gnn(events)[0], atol=1e-4)
    with pytest.raises(torch.jit.Error, match="needs the argument or column time"):
        exported(*arguments)
    with pytest.raises(pu.UserError, match="reads the particles' field 'time'"):
        gnn(make_events("znunu", 1, 10))

    on_a_worker = "import pickle, sys; gnn, events = pickle.load(sys.stdin.buffer); print(gnn(events)[0, -1])"
    printed = subprocess.check_output(
        [sys.executable, "-c", on_a_worker], input=pickle.dumps((gnn, events)), cwd=Path(__file__).parent
    )
    assert float(printed) == pytest.approx(gnn(events)[0, -1])


def test_from_arrays_keeps_every_further_field_but_the_truth():
    core = {"pt": [[1.0, 2]], "eta": [[0.0, 0]], "phi": [[0.0, 1]], "charge": [[0, 1]], "label": [[2, 1]]}
    further = {"time": [[0.5, None]], "hits": [[[1, 2], []]], "name": [["a", "b"]], "hardFraction": [[0.0, 1]]}
    events = pu.from_arrays(ak.zip(core | further, depth_limit=2))[[0, 0]]
    assert events.particles.fields[6:] == ["time", "hits", "name", "label"]
    np.testing.assert_equal(events.particles.time[1].to_list(), [0.5, np.nan])
    assert (events.particles.hits[1].to_list(), events.particles["name"][1].to_list()) == ([[1, 2], []], ["a", "b"])


def test_a_further_field_may_be_named_as_a_coordinate_or_belong_to_another_collection():
    core = {"pt": [[1.0, 2]], "eta": [[0.0, 0]], "phi": [[0.0, 1]], "charge": [[0, 1]], "label": [[2, 1]]}
    particles = pu.from_arrays(
        ak.Array(core | {"energy": [[7.0, 8]], "z": [[3.0, 4]], "jet_pt": [[9.0] * 3]})
    ).particles
    assert particles.fields[6:] == ["energy_", "z_", "label"]
    assert (particles.energy.to_list(), particles.energy_.to_list()) == ([[1, 2]], [[7, 8]])


def test_a_name_is_not_given_a_second_meaning():
    with pytest.raises(pu.UserError, match="already defined"):
        pu.extend.register_column("dz", masked=None)
    with pytest.raises(pu.UserError, match="already defined"):
        pu.extend.register_architecture("paper", "slides")
    with pytest.raises(pu.UserError, match="already defined"):

        @pu.extend.feature("pt")
        def log_pt(batch):
            return batch.pt


def test_a_format_is_one_definition_and_one_line(sample, tmp_path, monkeypatch):
    def read(columns, truth, **acceptance):
        particles = columns.particles({field: f"Mine_{field}" for field in FIELDS})
        return pu.Events.assemble(particles, columns.flat("Mine_fromPV") > 0, "my labels", **acceptance)

    mine = Format(lambda columns: "Mine_pt" in columns, ("*Mine*",), lambda columns: ("Mine_pt", ("nMine",)), read)
    monkeypatch.setitem(formats.FORMATS, "mine", mine)
    renamed = {name.replace("PFCands", "Mine"): v for name, v in branches(sample).items() if "PFCands" in name}
    path = write(tmp_path / "mine.root", renamed)
    assert ak.array_equal(pu.GNN()(pu.read(path)), pu.GNN()(pu.read(sample)))
    assert pu.run(path, tmp_path / "out", report=False, progress=False).summary["track_labels"] == {"my labels": 40}


OWN_NETWORK = Path(__file__).parents[1] / "processors/own_network.py"


def test_a_pyg_network_in_a_users_file_is_trained_on_flow_and_run_on_two_workers_by_commands_alone(tmp_path):
    shutil.copy(OWN_NETWORK, tmp_path / "mine.py")
    training, test = (write_events(tmp_path / f"{first}.root", "znunu", 80, 40, first) for first in (0, 100))
    options = ["--architecture", "gated", "--supervised", "--epochs", 5, "--learning-rate", 0.01]
    trained = cli("train", training, "-o", "m.safetensors", "--import", "mine.py", *options, "-q", cwd=tmp_path)
    assert (trained.returncode, trained.stderr) == (0, "")
    assert "The network learnt from: flow." in trained.stdout

    run = ["run", test, "-o", "out", "--model", "m.safetensors", "--model", "default", "--chunksize", 40, "-q"]
    assert "--import" in cli(*run, cwd=tmp_path).stderr
    done = cli(*run, "--import", "mine.py", "-j", 2, cwd=tmp_path)
    assert (done.returncode, done.stderr) == (0, "")
    assert "gnnM over puppi" in done.stdout
    scores = pu.Results.load(tmp_path / "out").scores()
    assert scores["gnnDefault"]["met_resolution"] < scores["gnnM"]["met_resolution"] < scores["chs"]["met_resolution"]


@pytest.mark.parametrize("objective", ["flow", "decays", "mixing", "balance"])
def test_a_network_that_has_only_forward_learns_by_each_of_the_defaults_objectives(objective):
    network = timing_network.Pointwise(["log_pt", "is_photon"])
    with training_sample(4, pileup=5) as (events, pool):
        loss = objectives.build(objective, network, Recipe((objective,)), pool)(events, np.random.default_rng(0))
    loss.backward()
    assert network.output.weight.grad.abs().sum() > 0


def test_an_imported_file_travels_to_a_worker_that_cannot_see_it(tmp_path, monkeypatch):
    monkeypatch.setattr(user_modules, "LOADED", {})
    monkeypatch.setattr(sys, "path", [*sys.path])
    (path := tmp_path / "far_away.py").write_text("def answer():\n    return 42\n")
    user_modules.load(str(path))
    parcel = pickling.dumps(sys.modules.pop("far_away").answer)
    path.unlink()
    on_a_worker = "import pickle, sys; print(pickle.load(sys.stdin.buffer)())"
    assert subprocess.check_output([sys.executable, "-c", on_a_worker], input=parcel) == b"42\n"

    (tmp_path / "faulty.py").write_text("\n1 / 0\n")
    (tmp_path / "json.py").write_text("")
    causes = {"faulty.py": "line 2: cannot be imported", "json.py": "already named json", "none.py": "cannot be read"}
    for name, cause in causes.items():
        with pytest.raises(pu.UserError, match=f"{name}.*{cause}"):
            user_modules.load(str(tmp_path / name))


def test_to_pyg_gives_the_inputs_and_the_edges_that_a_network_gets():
    events, default = detected("znunu", 1, 10), pu.GNN().stored.network()
    [graph] = pu.to_pyg(events, 0.4)
    batch, _ = batch_and_queries(default, events)
    torch.testing.assert_close(graph.features, torch.stack(default.features(batch), 1))
    np.testing.assert_array_equal(graph.dxy, events.flat.further["dxy"])
    ours, theirs = timing_network.Pointwise(["log_pt"]).edges(batch), (graph.edge_index, graph.edge_attr)
    by_pair = [attributes[(index[0] * len(batch.pt) + index[1]).argsort()] for index, attributes in (ours, theirs)]
    torch.testing.assert_close(*by_pair)


def test_work_with_a_users_network_or_feature_is_not_resumed_since_its_code_may_have_changed():
    layouts = map(architectures.named, ("pointwise", "timed", "default"))
    methods = [pu.GNN(Model.of(architectures.build(layout), layout, {})) for layout in layouts]
    assert list(map(fully_described, methods)) == [False, False, True]
