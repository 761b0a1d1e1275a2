from types import SimpleNamespace

import numpy as np
import pytest
from samples import by_hand, make_events

from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.reference import Outcome
from coffea_pu.training import verdict


def events(with_z, network, start=(0.95, 20.0), count=300, seed=1):
    """Each method has a scale, and a noise on the recoil in GeV."""
    rng = np.random.default_rng(seed)
    z, jets = np.tile([100.0 * with_z, 0], (count, 1)), np.full((count, 2), 100.0 * (not with_z))
    on_recoil = rng.normal(size=(count, 2))
    methods = {"network": network, "start": start}
    met = {name: scale * (z + noise * on_recoil + rng.normal(size=z.shape)) for name, (scale, noise) in methods.items()}
    jet_pt = {name: scale * jets for name, (scale, _) in methods.items()}
    return Comparison(Imbalance(np.ones(count), np.ones(count), z, jets, 0 * jets, met, jet_pt))


@pytest.mark.parametrize(
    ("with_z", "network", "reason"),
    [
        (False, (0.95, 18), None),
        (False, (0.95, 20), "short of two errors"),
        (False, (0.5, 20), "short of two errors"),  # shrinking every weight
        (False, (0.95, 22), "imbalance of Z and dijet events, which is a loss"),
        (False, (1.1, 18), "moves the scale by 16%"),
        (True, (1.02, 18), None),
        (True, (0.8, 18), "moves the scale by 1"),
        (True, (0.8, 10), None),
    ],
)
def test_a_better_balance_counts_only_at_equal_scale_and_beyond_a_drift_of_the_scale(with_z, network, reason):
    found = verdict.by_physics(events(with_z, network), {})
    assert found is None if reason is None else reason in found


@pytest.mark.parametrize("factor", [0.5, 0.9])
def test_shrinking_only_the_weights_for_met_gains_nothing_among_dijets(factor):
    rng, is_z = np.random.default_rng(0), np.arange(150)[:, None] < 25
    z, jets = is_z * [15.0, 0], ~is_z * [100.0, 100.0]
    met = z + rng.normal(0, 10, z.shape)
    mets, jet_pt = {"network": factor * met, "start": met}, {"network": jets, "start": jets}
    assert verdict.by_physics(Comparison(Imbalance(np.ones(150), np.ones(150), z, jets, 0 * jets, mets, jet_pt)), {})


def test_jets_that_nothing_can_judge_may_move_only_by_less_than_the_gain():
    def every(weight):
        return lambda events: weight * events.weights_from(1)

    moves = verdict.jet_moves(every(0.8), every(1), [make_events("hbb", 20, 10)])
    assert moves == pytest.approx({"jets' mass": 0.2, "fakes": 0, "forward jets": 0})
    assert "moves the jets' mass by 20%" in verdict.by_physics(events(True, (0.95, 18)), moves)
    assert verdict.by_physics(events(True, (0.95, 14)), moves) is None


def test_jets_that_appear_and_forward_jets_that_vanish_are_moves():
    sample = by_hand([(50, 0, 0, 1), (50, 4, 2, 2)])
    tracks, everything = (lambda events: events.weights_from(0)), (lambda events: events.weights_from(1))
    assert verdict.jet_moves(tracks, everything, [sample])["forward jets"] == 0.5
    assert verdict.jet_moves(everything, tracks, [sample])["fakes"] == 1


@pytest.mark.parametrize(
    ("changes", "reason"), [({"fakes": 0.54}, "fakes"), ({"forward": 0.5}, "forward jets"), ({}, None)]
)
def test_more_fakes_or_fewer_forward_jets_undo_any_gain(changes, reason):
    rng, found = np.random.default_rng(0), events(True, (0.95, 10))

    def outcome(fakes=0.32, forward=0.7):
        recoil, one = np.tile([50.0, 0], (300, 1)), np.ones(300)
        kept = (rng.random(300) < forward) * 1.0
        return Outcome(
            recoil + 1, recoil, recoil, rng.poisson(fakes, 300), one.astype(int), 40 * one, 4 * one, kept, one
        )

    outcomes = {"network": outcome(**changes), "start": outcome()}
    for name, each in outcomes.items():
        scores = each.scores(Resamples.of(np.ones(300)))
        found.samples[name] |= {f"embedded_{key}": scores[key] for key in ("fakes", "forward")}
    object.__setattr__(found, "embedding", SimpleNamespace(against_chs=False))
    said = verdict.by_physics(found, {"fakes": 0.9, "forward jets": 0.9})
    assert said is None if reason is None else f"in the {reason}, which is a loss" in said


def test_an_equal_network_seldom_passes():
    assert sum(verdict.by_physics(events(False, (0.95, 20), count=100, seed=n), {}) is None for n in range(60)) <= 4


def test_too_few_events_show_no_gain():
    assert "19 of the held-out events" in verdict.by_physics(events(True, (0.95, 5), count=19), {})
    assert "19 batches" in verdict.by_loss(np.zeros(19), np.ones(19))
