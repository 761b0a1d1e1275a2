"""Calibrated MET: type 1 against coffea's factory, a network's own response, the unclustered energy and φ."""

from dataclasses import replace

import awkward as ak
import correctionlib
import numpy as np
import pytest
from balanced_toy import derived, kept, toy
from coffea.jetmet_tools import CorrectedJetsFactory, CorrectedMETFactory, CorrectionLibJECStack
from coffea.jetmet_tools.correctionlib_adapters import CorrectionLibJEC
from samples import by_hand, detected

import coffea_pu as pu
from coffea_pu.physics.met import missing


def xy(met):
    return np.stack([met.px.to_numpy(), met.py.to_numpy()], axis=1)


@pytest.mark.parametrize("method", [pu.Puppi(), pu.CHS()], ids=["puppi", "chs"])
def test_type_1_and_its_variation_are_those_of_coffeas_factory(method, tmp_path):
    derived(method, simulation=toy(400, 1)).save(path := tmp_path / "jec.json")
    events, tag = toy(40, 2), "CoffeaPU_V1"
    met = pu.met(events, method, calibration=path)
    ours = pu.jets(events, method, 0.4, min_pt=10, area=True, calibration=path)

    stack = CorrectionLibJECStack.from_file(str(path), tag, "MC", "AK4PFchs", unc_sources=["Total", "SimulationStat"])
    names = stack.blank_name_map | {"JetPt": "pt", "JetMass": "mass", "JetEta": "eta", "JetPhi": "phi", "JetA": "area"}
    names |= {
        "Rho": "event_rho",
        "ptRaw": "pt_raw",
        "massRaw": "mass_raw",
        "JetChEmEF": "chEmEF",
        "JetNeEmEF": "neEmEF",
    }
    names |= {"JetMuonSubtrFactor": "muEF", "JetMuonSubtrDeltaPhi": "zero", "METpt": "pt", "METphi": "phi"}
    names |= {"ptGenJet": "zero"}
    names |= {"RawMETpt": "pt", "RawMETphi": "phi", "UnClusteredEnergyDeltaX": "dx", "UnClusteredEnergyDeltaY": "dy"}
    jets = {name: ours[name] for name in ("pt", "eta", "phi", "mass", "area", "event_rho", "chEmEF", "neEmEF", "muEF")}
    jets |= {f"{name}_raw": ours[name] * (1 - ours.rawFactor) for name in ("pt", "mass")} | {"zero": 0 * ours.pt}
    file = correctionlib.CorrectionSet.from_file(str(path))
    full, offset = file.compound[f"{tag}_MC_L1L2L3Res_AK4PFchs"], file[f"{tag}_MC_L1FastJet_AK4PFchs"]
    raw = ak.zip({"pt": met.rawPt, "phi": met.rawPhi, "dx": 0 * met.pt, "dy": 0 * met.pt})
    theirs = CorrectedMETFactory(names, CorrectionLibJEC(full), CorrectionLibJEC(offset)).build(
        raw, CorrectedJetsFactory(names, stack).build(ak.zip(jets)), raw
    )
    assert np.median(abs(met.pt - met.rawPt)) > 1
    np.testing.assert_allclose(theirs.pt, met.pt, atol=0.01)
    np.testing.assert_allclose(theirs.JES_Total.up.pt, met.JES.up.pt, atol=0.01)
    np.testing.assert_allclose(theirs.JES_SimulationStat.down.pt, met.JES_SimulationStat.down.pt, atol=0.01)


