"""Calibrations of a toy detector whose response, resolution and pileup are known."""

import gzip
import json

import awkward as ak
import correctionlib
import correctionlib.schemav2
import numpy as np
import pytest
import uproot
from balanced_toy import RESOLUTION, derived, kept, response, toy, write_toy
from coffea.jetmet_tools import CorrectedJetsFactory, CorrectionLibJECStack
from samples import flat

import coffea_pu as pu
from coffea_pu.calibration.stored import Calibration


def responses(events, calibration, weights=kept):
    """The true pT and |η| of the jets above 30 GeV, and their response."""
    true = pu.jets(pu.from_arrays(ak.with_field(events.truth, 1, "label")), ak.ones_like(events.truth.pt), 0.4)
    true = true[(true.pt > 30) & (true.muEF < 0.5)]
    found = true.nearest(pu.jets(events, weights(events), 0.4, min_pt=10, calibration=calibration), threshold=0.2)
    return flat(true.pt), abs(flat(true.eta)), flat(ak.fill_none(found.pt / true.pt, 0))


@pytest.fixture(scope="module")
def jec(tmp_path_factory):
    """From files, with data whose jets are 5% low."""
    folder = tmp_path_factory.mktemp("jec")
    files = [write_toy(folder / "mc.root", toy(2000, 1)), write_toy(folder / "data.root", toy(2000, 2, 0.95, True))]
    pu.calibrate(files, folder / "jec.json", kept, radius=0.4, executor="in-process", progress=False)
    assert {path.name for path in folder.iterdir()} == {"mc.root", "data.root", "jec.json"}
    return folder / "jec.json"


@pytest.fixture(scope="module")
def fresh():
    return toy(1500, 3)


def test_other_events_close_against_pt_eta_and_pileup(jec, fresh):
    assert np.median(responses(fresh, None)[2]) < 0.9
    for events in (fresh[fresh.n_vertices < 30], fresh[fresh.n_vertices >= 30]):
        pt, eta, ratio = responses(events, jec)
        for region in (pt < 80, pt > 80, eta < 2.5, eta > 2.5):
            assert np.median(ratio[region]) == pytest.approx(1, abs=0.5 / np.sqrt(region.sum()))


def test_the_residual_finds_the_shift_and_reaches_only_data(jec, fresh):
    rows = Calibration.load(jec).about["residual"]
    assert rows[0]["error"] < 0.012
    assert all(abs(row["factor"] - 1 / 0.95) < 2.5 * row["error"] for row in rows)
    data = toy(50, 3, data=True)
    as_data, as_simulation = (
        pu.jets(data, kept(data), 0.4, min_pt=20, calibration=jec, data=flag)[:, :1].pt for flag in (None, False)
    )
    assert np.median(flat(as_data / as_simulation)) == pytest.approx(1 / 0.95, abs=0.025)
    unknown = pu.from_arrays(data.particles, weight=1.0, tracker_eta=2.5)
    with pytest.raises(pu.UserError, match="nothing tells whether these events are data"):
        pu.jets(unknown, kept, 0.4, calibration=jec)
    simulated = pu.from_arrays(data.particles, tracker_eta=2.5, is_data=False)
    assert ak.all(pu.jets(simulated, kept, 0.4, min_pt=20, calibration=jec)[:, :1].pt == as_simulation)
    masked = data.take(np.array([0, -1]))  # an event that `ak.mask` hid does not make it simulation
    assert pu.jets(masked, kept(masked), 0.4, min_pt=20, calibration=jec).pt[0, 0] == as_data[0, 0]


