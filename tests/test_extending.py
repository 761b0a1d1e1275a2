"""A column, a network and a format of one's own, without editing the package."""

import pickle
import subprocess
import sys
from pathlib import Path

import awkward as ak
import numpy as np
import pytest
import timing_network  # noqa: F401 (it registers them)
import torch
from samples import branches, flat, make_events, rebuilt, write

import coffea_pu as pu
from coffea_pu import formats
from coffea_pu.formats.protocol import Format
from coffea_pu.nn.deprecations import without_deprecations
from coffea_pu.record.particles import FIELDS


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
