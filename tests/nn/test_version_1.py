"""Version 1 models give, for good, the weights that the release which wrote them gave.

`detector.root` holds six events, made from the demo's collisions, that reach every branch of those networks: towers,
soft and forward particles, hard photons, lone hadrons, forward-calorimeter ids and loose tracks. `retrained` is the
last bundled default of that format, and `random` has untrained weights, so that no term is too small to be seen.
"""

import numpy as np
import pytest
from samples import DATA, branches, flat, without, write

import coffea_pu as pu

V1 = DATA / "v1"
WEIGHTS = dict(np.load(V1 / "detector_weights.npz"))
DROPPED = {"fromPV": (), "puppiWeight": ("PFCands_fromPV",), "dz": ("PFCands_fromPV", "PFCands_puppiWeight")}


@pytest.mark.parametrize("case", WEIGHTS)
def test_a_version_1_model_gives_its_released_weights_with_each_source_of_labels(case, tmp_path):
    model, labels = case.split("_")
    events = pu.read(write(tmp_path / "d.root", without(branches(V1 / "detector.root"), *DROPPED[labels])))
    np.testing.assert_allclose(flat(pu.GNN(V1 / f"{model}.safetensors")(events)), WEIGHTS[case], atol=1e-5, rtol=1e-4)


def test_its_labels_survive_a_trip_through_arrays_and_a_fine_tuning_that_is_not_better(tmp_path):
    events = pu.read(V1 / "detector.root")
    kept = pu.train(events, tmp_path / "m", start_from=V1 / "paper.safetensors", epochs=1, progress=False)
    assert kept.about["training"]["not_better"]
    np.testing.assert_allclose(flat(kept(pu.from_arrays(events.particles))), WEIGHTS["paper_fromPV"], atol=1e-5)
