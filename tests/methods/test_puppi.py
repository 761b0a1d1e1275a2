import numpy as np
import pytest
import uproot
from samples import by_hand, flat, make_events, rebuilt
from scipy.stats import chi2

import coffea_pu as pu
from coffea_pu.labels import LV, PU, UNLABELLED


def recipe(event, cone=0.4, exponent=2):
    """CMS's recipe for one event, written out with dense matrices."""
    p, label = event.particles[0], event.label
    pt, eta, phi, y = (np.asarray(values, float) for values in (p.pt, p.eta, p.phi, p.rapidity))
    d_phi = np.angle(np.exp(1j * (phi - phi[:, None])))
    squared = (eta - eta[:, None]) ** 2 + d_phi**2
    near = (np.hypot(y - y[:, None], d_phi) < cone) & (squared >= 1e-4)
    terms = np.where(near, (pt**2 / np.maximum(squared, 1e-4)) ** (exponent / 2), 0)
    weights, vertices = np.zeros(len(pt)), event.n_vertices[0]
    for low, high, sources, least, cut, median_scale, rms_scale in [
        (0, 2.5, label == LV, 0.1, 0.2 + 0.015 * vertices, 1, 1),
        (2.5, 3, pt > 0, 0.5, 1.7 + 0.08 * vertices, 0.9, 1.2),
        (3, 99, pt > 0, 0.5, 2 + 0.08 * vertices, 0.75, 0.95),
    ]:
        alpha = np.log(np.where(terms @ sources > 0, terms @ sources, 1))
        probe = (np.abs(eta) < 2) & (pt >= least)
        values = np.sort(alpha[probe & (label == PU)])
        last_zero = max(np.flatnonzero(values == 0), default=0)
        median = values[last_zero + (len(values) - last_zero) // 2]
        rms = np.sqrt(np.mean((values[(values != 0) & (values <= median)] - median) ** 2))
        soft = (alpha[probe & (label == LV)] <= median).sum()
        shift = np.sqrt(chi2.ppf(soft / (soft + len(values) / 2), 1) * rms)
        distance = alpha - (median - shift) * median_scale
        own = chi2.cdf(distance * np.abs(distance) / ((rms - shift) * rms_scale) ** 2, 1) * (alpha != 0)
        own = np.maximum(own * (own * pt >= cut), np.minimum(1, (pt - 20) / 180))
        weights = np.where((np.abs(eta) >= low) & (np.abs(eta) < high), own * (own >= 0.01), weights)
    return np.where(label == UNLABELLED, weights, label == LV)


@pytest.mark.parametrize("settings", [{}, {"cone": 0.2}, {"exponent": 1}])
def test_weights_follow_the_recipe_inside_and_beyond_the_tracker(settings):
    import awkward as ak

    particles = make_events("znunu", 4, 30).particles
    particles["charge"] = ak.where(abs(particles.eta) < 2.5, particles.charge, 0)
    events = pu.from_arrays(particles, n_vertices=10)
    expected = np.concatenate([recipe(events[number], **settings) for number in range(4)])
    assert (expected[np.abs(events.flat.eta) > 2.5] > 0).sum() > 5
    np.testing.assert_allclose(flat(pu.Puppi(**settings)(events)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("puppi", "branch"), [(pu.Puppi(), "puppiWeight"), (pu.Puppi.cms_no_lepton(), "puppiWeightNoLep")]
)
def test_weights_match_those_that_cms_stored(real, puppi, branch):
    events = pu.read(real / "pfnano.root")
    with uproot.open(real / "pfnano.root") as file:
        stored = flat(file["Events"][f"PFCands_{branch}"].array())
    ours, neutral = flat(puppi(rebuilt(events, events.particles))), events.flat.charge == 0
    difference = np.abs(ours - stored)
    assert (difference[neutral] < 0.02).mean() >= 0.99
    assert (difference[neutral & ((ours > 0) | (stored > 0))] < 0.05).mean() >= 0.98
    assert difference[np.isin(np.abs(events.flat.pdg_id), (11, 13))].max() < 0.01


def test_a_lone_hard_neutral_is_protected_and_no_pileup_means_weight_one():
    lone = by_hand([(110, 0, 0, UNLABELLED), (5, 0, 2, UNLABELLED), (1, 1, 1, PU)])
    assert flat(pu.Puppi()(lone)).tolist() == [0.5, 0, 0]
    assert flat(pu.Puppi(cuts=False)(lone)).tolist() == [0, 0, 0]
    assert flat(pu.Puppi()(by_hand([(5, 0, 2, UNLABELLED), (1, 1, 1, LV)]))).tolist() == [1, 1]


def test_a_hybrid_mixes_its_two_methods(events):
    gnn, puppi = pu.GNN(), pu.Puppi()
    expected = 0.25 * flat(gnn(events)) + 0.75 * flat(puppi(events))
    np.testing.assert_allclose(flat(pu.Hybrid(gnn, puppi, 0.25)(events)), expected, atol=1e-6)
    with pytest.raises(pu.UserError, match="between 0 and 1"):
        pu.Hybrid(gnn, puppi, 1.5)
