"""A few huge generator weights leave few effective events."""

from dataclasses import replace

import numpy as np
import pytest
from samples import make_events

import coffea_pu as pu
from coffea_pu.scoring import tuning
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.report import Sample, Validation
from coffea_pu.training import verdict

COUNT = 855


def compared(weight):
    rng = np.random.default_rng(0)
    z = np.tile([100.0, 0], (len(weight), 1))
    no_jets = np.zeros_like(z)
    met = {name: z + rng.normal(0, noise, z.shape) for name, noise in (("network", 10), ("start", 20))}
    return Comparison(Imbalance(weight, np.ones(len(z)), z, no_jets, no_jets, met, dict.fromkeys(met, no_jets)))


def validated(weight):
    sample = Sample("mc", True, compared(weight), {}, [])
    return Validation([sample], {"network": "", "start": ""}).summary["samples"]["mc"]


def with_huge(count, size=1e5, events=COUNT):
    return np.where(np.arange(events) < count, size, 1.0)


@pytest.mark.parametrize("size", [1e5, -1e5])
def test_validate_caps_a_few_huge_weights_and_says_so(size):
    found = validated(with_huge(3, size))
    assert found["scores"] == validated(with_huge(3, np.sign(size)))["scores"]
    assert found["scores"]["network"]["z_recoil_parallel"] == pytest.approx(10, rel=0.1)
    assert f"855 Z and dijet events count as {3 * (size > 0):.1f} effective events" in found["notes"][1]
    assert "the weights of 3 of them, which hold 99.7% of the total, are capped at 1." in found["notes"][1]


def test_weights_that_leave_enough_effective_events_are_used_as_they_are():
    weight = with_huge(3, 30.0)
    np.testing.assert_array_equal(compared(weight).balanced.weight, weight)
    [note] = validated(weight)["notes"]
    assert "855 Z (249.8 effective)" in note


def test_where_capping_a_few_is_not_enough_the_weights_are_named_as_the_cause():
    weight = with_huge(19)
    found = validated(weight)
    assert found["scores"] == {"network": {}, "start": {}}
    assert "855 Z (19.0 effective)" in found["notes"][0]
    assert "under 20 effective events" in found["notes"][0]
    assert "weights leave 19.0 effective events" in verdict.by_physics(compared(weight), 0.0)


def test_equal_weights_of_any_size_are_not_blamed():
    assert validated(np.full(COUNT, 0.1, np.float32))["notes"] == validated(np.ones(COUNT))["notes"]
    assert "effective" not in validated(np.ones(10))["notes"][0]


def test_the_results_of_run_name_the_weights_that_cost_them_their_resolutions():
    events, job = make_events("znunu", 100, 20), pu.PileupProcessor({"chs": pu.CHS()})
    assert pu.Results(job.fill(events, "mc", np.full(100, 0.1))).summary["notes"] == {}
    summary = pu.Results(job.fill(events, "mc", with_huge(3, events=100))).summary
    assert "met_resolution" not in summary["methods"]["chs"]
    [note] = summary["notes"]
    assert note.startswith("mc: the event weights differ, so the 100 events count as 3.0 effective events")
    assert "MET resolution has " in note


def test_a_scan_that_scores_nothing_gives_its_effective_entries():
    events = replace(make_events("znunu", 100, 20), weight=10.0 ** (np.arange(100) / 2))
    candidates = {"puppi": pu.Puppi()}
    scan = tuning.Tuning.of(candidates, tuning.fill(candidates, [], events, ""))
    assert scan.best == {}
    assert "generator weights; MET has 1." in scan.why_unscored
