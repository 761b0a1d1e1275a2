import numpy as np
import pytest
from samples import detected

import coffea_pu as pu
from coffea_pu.simulation import detector, random_detectors


def seen(settings, pt, eta, charge, pdg_id, z=(0.0,), collision=0):
    """What a detector makes of one particle, in 2,000 tries."""
    columns = [np.array([value]) for value in (float(pt), float(eta), 0.0, charge, pdg_id, 0.0, collision)]
    return np.concatenate([detector.reconstruct(*columns, np.array(z), settings, seed) for seed in range(2000)])


def test_a_photon_has_the_calorimeters_resolution_and_no_bias():
    pt = seen(random_detectors.DELPHES_CMS, 50, 0.01, 0, 22)[:, 0]
    assert pt.mean() == pytest.approx(50, rel=0.003)
    assert pt.std() == pytest.approx(np.sqrt(0.16**2 * 50 + 0.58**2 + 0.6**2), rel=0.06)


def test_an_untracked_hadron_bends_as_its_helix_says():
    blind = random_detectors.DELPHES_ATLAS._replace(centroid=1.0, hadron_ecal_share=0.0)
    blind = blind._replace(tracker=blind.tracker._replace(efficiency=0.0, soft_efficiency=0.0))
    _, eta, phi, *_ = seen(blind, 4, 1, 1, 211).T
    radius = 4 / (0.3 * 2)
    half_turn = np.arcsin(1.29 / (2 * radius))
    np.testing.assert_allclose(phi, -half_turn, atol=1e-5)
    np.testing.assert_allclose(np.sinh(eta), np.sinh(1) * 2 * radius * half_turn / 1.29, rtol=1e-5)


def test_a_tracked_hadron_is_not_counted_again_in_the_calorimeter():
    rows = seen(random_detectors.PHASE_2, 20, 0.3, 1, 211)
    assert rows[:, 0].sum() / 2000 == pytest.approx(20, rel=0.06)


def test_a_pileup_track_has_its_vertexs_dz_and_is_labelled_pileup_or_loose():
    *_, charge, _, label, dz, dxy, from_pv, _ = seen(random_detectors.CMS, 2, 0.3, 1, 211, z=(1.0, 4.0), collision=1).T
    assert set(from_pv[label == pu.PU]) == {0}
    assert np.median(np.abs(dxy[label == pu.PU])) < np.median(np.abs(dxy[(label == pu.UNLABELLED) & (charge != 0)]))
    assert np.median(dz[charge != 0]) == pytest.approx(3, abs=0.01)
    assert (label == pu.LV).sum() <= 2
    assert 0.15 < (label[charge != 0] == pu.UNLABELLED).mean() < 0.4


def test_the_hard_vertex_splits_at_its_rate_and_swallows_a_very_near_one():
    *_, label, dz, _, _, _ = seen(random_detectors.CMS, 20, 0.3, 1, 211).T
    moved = label == pu.PU
    assert moved.sum() / (moved | (label == pu.LV)).sum() == pytest.approx(0.9 * 0.04, abs=0.012)
    assert 0.02 < np.abs(dz[moved]).min() < np.abs(dz[moved]).max() < 0.4
    assert pu.PU not in seen(random_detectors.CMS, 20, 0.3, 1, 211, z=(1.0, 1.02), collision=1)[:, 5]


def test_any_random_detector_gives_usable_events_and_a_seed_repeats():
    rng = np.random.default_rng(0)
    for settings in (random_detectors.draw(rng) for _ in range(40)):
        events = detected("hbb", 1, 20, settings)
        assert 20 < len(events.label) < 3000
    np.testing.assert_equal(detected("hbb", 1, 20, settings).flat.columns, events.flat.columns)
