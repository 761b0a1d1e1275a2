import numpy as np
import pytest
from samples import by_hand

import coffea_pu as pu
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.physics import regions
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.validation.reference import Outcome, Reference


@pytest.mark.parametrize(("eta", "region"), [(2.45, "central"), (-2.55, "forward"), (2.9, "forward")])
def test_every_histogram_and_the_embedding_test_put_a_jet_in_the_same_region(eta, region):
    jet = [(50, eta, 0, 2)]
    events = by_hand(jet, truth=by_hand(jet).particles, tracker_eta=3)
    output = pu.PileupProcessor({"m": lambda events: events.weights_from(1)}).fill(events)
    for name in ("jet_found", "jet_efficiency", "jet_purity"):
        assert output[name][{"region": region}].sum().value == output[name].sum().value == 1
    assert output["jet_every"][{"eta": regions.ETA_SLICES[region]}].sum().value == 1
    assert output["jet_forward_pt"].sum().value == (region == "forward")

    outcome = Outcome.of(Reconstruction(events, lambda: np.ones(1, np.float32)), Reference.of(events.flat))
    scores = outcome.scores(Resamples.of(np.ones(1), least=1))
    assert np.isfinite(scores["forward"][0]) == (region == "forward")
    assert np.isfinite(scores["jet_response"][0]) == (region == "central")


def test_the_boundary_itself_is_central_also_on_an_axis():
    eta = np.float32([2.5, -2.5, 2.500001])
    assert list(regions.is_forward(eta)) == list(regions.binned_abs_eta(eta) >= 2.5) == [False, False, True]
