"""The bundled models keep their physics. The demo's collisions are in no training."""

import awkward as ak
import numpy as np
import pytest
from samples import detected, flat, make_events

import coffea_pu as pu
from coffea_pu.nn import inference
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


def test_on_collisions_with_added_pileup_the_default_beats_puppi(real):
    signal, pool = embedding.signal_and_pool(pu.read(real / "miniaod_2015_singlemuon.root")[::2])
    target = real_events.Target.of(signal.flat, flat(pu.CHS()(signal)))
    mixed = embedding.overlaid(signal, pool, seed=0).events
    measured = real_events.Measured.of(real_events.Contest({"gnn": pu.GNN()}), mixed, target)
    found = measured.scores(embedding.pooled(len(signal), 1), True, (30,), per=1)
    assert found["gnn"]["recoil"][0] < 0.95 * found[real_events.PUPPI]["recoil"][0]
    assert found["gnn"]["jet_pt"][0] < found[real_events.PUPPI]["jet_pt"][0]


def test_on_full_simulation_the_defaults_leading_jets_have_the_true_pt(real):
    events = pu.read(real / "miniaod_ul_mc_1.root")
    truth = pu.from_arrays(ak.with_field(events.truth, pu.LV, "label"))
    ours, true = pu.jets(events, pu.GNN()(events)), pu.jets(truth, pu.CHS()(truth))
    assert np.median(np.abs(ours.pt[:, 0] / true.pt[:, 0] - 1)) < 0.05


def test_the_weights_for_met_may_exceed_1_and_are_those_of_every_interface():
    events = detected("znunu", 20, 35)
    for_jets, for_met = pu.GNN()(events), pu.GNN(for_met=True)(events)
    assert ak.max(for_jets) <= 1 < ak.max(for_met) <= 3
    assert ak.min(for_met) == 0
    assert pu.met(events, pu.GNN()).pt.tolist() == pu.met(events, for_met).pt.tolist()
    assert pu.met(events, pu.Hybrid(pu.GNN(), pu.Puppi(), 1)).pt.tolist() == pytest.approx(
        pu.met(events, for_met).pt, 1e-4
    )


def test_one_pass_gives_both_weights_and_needs_no_model_file(events, tmp_path, monkeypatch):
    pu.GNN().stored.save(path := tmp_path / "model")
    gnn, calls, predict = pu.GNN(path), [], inference.predict
    path.unlink()
    monkeypatch.setattr(inference, "predict", lambda *given: calls.append(1) or predict(*given))
    pu.PileupProcessor({"gnn": gnn}).fill(events)
    assert len(calls) == 1


@pytest.mark.parametrize("label", [pu.LV, pu.PU, pu.UNLABELLED])
def test_a_hard_lepton_keeps_weight_1_whatever_its_vertex(label):
    fields = {"pt": 12.0, "eta": 0.0, "phi": 0.0, "charge": -1, "pdgId": 13, "label": label, "dz": 5.0}
    events = pu.from_arrays(ak.Array([[fields]]))
    assert [pu.GNN(for_met=for_met)(events)[0, 0] for for_met in (False, True)] == [1, 1]


def test_the_weights_for_met_leave_a_hard_photon_and_tev_jets_their_momentum(real):
    for pt, tolerance in {40: 0.04, 150: 0.01}.items():
        weights = weight_of_one_more(pu.GNN(for_met=True), detected("znunu", 50, 35), pt, (0, 2.5), 0, 22)
        assert np.median(np.abs(weights - 1)) < tolerance
    events = pu.read(real / "pfnano.root")
    for_jets, for_met = (pu.jets(events, pu.GNN(for_met=each)(events))[:, 0].pt for each in (False, True))
    assert np.abs(for_met / for_jets - 1).to_numpy().max() < 0.02


@pytest.mark.parametrize("entry", [1331, 1670])
def test_a_real_split_vertex_costs_no_jet(real, entry):
    events = pu.read(real / "miniaod_2015_singlemuon.root", entry, entry + 1)
    ours, puppis = (ak.sum(pu.jets(events, method, 0.4, min_pt=30).pt) for method in (pu.GNN(), pu.Puppi()))
    assert ours > 0.85 * puppis
