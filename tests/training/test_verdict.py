import numpy as np
import pytest

from coffea_pu.training import verdict
from coffea_pu.validation.balance import Imbalance
from coffea_pu.validation.comparison import Comparison


def events(with_z, network, start=(0.95, 20.0, 0.1), count=300):
    """Each method has a scale, a noise on the recoil in GeV, and a relative noise on the jets."""
    rng = np.random.default_rng(0)
    z, jets = np.tile([100.0 * with_z, 0], (count, 1)), np.full((count, 2), 100.0 * (not with_z))
    on_recoil, on_jets = rng.normal(size=(2, count, 2))
    methods = {"network": network, "start": start}
    met = {
        name: scale * (z + noise * on_recoil + rng.normal(size=z.shape)) for name, (scale, noise, _) in methods.items()
    }
    jet_pt = {name: scale * jets * (1 + noise * on_jets) for name, (scale, _, noise) in methods.items()}
    return Comparison(Imbalance(np.ones(count), np.ones(count), z, jets, 0 * jets, met, jet_pt))


@pytest.mark.parametrize(
    ("with_z", "network", "reason"),
    [
        (False, (0.95, 18, 0.1), None),
        (False, (0.95, 20, 0.1), "short of two errors"),
        (False, (0.5, 20, 0.1), "short of two errors"),  # shrinking every weight
        (False, (0.95, 22, 0.1), "imbalance of Z and dijet events, which is a loss"),
        (False, (0.95, 18, 0.12), "asymmetry of dijets, which is a loss"),
        (False, (1.02, 18, 0.1), "scale by +7.4%"),
        (True, (1.02, 18, 0.1), None),
        (True, (0.88, 18, 0.1), "scale by -7."),
        (True, (0.88, 10, 0.1), None),
    ],
)
def test_a_better_balance_counts_only_at_equal_scale_and_if_the_jets_and_the_scale_hold(with_z, network, reason):
    found = verdict.by_physics(events(with_z, network))
    assert found is None if reason is None else reason in found


def test_too_few_events_show_no_gain():
    assert "19 of the held-out events" in verdict.by_physics(events(True, (0.95, 5, 0.1), count=19))
    assert "19 batches" in verdict.by_loss(np.zeros(19), np.ones(19))
