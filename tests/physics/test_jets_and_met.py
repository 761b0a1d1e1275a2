import awkward as ak
import numpy as np
import pytest
import vector
from samples import by_hand, flat, make_events

import coffea_pu as pu


def anti_kt(particles, radius):
    """The algorithm as defined in arXiv:0802.1189, one pair at a time."""
    left, jets = list(particles), []
    while left:
        pt, y, phi = np.array([(p.pt, p.rapidity, p.phi) for p in left]).T
        squared = (y - y[:, None]) ** 2 + np.angle(np.exp(1j * (phi - phi[:, None]))) ** 2
        distance = np.where(np.eye(len(pt)), 1, squared / radius**2) / np.maximum(pt, pt[:, None]) ** 2
        i, j = sorted(np.unravel_index(distance.argmin(), distance.shape))
        if i == j:
            jets.append(left.pop(i))
        else:
            left[i] += left.pop(j)
    return sorted(jets, key=lambda jet: -jet.pt)


@pytest.mark.parametrize("radius", [0.4, 0.7])
def test_jets_equal_a_plain_anti_kt_of_the_rescaled_four_vectors(radius):
    event = make_events("hbb", 1, 5)
    weights = pu.GNN("paper")(event)
    inputs = [
        vector.obj(pt=p["pt"], eta=p["eta"], phi=p["phi"], mass=p["mass"]).to_xyzt() * weight
        for p, weight in zip(event.particles[0].to_list(), weights[0].to_list(), strict=True)
        if weight > 0
    ]
    expected = [jet for jet in anti_kt(inputs, radius) if jet.pt > 3]
    jets = (pu.jets(event, weights, min_pt=3) if radius == 0.7 else pu.jets(event, weights, radius, min_pt=3))[0]
    for name in ("pt", "eta", "phi", "mass", "energy"):
        np.testing.assert_allclose(
            getattr(jets, name).to_numpy(), [getattr(jet, name) for jet in expected], rtol=1e-4, atol=5e-3
        )


def test_constituents_add_up_to_their_jet_and_point_at_their_particles(events):
    weights = pu.Puppi()(events)
    jets = pu.jets(events, weights, min_pt=10, constituents=True)
    np.testing.assert_allclose(flat(ak.sum(jets.constituents.px, axis=2)), flat(jets.px), atol=1e-3)
    picked = (events.particles.pt * weights)[ak.flatten(jets.constituent_index, axis=2)]
    np.testing.assert_allclose(flat(picked), ak.ravel(jets.constituents.pt).to_numpy(), rtol=1e-5)
    assert pu.jets(events, weights * 0, constituents=True).constituents.to_list() == [[]] * len(events)


def test_met_balances_the_jets_and_true_weights_give_the_true_met(events):
    weights = events.flat.jagged(events.hard_fraction)
    met = pu.met(events, weights)
    np.testing.assert_allclose(met.px, -ak.sum(events.truth.px, axis=1), atol=1e-3)
    np.testing.assert_allclose(met.py, -ak.sum(pu.jets(events, weights).py, axis=1), atol=1e-3)


@pytest.mark.parametrize("weights", [[[1.0]], [1.0, 1.0], [[1.0, np.nan]], [[1.0, -0.5]], [[1.0, None]]])
def test_weights_that_do_not_fit_are_refused(weights):
    with pytest.raises(pu.UserError, match=r"[Ww]eight"):
        pu.jets(by_hand([(1, 0, 0, 1), (1, 0, 1, 2)]), ak.Array(weights))
