from dataclasses import replace

import awkward as ak
import hist
import numpy as np
import pytest
from coffea.processor import accumulate
from samples import by_hand, flat, make_events
from scipy.stats import mannwhitneyu

import coffea_pu as pu
from coffea_pu.scoring import scores
from coffea_pu.scoring.histograms import AXES


def response(values, weight=1.0):
    return hist.Hist(*AXES["met_response"], storage="weight").fill(values, weight=weight)


def test_binned_scores_equal_the_exact_ones_and_shrinking_gains_nothing():
    values = np.random.default_rng(0).lognormal(0.05, 0.08, 20_000)
    low, median, high = np.quantile(values, [0.16, 0.5, 0.84])
    for scale in (1, 0.3):
        bias, resolution = scores.bias_and_resolution(response(values * scale))
        assert bias.value == pytest.approx(median * scale - 1, abs=3e-4)
        assert resolution.value == pytest.approx((high - low) / 2 / median, rel=3e-3)


def test_the_quoted_errors_are_the_scatter_between_samples():
    rng = np.random.default_rng(1)
    found = np.array(
        [scores.bias_and_resolution(response(rng.normal(1, 0.1, 1000), rng.uniform(0, 2, 1000))) for _ in range(150)]
    )
    np.testing.assert_allclose(found[:, :, 1].mean(axis=0), found[:, :, 0].std(axis=0), rtol=0.15)


def test_negative_weights_cancel_their_positive_twins():
    rng = np.random.default_rng(2)
    values, extra = rng.normal(1, 0.1, 2000), rng.normal(1.5, 0.1, 500)
    mixed = response(np.r_[values, extra, extra], np.r_[np.ones(2500), -np.ones(500)])
    assert scores.bias_and_resolution(mixed)[1].value == pytest.approx(
        scores.bias_and_resolution(response(values))[1].value
    )


def test_the_processors_scores_equal_those_computed_from_the_public_arrays():
    events, method = make_events("znunu", 300, 20), pu.GNN("paper")
    weights = method(events)
    found = pu.Results(pu.PileupProcessor({"m": method}, per_particle=True).fill(events)).scores()["m"]

    truth = pu.from_arrays(ak.with_field(events.truth, 1, "label"))
    ones = pu.CHS()(truth)
    true_jets, true_met = pu.jets(truth, ones), pu.met(truth, ones)
    lead = true_jets[abs(true_jets.eta) < 3.3][:, :1]
    pairs = ak.cartesian([lead[(lead.pt > 20) & (lead.mass > 1)], pu.jets(events, weights)])
    true, reco = ak.unzip(pairs[pairs["0"].deltaR(pairs["1"]) < 0.1])
    exact = {
        "met": (pu.met(events, weights).pt / true_met.pt)[true_met.pt > 50].to_numpy(),
        "jet_pt": flat(reco.pt / true.pt),
        "jet_mass": flat(reco.mass / true.mass),
    }
    for name, values in exact.items():
        low, median, high = np.quantile(values, [0.16, 0.5, 0.84])
        assert found[f"{name}_bias"] == pytest.approx(median - 1, abs=0.002)
        assert found[f"{name}_resolution"] == pytest.approx((high - low) / 2 / median, abs=0.002)
    hard, soft = (flat(weights)[events.unlabelled & (events.hard_fraction == kind)] for kind in (1, 0))
    assert found["auc"] == pytest.approx(mannwhitneyu(hard, soft).statistic / len(hard) / len(soft), abs=1e-3)


