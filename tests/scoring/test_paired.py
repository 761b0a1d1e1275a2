import numpy as np
import pytest

from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples, estimate


def test_resampled_scores_equal_numpys_and_their_errors_the_textbooks():
    values = np.random.default_rng(1).normal(5, 2, 2000)
    events = Resamples.of(np.ones(2000))
    for column in (0, 7):
        expected = np.quantile(np.repeat(values, events.counts[:, column]), [0.16, 0.5, 0.84])
        np.testing.assert_allclose(events.quantiles(values)[:, column], expected)
    assert estimate(events.mean(values)) == pytest.approx((values.mean(), 2 / 2000**0.5), rel=0.1)
    assert paired.gain(events.mean(0.9 * values), events.mean(values)) == pytest.approx((0.1, 0), abs=1e-9)
    assert np.isnan(events[values > 10].median(values[values > 10])).all()
    weighted = Resamples.of(np.where(values > 5, 3.0, 1.0))
    assert weighted.median(values)[0] == pytest.approx(
        np.median(np.repeat(values, weighted.weight.astype(int))), abs=0.01
    )
