"""Where a calibration holds, and what it measures of flavours and of the data's resolution."""

from dataclasses import replace

import awkward as ak
import correctionlib
import numpy as np
import pytest
from balanced_toy import RESOLUTION, derived, kept, toy
from samples import DATA, flat

import coffea_pu as pu
from coffea_pu.calibration import pileup_weights


@pytest.fixture(scope="module")
def quiet():
    """Derived from the events with the least pileup."""
    events = toy(3000, 1)
    return derived(kept, quiet=replace(events[events.n_vertices < 20], kind="Delphes"))


def test_another_kind_of_input_is_refused_and_arrays_are_not(quiet, events):
    assert events.kind == "particle level"
    for call in (
        lambda: pu.jets(events, kept, 0.4, calibration=quiet),
        lambda: pu.met(events, kept(events), calibration=quiet),
        lambda: pu.PileupProcessor({"mine": kept}, calibration=quiet).fill(events),
    ):
        with pytest.raises(pu.UserError, match=r"input from Delphes.*events from particle level"):
            call()
    assert len(pu.met(toy(3, 0), kept, calibration=quiet)) == 3
    assert len(pu.met(events, pu.CHS(), calibration=DATA / "0.2.0/chs.json.gz")) == len(events)
    with pytest.raises(pu.UserError, match="several: CMS in one; Delphes in other"):
        derived(kept, one=replace(toy(100, 1), kind="CMS"), other=replace(toy(100, 2), kind="Delphes"))


def test_the_real_formats_know_their_kind_and_their_partons(real):
    chunks = [
        pu.read(real / name, 0, 5) for name in ("miniaod_ul_mc_2.root", "pfnano.root", "delphes_cms_eflow_pu60.root")
    ]
    assert [events.kind for events in chunks] == ["CMS", "CMS", "Delphes"]
    for events in chunks[:2]:
        partons, jets = events.load_partons().vectors(), pu.jets(events, pu.Puppi(), min_pt=20)
        assert ak.all(ak.any(ak.any(partons[:, :, None].deltaR(jets[:, None]) < 0.4, axis=2), axis=1))


def test_beyond_its_pileup_the_uncertainty_covers_the_bias_in_the_jets_and_in_the_file(quiet, tmp_path):
    events = toy(600, 2)
    soft = events.flat.pt < 1
    events = replace(events, flat=events.flat.with_columns(pt=events.flat.pt * np.where(soft, 5, 1).astype("f4")))
    events = events[events.n_vertices > 45]
    jets = pu.jets(events, kept, 0.4, min_pt=15, calibration=quiet)
    true = pu.jets(pu.from_arrays(ak.with_field(events.truth, 1, "label")), ak.ones_like(events.truth.pt), 0.4)
    true = true[(true.muEF < 0.5) & (true.pt > 50)]
    matched = true.nearest(jets, threshold=0.2)
    bias, uncertainty = (
        np.median(flat(ak.drop_none(each))) - 1 for each in (matched.pt / true.pt, matched.JES.up.pt / matched.pt)
    )
    assert 0.02 < bias < 2 * uncertainty  # the worst case: this method removes no pileup at all

    quiet.save(tmp_path / "jec.json")
    total = correctionlib.CorrectionSet.from_file(str(tmp_path / "jec.json"))["CoffeaPU_V1_MC_Total_AK4PFchs"]
    jets = ak.flatten(jets)
    np.testing.assert_allclose(
        1 + total.evaluate(jets.eta, jets.pt, jets.event_rho), jets.JES.up.pt / jets.pt, rtol=1e-5
    )
    inside = total.evaluate(0.5, 100.0, 1.0)
    assert inside < 0.02
    assert (
        min(total.evaluate(0.5, 3000.0, 1.0), total.evaluate(0.5, 6.0, 1.0), total.evaluate(5.0, 100.0, 1.0))
        > 3 * inside
    )


def test_the_flavour_source_spans_quark_and_gluon_jets_and_is_left_out_without_partons(quiet):
    calibration, events = derived(kept, mixed=toy(2500, 3, quarks=0.25)), toy(50, 4)
    jets = ak.flatten(pu.jets(events, kept, 0.4, min_pt=50, calibration=calibration))
    barrel = jets[abs(jets.eta) < 1.3]
    assert np.median(barrel.JES_Flavour.up.pt / barrel.pt) == pytest.approx(1.06, abs=0.015)
    parts = [(jets[name].up.pt / jets.pt - 1) ** 2 for name in jets.fields if name.startswith("JES_")]
    np.testing.assert_allclose(np.sqrt(sum(parts)), jets.JES.up.pt / jets.pt - 1, atol=0.003)
    assert "JES_Flavour" not in pu.jets(events, kept, 0.4, calibration=quiet).fields
    assert any(note.startswith("No flavour source") for note in quiet.about["notes"])


def test_a_wider_resolution_in_data_is_found_and_smears_only_simulation():
    calibration = derived(kept, simulation=toy(5000, 5), data=toy(5000, 6, data=True, wider=1.4))
    barrel = calibration.about["resolution"][0]
    assert barrel["error"] < 0.1
    assert barrel["factor"] == pytest.approx(1.4, abs=2.5 * barrel["error"])

    events = toy(1500, 7)
    true = pu.jets(pu.from_arrays(ak.with_field(events.truth, 1, "label")), ak.ones_like(events.truth.pt), 0.4)
    true = true[(true.muEF < 0.5) & (true.pt > 80) & (abs(true.eta) < 1.3)]

    def width(jets):
        return np.std(flat(ak.drop_none(jets.pt / true.pt)))

    smeared, as_data = (
        true.nearest(pu.jets(events, kept, 0.4, min_pt=15, calibration=calibration, data=data))
        for data in (False, True)
    )
    assert width(as_data) == pytest.approx(RESOLUTION, rel=0.15)
    assert width(smeared) / width(as_data) == pytest.approx(barrel["factor"], rel=0.05)
    assert width(smeared.JER.down) < width(smeared) < width(smeared.JER.up)
    assert ak.array_equal(as_data.JER.up.pt, as_data.pt)
    low, high = (pu.jets(events[:200], kept, 0.4, min_pt=pt, calibration=calibration).pt for pt in (5, 40))
    assert ak.array_equal(low[low >= 40], high)

    # The MET follows what the variation adds to the smeared jets. Away from 15 GeV, the same jets count for both.
    jets, met = (
        pu.jets(events, kept, 0.4, min_pt=0, calibration=calibration),
        pu.met(events, kept, calibration=calibration),
    )
    counted = (jets.pt > 15) & (jets.muEF < 0.5)
    expected = -ak.sum((jets.JER.down.px - jets.px)[counted], axis=1)
    assert np.median(abs(met.JER.down.px - met.px - expected)) < 0.01 * np.median(abs(expected))


def test_simulation_gets_the_datas_vertices():
    rng = np.random.default_rng(0)
    data, simulated = rng.poisson(20, 5000), rng.integers(0, 80, 20_000)
    counts = pileup_weights.counts(simulated)
    weight = pileup_weights.table(pileup_weights.counts(data), counts, counts)[simulated]
    assert np.average(simulated, weights=weight) == pytest.approx(data.mean(), abs=0.05)
    assert weight.mean() == pytest.approx(1)
    far = pileup_weights.counts(simulated + 100)
    assert pileup_weights.table(pileup_weights.counts(data), far, far) is None