@pytest.mark.parametrize("tracker_eta", [2.5, 3, 4])
def test_lost_jets_and_fakes_are_counted_by_region_wherever_the_tracker_ends(tracker_eta):
    truth = by_hand([(50, 0, 0, 2), (50, 0, 2, 2), (50, 3.5, 0, 2), (15, -1, -2, 2)]).particles
    kept = [(12, 0.1, 0.1, 2), (9, 0, 2, 2), (50, 3.5, 0, 2), (40, -1, -2, 2), (40, -4, 1, 2), (40, 4, -2, 2)]
    found = pu.Results(
        pu.PileupProcessor({"m": pu.CHS()}).fill(by_hand(kept, truth=truth, tracker_eta=tracker_eta))
    ).scores()["m"]
    assert [found[f"{region}_{name}"] for name in ("efficiency", "fakes") for region in ("central", "forward")] == [
        0.5,
        1,
        0,
        2,
    ]


def test_the_table_has_no_forward_rows_without_forward_jets_and_claims_no_error_of_zero():
    jet = [(50, 0, 0, 2)]
    table = str(pu.Results(pu.PileupProcessor({"m": pu.CHS()}).fill(by_hand(jet, truth=by_hand(jet).particles))))
    assert "Central jets: fakes" in table
    assert "Forward" not in table
    assert "± 0.000" not in table


def test_a_paired_error_is_the_scatter_of_the_gain_and_smaller_than_the_unpaired_one():
    rng, found = np.random.default_rng(3), []
    for _ in range(60):
        shared, group = rng.normal(0, 0.1, 2000), rng.integers(24, size=2000)
        values = [1 + scale * shared + rng.normal(0, 0.01, 2000) for scale in (0.8, 1)]
        both = (hist.Hist(*AXES["met_groups"], storage="weight").fill(group, each) for each in values)
        found.append(scores.gain(*both))
    gain, error = np.transpose(found)
    assert gain.mean() == pytest.approx(0.198, abs=0.005)
    assert error.mean() == pytest.approx(gain.std(), rel=0.3)
    resolution = scores.bias_and_resolution(response(values[1]))[1]
    assert error.mean() < 0.4 * resolution.error / resolution.value


def test_every_jet_counts_and_a_lost_one_has_response_zero():
    rows = [[(50, 0, 0, 2), (40, 3.5, 2, 2)]] * 30
    events = by_hand(*rows, truth=by_hand(*rows).particles)

    def method(events):  # loses two thirds of the forward jets
        return ak.where(events.particles.eta < 3, 0.9, np.arange(30) % 3 == 0)

    found = pu.Results(pu.PileupProcessor({"m": method}).fill(events)).scores()["m"]
    assert found["central_jets_bias"] == pytest.approx(-0.1, abs=0.01)
    assert found["forward_jets_bias"] == pytest.approx(-1, abs=1e-4)
    assert "forward_jets_resolution" not in found


def test_the_results_give_gains_that_follow_from_their_resolutions():
    methods = {"gnn": pu.GNN("paper"), "puppi": pu.Puppi(), "twin": pu.Puppi()}
    results = pu.Results(pu.PileupProcessor(methods).fill(make_events("znunu", 300, 40)))
    found, gains = results.scores(), results.gains("puppi")
    for name in ("met", "jet_pt", "jet_mass"):
        expected = 1 - found["gnn"][f"{name}_resolution"] / found["puppi"][f"{name}_resolution"]
        assert gains["gnn"][f"{name}_gain"] == pytest.approx(expected, abs=0.02)
    assert set(gains["twin"].values()) == {0}
    assert results.summary["gains"]["puppi"] == gains
    assert "MET: gain in resolution over puppi" in str(results)


def test_methods_that_saw_different_events_have_no_gains():
    events, job = make_events("znunu", 100, 20), pu.PileupProcessor({"puppi": pu.Puppi()}, stored=True)
    stored = replace(events, flat=events.flat.with_columns(puppiWeight=flat(pu.Puppi(cone=0.2)(events))))
    results = pu.Results(accumulate([job.fill(stored, "with"), job.fill(events, "without")]))
    assert "met_gain" in results.gains("stored", "with")["puppi"]
    assert results.gains("stored") == results.gains("stored", "without") == {"puppi": {}}
