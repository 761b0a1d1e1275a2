"""The bundled models keep their physics. The demo's collisions are in no training."""

import awkward as ak
import numpy as np
import pytest
from samples import flat, make_events, rebuilt

import coffea_pu as pu
from workflows.default_model.checks import against_cms


def test_both_models_beat_puppi_at_pileup_80():
    methods = {"default": pu.GNN(), "paper": pu.GNN("paper"), "puppi": pu.Puppi(), "tuned": pu.Puppi(cone=0.2)}
    scores = pu.Results(pu.PileupProcessor(methods, per_particle=True).fill(make_events("znunu", 500, 80))).scores()
    for name in ("default", "paper"):
        assert scores[name]["auc"] >= 0.79
        assert scores[name]["met_resolution"] < 0.8 * scores["puppi"]["met_resolution"]
    assert scores["default"]["met_resolution"] < 0.9 * scores["tuned"]["met_resolution"]
    assert abs(scores["default"]["met_bias"]) < 0.02


def test_with_no_pileup_the_default_keeps_the_jets():
    events = make_events("hbb", 200, 0)
    ours, everything = (pu.jets(events, method(events))[:, 0].pt for method in (pu.GNN(), pu.CHS()))
    assert ak.mean(ours / everything) > 0.99


def test_the_default_keeps_an_isolated_photon():
    events = make_events("hbb", 20, 140)
    photon = events.particles[:, :1]
    for field, value in {"pt": 21, "charge": 0, "label": 2, "pdgId": 22}.items():
        photon = ak.with_field(photon, ak.full_like(photon[field], value), field)
    assert np.all(flat(pu.GNN()(rebuilt(events, ak.concatenate([photon, events.particles], axis=1)))[:, :1]) == 1)


def test_on_full_simulation_the_default_is_close_to_the_puppi_that_cms_stored(real):
    ratios = against_cms(real / "pfnano.root", pu.GNN())
    assert 0.97 < ratios["lowest leading jet pT"] <= ratios["highest leading jet pT"] < 1.03
    assert ratios["jets above 20 GeV"] == pytest.approx(1, abs=0.15)
    assert ratios["mean MET"] < 1.1