def test_correctionlib_alone_gives_the_same_chs_jets_and_their_resolution(fresh, tmp_path):
    derived(pu.CHS(), simulation=toy(500, 1)).save(jec := tmp_path / "chs.json")
    assert np.median(responses(fresh[:200], jec)[2]) == pytest.approx(1, abs=0.025)
    correctionlib.schemav2.CorrectionSet.model_validate_json(jec.read_text())
    corrections, events = correctionlib.CorrectionSet.from_file(str(jec)), fresh[:50]
    jets = ak.flatten(pu.jets(events, kept(events), 0.4, min_pt=15, area=True, calibration=jec))
    compound = corrections.compound["CoffeaPU_V1_MC_L1L2L3Res_AK4PFchs"]
    assert [each.name for each in compound.inputs] == ["JetA", "JetEta", "JetPt", "Rho"]
    raw = jets.pt * (1 - jets.rawFactor)
    np.testing.assert_allclose(raw * compound.evaluate(jets.area, jets.eta, raw, jets.event_rho), jets.pt, rtol=1e-5)
    offset = corrections["CoffeaPU_V1_MC_L1RC_AK4PFchs"].evaluate
    central, forward = (1 - offset(0.5, eta, 20.0, 4.0) for eta in (0.2, 3.7))
    assert 0.02 < central < 0.7 * forward  # CHS has already taken the tracks out
    resolution = corrections["CoffeaPU_V1_MC_PtResolution_AK4PFchs"].evaluate(0.5, 200.0, 5.0)
    assert resolution == pytest.approx(RESOLUTION, rel=0.2)


def test_coffeas_factory_gives_the_same_jets_and_variations(jec, fresh):
    events, tag = fresh[:30], "CoffeaPU_V1"
    ours = pu.jets(events, kept(events), 0.4, min_pt=15, area=True, calibration=jec)
    stack = CorrectionLibJECStack.from_file(str(jec), tag, "MC", "AK4PFkept", unc_sources=["Total"], jer_tag=tag)
    names = {"JetPt": "pt", "JetMass": "mass", "JetEta": "eta", "JetA": "area", "Rho": "event_rho"}
    names = stack.blank_name_map | names | {"ptRaw": "pt_raw", "massRaw": "mass_raw", "ptGenJet": "pt_gen"}
    raw = ak.with_field(ours[["pt", "eta", "phi", "mass", "area", "event_rho"]], ak.zeros_like(ours.pt), "pt_gen")
    raw["pt_raw"], raw["mass_raw"] = (value * (1 - ours.rawFactor) for value in (ours.pt, ours.mass))
    theirs = CorrectedJetsFactory(names, stack).build(raw)
    assert flat(theirs.pt) == pytest.approx(flat(ours.pt), rel=1e-5)
    assert flat(theirs.JES_Total.up.pt) == pytest.approx(flat(ours.JES.up.pt), rel=1e-5)
    assert "JER" in theirs.fields
    assert flat(ours.pt).dtype == np.float32  # or its random seed may be negative


def test_the_met_follows_its_jets_and_their_variations(jec, fresh):
    events, weights = fresh[:500], kept(fresh[:500])
    jets, met = pu.jets(events, weights, 0.4, min_pt=15, calibration=jec), pu.met(events, weights, calibration=jec)
    assert ak.all((jets.JES.down.pt < jets.pt) & (jets.pt < jets.JES.up.pt))
    hadronic = jets[jets.muEF < 0.5]
    for source, way in (("JES", "up"), ("JES", "down"), ("JER", "up"), ("JER", "down")):
        moved = ak.sum(hadronic[source][way].px - hadronic.px, axis=1)
        assert np.median(abs(moved)) > 0.01
        assert np.median(abs(met[source][way].px - met.px + moved)) < 1e-3
    z = np.asarray(ak.any(jets.muEF > 0.5, axis=1) & (ak.num(hadronic) > 0))
    recoil = hadronic[z][:, 0]
    raw, corrected = (
        np.median(each[z].dot(recoil.to_Vector2D()) / recoil.pt**2) for each in (pu.met(events, weights), met)
    )
    assert raw > 0.15
    assert abs(corrected) < 0.03


def test_the_significance_follows_chi_squared_without_true_met(jec, fresh):
    significance = pu.met(fresh, kept(fresh), calibration=jec).significance
    assert 0.03 < np.mean(significance > 5.991) < 0.08
    assert np.median(significance) == pytest.approx(1.386, rel=0.2)


def test_datasets_that_disagree_widen_the_uncertainty(fresh):
    def uncertainty(scale):
        calibration = derived(kept, one=toy(700, 4), other=toy(700, 5, scale))
        return calibration.uncertainty("Total", np.array([0.5]), np.array([100.0]), np.array([3.0]))[0]

    assert uncertainty(1) < 0.02
    assert 0.04 < uncertainty(0.88) < 0.09


