import json

import awkward as ak
import numpy as np
import pytest
from balanced_toy import kept, toy, write_toy
from samples import as_data, branches, by_hand, make_events, write

import coffea_pu as pu
from coffea_pu.physics import balanced
from coffea_pu.plots.validation import bins
from coffea_pu.record.labels import LV, UNLABELLED
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.validation import survey
from coffea_pu.scoring.validation.balance import Imbalance


def test_the_recoil_the_stored_met_and_a_dijet_are_measured_as_by_hand():
    z = [(50, 0, 1.147, LV, 13), (50, 0, -1.147, LV, -13), (41, 2, np.pi, UNLABELLED), (1, 0, 0, 0)]
    dijet = [(80, 2, 0, LV), (40, 2, 0.1, UNLABELLED), (100, 0, np.pi, LV), (1, 0, 0, 0)]
    particles = by_hand(z, dijet).particles
    events = pu.from_arrays(ak.with_field(particles, np.sign(particles.pdgId) * particles.charge, "charge"))
    events.stored_met["DeepMET"] = np.array([[-4.0, 3.0], [0, 0]])
    rows = Imbalance.of(events, balanced.find(events), {"half": lambda events: events.weights_from(0.5)}, "")
    z_pt = 100 * np.cos(1.147)
    np.testing.assert_allclose(rows.hadronic_met["half"][0], [20.5, 0], atol=1e-4)
    np.testing.assert_allclose(rows.hadronic_met["DeepMET"][0], [z_pt - 4, 3], atol=1e-4)
    np.testing.assert_allclose(rows.jet_pt["half"], [[0, 0], [100, 100]], atol=0.1)
    scores = rows.recoil("half", Resamples.of(np.ones(2), least=1), ~rows.dijet)
    assert scores["response"][0] == pytest.approx(20.5 / z_pt)


def test_data_is_shown_over_simulation_and_truth_changes_no_score(tmp_path):
    simulation = pu.simulate(tmp_path / "z.root", "zmumu", 70, 30, pool_size=200, progress=False)
    data = write(tmp_path / "data.root", as_data(branches(simulation)))
    methods = {"<b>$all": lambda events: ak.ones_like(events.particles.pt), "puppi": pu.Puppi()}
    found = pu.validate([simulation, data], tmp_path / "out", methods, progress=False)
    assert found.scores["data"] == found.scores["simulation"]
    assert found.scores["data"]["puppi"]["z_recoil_response"] == pytest.approx(0.95, abs=0.1)
    # Keeping all of 30 collisions is far worse than PUPPI, on whichever events Pythia's version makes.
    assert found.scores["data"]["<b>$all"]["z_recoil_perpendicular_gain_over_puppi"] < -0.1
    assert found.scores["data"]["<b>$all"]["z_recoil_error_gain_over_puppi"] < -0.1
    assert "dijet_asymmetry" not in found.scores["data"]["puppi"]
    page, summary = ((tmp_path / "out" / name).read_text("utf-8") for name in ("report.html", "summary.json"))
    assert "Open markers are “simulation”" in page
    assert "<b>" not in page
    assert json.loads(summary)["samples"]["data"]["scores"] == found.scores["data"]
    assert (tmp_path / "out/figures/1-data/z_response_vs_vertices.png").exists()


def test_embedding_moves_nothing_that_ignores_pileup_and_much_that_keeps_it(tmp_path):
    methods = {"tracks": lambda events: events.weights_from(0), "chs": pu.CHS()}
    options = {"pileup": make_events("pileup", 250, 20), "progress": False}
    found = pu.validate(make_events("znunu", 60, 40), tmp_path, methods, **options)
    tracks, chs = found.scores["simulation"].values()
    assert (tracks["embedded_recoil"], tracks["embedded_jet_response"]) == pytest.approx((0, 1), abs=1e-3)
    assert chs["embedded_recoil"] > 10
    assert "set against itself" in repr(found)


