import numpy as np
import pytest

from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.recoil import error_at_equal_response


def recoils(size):
    rng = np.random.default_rng(0)
    true = rng.normal(0, 30, (size, 2))
    return true + rng.normal(0, 10, (size, 2)), true, Resamples.of(np.ones(size))


def test_shrinking_soft_recoils_gains_nothing_in_bins_but_would_with_one_scale():
    seen, true, events = recoils(2000)
    plain = error_at_equal_response(seen, true, events, [25])
    assert plain[0] == pytest.approx(10 * np.sqrt(np.pi / 2), rel=0.04)
    shrunk = seen * np.where(np.hypot(*true.T) < 25, 0.7, 1)[:, None]
    np.testing.assert_allclose(error_at_equal_response(shrunk, true, events, [25]), plain, rtol=1e-5)
    assert error_at_equal_response(shrunk, true, events, [])[0] < 0.98 * plain[0]


def test_a_resample_is_scored_with_its_own_scales():
    seen, true, events = recoils(300)
    drawn = np.repeat(np.arange(300), events.counts[:, 5])
    alone = error_at_equal_response(seen[drawn], true[drawn], events, [25])[0]
    assert error_at_equal_response(seen, true, events, [25])[5] == pytest.approx(alone, rel=1e-5)


def test_bins_that_are_too_small_are_merged_and_too_few_events_have_no_score():
    seen, true, events = recoils(100)
    np.testing.assert_array_equal(
        error_at_equal_response(seen, true, events, [0, 3, 30, 90, np.inf]),
        error_at_equal_response(seen, true, events, [30]),
    )
    for size in (0, 5):
        assert np.isnan(error_at_equal_response(*recoils(size))).all()


def test_a_response_that_is_hardly_known_gives_a_large_error_and_no_absurd_one():
    rng = np.random.default_rng(0)
    true = rng.normal(0, 8, (50, 2))
    samples = error_at_equal_response(0.6 * true + rng.normal(0, 15, true.shape), true, Resamples.of(np.ones(50)))
    assert 0.1 < samples.std() / samples[0] < 1


def test_a_soft_bin_whose_response_is_lost_in_noise_gives_a_large_error_and_not_nan():
    seen, true, events = recoils(2000)
    lost = np.where(np.hypot(*true.T)[:, None] < 25, seen - 1.05 * true, seen)
    found, plain = (error_at_equal_response(each, true, events, [25]) for each in (lost, seen))
    assert np.all(found > 2 * plain)
