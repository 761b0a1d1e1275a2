"""The bundled models keep their physics. The demo's collisions are in no training."""

import awkward as ak
import numpy as np
import pytest
from samples import detected, flat, make_events

import coffea_pu as pu
from coffea_pu.methods.calling import apply
from coffea_pu.methods.names import named_methods
from workflows import embedding, real_events
from workflows.default_model.probes import LONE, weight_of_one_more


def test_both_models_beat_puppi_at_pileup_80():
    methods = {"default": pu.GNN(), "paper": pu.GNN("paper"), "puppi": pu.Puppi(), "tuned": pu.Puppi(cone=0.2)}
    scores = pu.Results(pu.PileupProcessor(methods, per_particle=True).fill(make_events("znunu", 500, 80))).scores()
    assert scores["paper"]["auc"] >= 0.79  # the default's exact zeros tie, so its AUC says little
    for name in ("default", "paper"):
        assert scores[name]["met_resolution"] < 0.8 * scores["puppi"]["met_resolution"]
    assert scores["default"]["met_resolution"] < 0.9 * scores["tuned"]["met_resolution"]
    assert abs(scores["default"]["met_bias"]) < 0.02


def test_with_no_pileup_the_default_keeps_the_jets():
    events = make_events("hbb", 200, 0)
    ours, everything = (pu.jets(events, method(events))[:, 0].pt for method in (pu.GNN(), pu.CHS()))
    assert ak.mean(ours / everything) > 0.99


def test_without_a_detector_the_default_keeps_an_isolated_photon():
    assert np.median(weight_of_one_more(pu.GNN(), make_events("hbb", 20, 140), 21, (0, 2.5), 0, 22)) > 0.9


@pytest.mark.parametrize("particle", LONE.values(), ids=LONE)
def test_the_default_keeps_a_hard_lone_particle(particle):
    assert np.mean(weight_of_one_more(pu.GNN(), detected("znunu", 100, 35), *particle) >= 0.9) >= 0.9


@pytest.mark.parametrize(("abs_eta", "pdg_id"), [((0, 2.5), 22), ((0, 2.5), 130), ((3, 4.5), 1)])
def test_no_weight_jumps_with_pt_or_falls_below_puppis_floor(abs_eta, pdg_id):
    events, pt = detected("znunu", 6, 35), np.geomspace(5, 1000, 100)
    weights = np.array([weight_of_one_more(pu.GNN(), events, value, abs_eta, 0, pdg_id) for value in pt])
    assert np.abs(np.diff(weights, axis=0)).max() < 0.2
    assert (weights.min(axis=1) >= np.minimum((pt - 20) / 180, 1) - 1e-6)[pt > 100].all()


def test_the_default_weighs_a_loose_track_by_its_dz():
    events = detected("hbb", 40, 35)
    weights, dz = flat(pu.GNN()(events)), np.abs(events.flat.further["dz"])
    assert weights[events.unlabelled & (dz < 0.05)].mean() > 0.4 > 0.15 > weights[events.unlabelled & (dz > 2)].mean()


def test_on_collisions_with_added_pileup_the_default_beats_puppi_v15(real):
    events, reference = embedding.embed(pu.read(real / "miniaod_2015_singlemuon.root", 0, 1200)[::2])
    weights = {name: apply(name, method, events, "") for name, method in named_methods(["gnn", "puppiV15"]).items()}
    found = real_events.scores(weights, events, reference, rescaled=True)
    assert found["gnn"]["recoil"][0] < 0.95 * found["puppiV15"]["recoil"][0]
    assert found["gnn"]["jet_pt"][0] < 0.9 * found["puppiV15"]["jet_pt"][0]


def test_on_full_simulation_the_defaults_leading_jets_have_the_true_pt(real):
    events = pu.read(real / "miniaod_ul_mc_1.root")
    truth = pu.from_arrays(ak.with_field(events.truth, pu.LV, "label"))
    ours, true = pu.jets(events, pu.GNN()(events)), pu.jets(truth, pu.CHS()(truth))
    assert np.median(np.abs(ours.pt[:, 0] / true.pt[:, 0] - 1)) < 0.05
