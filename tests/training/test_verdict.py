import numpy as np
import pytest
from samples import make_events

from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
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
        (False, (1.02, 18), "scale by +7.4%"),
        (True, (1.02, 18), None),
        (True, (0.88, 18), "scale by -7."),
        (True, (0.88, 10), None),
    ],
)
def test_a_better_balance_counts_only_at_equal_scale_and_if_the_scale_holds(with_z, network, reason):
    found = verdict.by_physics(events(with_z, network), 0.0)
    assert found is None if reason is None else reason in found


def test_jets_that_nothing_can_check_may_move_only_for_a_large_gain():
    sample = make_events("hbb", 20, 10)
    change = verdict.jet_change(
        lambda events: 0.9 * events.weights_from(1), lambda events: events.weights_from(1), [sample]
    )
    assert change == pytest.approx(0.1)
    assert "moves jets' masses by 10%" in verdict.by_physics(events(True, (0.95, 18)), change)
    assert verdict.by_physics(events(True, (0.95, 14)), change) is None


def test_an_equal_network_seldom_passes():
    assert sum(verdict.by_physics(events(False, (0.95, 20), count=100, seed=n), 0.0) is None for n in range(60)) <= 4


def test_too_few_events_show_no_gain():
    assert "19 of the held-out events" in verdict.by_physics(events(True, (0.95, 5), count=19), 0.0)
    assert "19 batches" in verdict.by_loss(np.zeros(19), np.ones(19))