def test_a_region_without_jets_is_stated_and_gets_no_wild_factor():
    calibration = derived(kept, central=toy(150, 6, max_eta=2))
    assert any("3 to 5.2: only 0 jets, so extrapolated" in note for note in calibration.about["notes"])
    grid = np.meshgrid([0.5], np.linspace(-6, 6, 25), np.geomspace(1, 1e4, 20), [0.0, 20, 500])
    factors = calibration.evaluate("L1L2L3Res", *map(np.ravel, grid))
    assert np.all((factors > 0.7) & (factors < 2))
    measured, guessed = calibration.uncertainty("Total", np.array([0.5, 4.5]), np.full(2, 80.0), np.full(2, 3.0))
    assert guessed > 3 * measured
    assert abs(calibration.evaluate("L2Relative", np.array([0.5]), np.array([80.0]))[0] * response(0.5, 90) - 1) < 0.06


def test_too_few_events_are_refused():
    with pytest.raises(pu.UserError, match="Too few jets to calibrate"):
        derived(kept, few=toy(10, 7))
    with pytest.raises(pu.UserError, match="Too few jets to calibrate"):
        derived(kept, data=toy(100, 7, data=True))
    with pytest.raises(pu.UserError, match="Too few balanced events"):
        derived(kept, simulation=toy(150, 7), data=toy(10, 8, data=True))


def test_another_method_radius_or_file_is_refused(jec, events, tmp_path):
    with pytest.raises(pu.UserError, match=r"radius 0\.4, not 0\.8"):
        pu.jets(events, kept(events), 0.8, calibration=jec)
    with pytest.raises(pu.UserError, match=r"radius 0\.4, not 0\.7"):
        pu.PileupProcessor({"mine": kept}, radii=[0.4, 0.7], calibration=jec)
    with pytest.raises(pu.UserError, match="calibrates the method kept"):
        pu.write_weights("none.root", tmp_path / "out", {"kept": pu.Puppi()}, calibration=jec)
    content = json.loads(jec.read_text())
    for number, text in enumerate(
        [b"", b"[]", jec.read_bytes()[:5000], json.dumps(content | {"corrections": []}).encode()]
    ):
        (path := tmp_path / f"{number}.json").write_bytes(text)
        with pytest.raises(pu.UserError, match=rf"{number}\.json: not a file of"):
            pu.met(events, kept(events), calibration=path)
    (tmp_path / "jec.json.gz").write_bytes(gzip.compress(jec.read_bytes()))
    assert Calibration.load(tmp_path / "jec.json.gz").radius == 0.4


def test_run_and_weights_calibrate_the_method_that_the_file_is_for(jec, fresh, tmp_path):
    events, methods = fresh[:300], {"mine": kept, "plain": lambda events: kept(events)}
    results = pu.Results(pu.PileupProcessor(methods, calibration=jec).fill(events))
    assert results.radii == ["0.4"]
    assert abs(results.scores()["mine"]["forward_jets_bias"]) < 0.04 < -results.scores()["plain"]["forward_jets_bias"]
    assert "Median raw MET" in str(results)
    assert any("No calibration for plain" in note for note in results.summary["notes"])

    path = write_toy(tmp_path / "toy.root", events[:20])
    pu.write_weights(path, tmp_path / "w", methods, calibration=jec, area=True, substructure=True, progress=False)
    with uproot.open(tmp_path / "w/toy.weights.root") as file:
        written = file["Events"].arrays()
    jets = pu.jets(events[:20], kept(events[:20]), 0.4, min_pt=10, calibration=jec)
    assert flat(written.mineJet_ptJESUp) == pytest.approx(flat(jets.JES.up.pt), rel=1e-4)
    met = pu.met(events[:20], kept, calibration=jec)
    assert written.mineMET_rawPt.tolist() == pytest.approx(pu.met(events[:20], kept).pt, rel=1e-4)
    assert written.mineMET_ptUnclusteredUp.tolist() == pytest.approx(
        met.MET_UnclusteredEnergy.up.pt, rel=1e-3, abs=1e-3
    )
    assert {"mineJet_ptJESResidualStatDown", "mineMET_phiJERUp", "plainJet_jetId"} <= {*written.fields}
    assert {"mineJet_tau2", "plainJet_area", "plainJet_chHEF", "mineMET_significance", "plainMET_sumEt"} <= {
        *written.fields
    }
