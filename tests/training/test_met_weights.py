"""Tuning the weights for MET on Z(μμ) events."""

import awkward as ak
import numpy as np
import pytest
from samples import flat, make_events, rebuilt

import coffea_pu as pu
from coffea_pu.training.validation import describe


def with_false_scale(events):
    """A detector that the default has never seen: it doubles every photon's pT."""
    particles = events.particles
    return rebuilt(events, ak.with_field(particles, particles.pt * (1 + (particles.pdgId == 22)), "pt"))


def recoil_error(method, events):
    return np.mean((pu.met(with_false_scale(events), method) + ak.sum(events.truth, axis=1).to_xy()).r)


def test_z_bosons_teach_the_weights_for_met_and_leave_those_for_jets(tmp_path):
    path = pu.simulate(tmp_path / "z.root", "zmumu", 500, 5, pool_size=200, progress=False)
    data = with_false_scale(pu.read(path))
    assert data.truth is None
    gnn = pu.train(data, tmp_path / "m", start_from="default", met_only=True, progress=False)
    about, test = gnn.about["training"], make_events("znunu", 100, 5)
    assert (about["not_better"], about["recipe"]["objectives"]) == (None, ["z_recoil"])
    assert about["validation"]["network"]["z_recoil_response"] == pytest.approx(1, abs=0.1)
    assert "For MET, the new network is better" in describe(about)
    assert np.array_equal(flat(gnn(test)), flat(pu.GNN()(test)))
    assert recoil_error(gnn, test) < 0.8 * recoil_error(pu.GNN(), test)


@pytest.mark.parametrize(("start", "cause"), [("default", "need 20 Z"), ("default_0_2", "a model that has them")])
def test_tuning_only_met_says_what_it_lacks(tmp_path, start, cause):
    with pytest.raises(pu.UserError, match=cause):
        pu.train(make_events("hbb", 10, 2), tmp_path / "m", start_from=start, met_only=True, progress=False)