def test_the_unclustered_energy_moves_each_particle_outside_the_jets_by_cmss_resolution():
    calibration = derived(kept, simulation=toy(200, 1))
    jet = [(60, 0, 2, pu.LV), (60, 0, 2.1, pu.UNLABELLED)]
    soft = [(4, 0, 0, pu.UNLABELLED, 130), (9, 0, -np.pi / 2, pu.UNLABELLED, 22), (9, 1, 3, pu.PU)]
    met = pu.met(by_hand(jet + soft, tracker_eta=2.5), kept, calibration=calibration)
    up, down = (xy(met.MET_UnclusteredEnergy[way])[0] - xy(met)[0] for way in ("up", "down"))
    np.testing.assert_allclose([up, -down], [[-4 * 0.25, 9 * np.sqrt(0.0009 / 9 + 1e-6)]] * 2, atol=1e-4)


def test_a_shift_of_the_datas_met_is_found_and_removed_from_data_alone():
    def shifted(events):
        factor = np.where(events.flat.pt < 1, 1 + 0.05 * np.cos(events.flat.phi), 1).astype("f4")
        return replace(events, flat=events.flat.with_columns(pt=events.flat.pt * factor))

    calibration = derived(kept, simulation=toy(1500, 1), data=shifted(toy(1500, 2, data=True)))
    assert list(calibration.about["met"]["Type1MET"]["shift"]) == ["data"]
    events = shifted(toy(1500, 3, data=True))
    for busy in (events[events.n_vertices < 30], events[events.n_vertices >= 30]):
        corrected, as_simulation = (pu.met(busy, kept, calibration=calibration, data=data) for data in (True, False))
        assert xy(as_simulation).mean(axis=0)[0] < -1
        np.testing.assert_allclose(xy(corrected).mean(axis=0), 0, atol=1.5)


@pytest.fixture(scope="module")
def of_network():
    """In a detector that has lost a fifth of every pT."""
    events = detected("znunu", 700, 20)
    events = replace(events, flat=events.flat.with_columns(pt=events.flat.pt * np.float32(0.8)))
    return derived(pu.GNN(for_met=True), simulation=events[:400]), events[400:]


def test_a_networks_met_gets_a_response_of_1_and_keeps_its_direction(of_network):
    calibration, events = of_network
    met, true = pu.met(events, pu.GNN(), calibration=calibration), missing(events.flat_truth)
    raw = xy(pu.met(events, pu.GNN()))
    np.testing.assert_allclose(met.rawPt, np.hypot(*raw.T))
    assert (raw * true).sum() / (true**2).sum() < 0.9
    assert (xy(met) * true).sum() / (true**2).sum() == pytest.approx(1, abs=0.03)
    assert np.median(abs(met.phi - met.rawPhi)) < 1e-6
    assert np.mean(met.JES.up.pt > met.JES.down.pt) > 0.8


def test_a_network_and_its_weights_for_met_share_one_met_and_its_weights_for_jets_get_type_1(of_network):
    calibration, events = of_network[0], of_network[1][:20]
    for_jets, for_met = pu.GNN(), pu.GNN(for_met=True)
    own, *same, type_1 = (
        pu.met(events, each, calibration=calibration) for each in (for_jets, for_met, for_met(events), for_jets(events))
    )
    for met in same:
        assert ak.array_equal([met.pt, met.JES.up.pt], [own.pt, own.JES.up.pt])
    assert ak.array_equal(type_1.rawPt, pu.met(events, for_jets(events)).pt)
    assert np.median(abs(type_1.phi - type_1.rawPhi)) > 1e-4
    assert ak.array_equal(*(pu.jets(events, each, 0.4, calibration=calibration).pt for each in (for_jets, for_met)))
    with pytest.raises(pu.UserError, match="These weights exceed 1"):
        pu.met(events, for_met(events) * 1, calibration=calibration)


def test_a_networks_response_leaves_a_lepton_alone(of_network):
    events = by_hand([(60, 0, 0, pu.LV, 13)], [(60, 0, 0, pu.LV, 211)], tracker_eta=2.5)
    met = pu.met(events, pu.GNN(), calibration=of_network[0])
    assert met.pt[0] == pytest.approx(60)
    assert met.pt[1] > 1.1 * met.rawPt[1]