def test_embedded_z_bosons_are_scored_against_their_muons(tmp_path):
    events = pu.read(pu.simulate(tmp_path / "z.root", "zmumu", 50, 20, pool_size=200, progress=False))
    methods = {"chs": pu.CHS(), "tracks": lambda events: events.weights_from(0)}
    found = pu.validate(events, tmp_path / "out", methods, pileup=make_events("pileup", 250, 10), progress=False)
    chs, tracks = found.scores["simulation"].values()
    assert tracks["embedded_z_recoil"] == pytest.approx(tracks["z_recoil_error"], rel=1e-3)
    assert chs["embedded_z_recoil"] > chs["z_recoil_error"]
    assert "embedded_z_recoil_gain_over_tracks" in chs


def test_on_collisions_the_few_hard_z_give_no_recoil_and_the_stored_puppi_is_shown(real, tmp_path):
    found = pu.validate(real / "miniaod_2015_singlemuon.root", tmp_path, max_events=500, progress=False)
    of_cms = ["RawMET", "MET", "RawPuppiMET", "PuppiMET", "Jet, R = 0.4", "JetPuppi, R = 0.4"]
    assert list(found.scores["data"]) == ["gnn", "puppi", "stored", *of_cms]
    assert "z_recoil_response" not in found.scores["data"]["gnn"]
    assert "Left out, for having under 20 events or jets: All Z; Z above 30 GeV" in (
        tmp_path / "report.html"
    ).read_text("utf-8")
    assert found.scores["data"]["stored"]["dijet_asymmetry"] == pytest.approx(0.14, abs=0.07)


def test_simulation_is_weighted_to_the_datas_pileup_and_the_tail_is_listed_by_number(tmp_path):
    data, simulation = toy(900, 1, data=True), toy(900, 2)
    data = data[data.n_vertices < 25]
    paths = [write_toy(tmp_path / f"{name}.root", events) for name, events in (("data", data), ("mc", simulation))]
    write(
        paths[0], branches(paths[0]) | {"luminosityBlock": np.full(len(data), 7), "event": np.arange(len(data)) + 100}
    )
    found = pu.validate(paths, tmp_path / "out", {"all": kept}, chunksize=100, progress=False)
    of_data, weighted = found.samples
    rows = weighted.comparison.imbalance
    assert np.average(rows.vertices, weights=rows.weight) == pytest.approx(data.n_vertices.mean(), abs=0.5)
    assert rows.vertices.mean() > 30
    assert weighted.survey["met_phi"][0, 30:, :].sum().value == 0

    listed = found.summary["samples"]["data"]["met_tail"]
    met = pu.met(data, kept).pt.to_numpy()
    assert listed == of_data.tail
    assert [event["largest"] for event in listed[:3]] == pytest.approx(np.sort(met)[::-1][:3], abs=0.1)
    assert (listed[0]["event"], listed[0]["entry"]) == (met.argmax() + 100, met.argmax())
    assert f"300000:7:{met.argmax() + 100}" in (tmp_path / "out/report.html").read_text("utf-8")
    assert (tmp_path / "out/report.pdf").read_bytes().count(b"/Type /Page ") > 20


def test_a_w_has_its_transverse_mass_and_a_jet_its_place_on_the_map():
    w = [(40, 0, 0, LV, 13), (30, 1, 2, LV), (1, 3, 0, 0)]
    hists = survey.fill(by_hand(w, w[1:]), {"all": kept}, "")
    met = -(40 + 30 * np.exp(2j))
    assert hists["w_mass"].sum().value == 1
    assert hists["w_mass"][0, ::sum, 1j * np.sqrt(2 * 40 * (abs(met) - met.real))].value == 1
    assert hists["met_phi"][0, ::sum, 1j * np.angle(met)].value == 1
    assert hists["jet_map"][0, 1j, 2j].value == hists["jet_map"].sum().value == 2  # the muon is no jet


@pytest.mark.parametrize(("count", "fewest", "least"), [(35, 2, 10), (100, 3, 20), (2000, 8, 40)])
def test_a_figures_bins_are_those_that_the_sample_can_fill(count, fewest, least):
    values = np.random.default_rng(0).exponential(20, count)
    filled = np.histogram(values, bins.merged(range(0, 300, 5), values, np.ones(count)))[0]
    assert (len(filled) >= fewest, filled.min() >= least, filled.sum()) == (True, True, count)
