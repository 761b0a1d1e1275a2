from dataclasses import replace

import awkward as ak
import numpy as np
import pytest
from samples import by_hand, flat, make_events, rebuilt
from scipy.stats import chi2

import coffea_pu as pu
from coffea_pu.record.labels import LV, PU, UNLABELLED

# As the files' own ParameterSets trees have them.
OLD = replace(pu.Puppi.cms_v11(), protect_hard=False)
TUNE_2015 = replace(
    OLD,
    central=(pu.Region(np.inf, 0.1, 0.1, 0.015),),
    forward=(pu.Region(3, 0.5, 1.7, 0.07, 1.05, 1.3), pu.Region(np.inf, 0.5, 2, 0.07, 0.9, 1.1)),
)
TUNE_2016 = replace(OLD, forward=tuple(replace(region, cut=0.2) for region in OLD.forward))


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
        weight = chi2.cdf(distance * np.abs(distance) / ((rms - shift) * rms_scale) ** 2, 1) * (alpha != 0)
        weight = np.maximum(weight * (weight * pt >= cut), np.minimum(1, (pt - 20) / 180))
        weights = np.where((np.abs(eta) >= low) & (np.abs(eta) < high), weight * (weight >= 0.01), weights)
    weights[(np.asarray(p.pdgId) == 22) & (pt > 20) & (np.abs(eta) < 2.5)] = 1
    return np.where(label == UNLABELLED, weights, label == LV)


@pytest.mark.parametrize("settings", [{}, {"cone": 0.2}, {"exponent": 1}])
def test_weights_follow_the_recipe_inside_and_beyond_the_tracker(settings):
    particles = make_events("znunu", 4, 30).particles
    particles["charge"] = ak.where(abs(particles.eta) < 2.5, particles.charge, 0)
    events = pu.from_arrays(particles, n_vertices=10)
    expected = np.concatenate([recipe(events[number], **settings) for number in range(4)])
    assert (expected[np.abs(events.flat.eta) > 2.5] > 0).sum() > 5
    np.testing.assert_allclose(flat(pu.Puppi(**settings)(events)), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "puppi", "neutrals", "non_zero"),
    [
        ("pfnano", pu.Puppi.cms_v15(), 0.99, 0.99),
        ("pfnano", pu.Puppi.cms_v11(), 0.999, 0.999),
        ("pfnano_frompv", pu.Puppi.cms_v15(), 0.99, 0.96),
        ("miniaod_ul_mc_1", pu.Puppi.cms_v11(), 0.999, 0.99),
        ("miniaod_ul_mc_2", pu.Puppi.cms_v11(), 0.999, 0.99),
        ("miniaod_2015_singlemuon", TUNE_2015, 0.99, 0.97),
        ("miniaod_2016_data", TUNE_2016, 0.99, 0.9),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_weights_match_those_that_cms_stored(real, name, puppi, neutrals, non_zero):
    events = pu.read(real / f"{name}.root")
    ours, stored, neutral = flat(puppi(events)), flat(pu.StoredPuppi()(events)), events.flat.charge == 0
    difference = np.abs(ours - stored)
    shares = [
        (difference[neutral] < 0.02).mean(),
        (difference[neutral & ((ours > 0) | (stored > 0))] < 0.05).mean(),
        (difference[~neutral] < 0.05).mean(),
    ]
    print(name, np.round(shares, 4))
    assert np.all(np.array(shares) >= [neutrals, non_zero, 0.99])


@pytest.mark.parametrize("name", ["pfnano", "miniaod_ul_mc_1"])
def test_the_tune_for_met_matches_the_stored_one(real, name):
    events = pu.read(real / f"{name}.root")
    ours, stored = (flat(method.met_tune(events)(events)) for method in (pu.Puppi.cms_v11(), pu.StoredPuppi()))
    assert (np.abs(ours - stored) < 0.05)[events.flat.charge == 0].mean() > 0.999


def test_the_tune_for_met_keeps_photons_and_leptons_and_the_processor_uses_it():
    events = by_hand([(60, 0, 0, UNLABELLED, 22), (60, 2.6, 2, UNLABELLED, 22), (5, 1, 3, PU, 13), (1, 1, 1, PU)])
    np.testing.assert_allclose(flat(pu.Puppi()(events)), [1, 2 / 9, 0, 0], atol=1e-6)
    for puppi in (pu.Puppi.cms_v15(), pu.Puppi(photon_pt=np.inf)):
        np.testing.assert_allclose(flat(puppi(events)), [2 / 9, 2 / 9, 0, 0], atol=1e-6)
    assert flat(pu.Puppi.cms_v15().met_tune(events)(events))[0] == 1
    assert flat(pu.Puppi(photon_pt=np.inf).met_tune(events)(events))[0] == pytest.approx(2 / 9)
    np.testing.assert_allclose(flat(pu.Puppi.cms_no_lepton()(events)), [1, 2 / 9, 1, 0], atol=1e-6)
    stored = ak.with_field(ak.with_field(events.particles, 0.1, "puppiWeight"), 0.5, "puppiWeightNoLep")
    events = rebuilt(events, stored)
    assert flat(pu.StoredPuppi(for_met=True)(events)).tolist() == [1, 0.5, 0.5, 0.5]
    methods = {"puppi": pu.Puppi(), "its MET": pu.Puppi.cms_no_lepton(), "stored MET": pu.StoredPuppi(for_met=True)}
    met = pu.PileupProcessor(methods | {"hybrid": pu.Hybrid(pu.CHS(), pu.Puppi(), 0)}, stored=True).fill(events)["met"]
    assert met[:, "puppi", :] == met[:, "its MET", :] == met[:, "hybrid", :]
    assert met[:, "stored", :] == met[:, "stored MET", :]


def test_the_tune_for_met_weighs_the_others_as_if_there_were_no_leptons():
    events = make_events("hbb", 10, 30)
    leptons = abs(abs(events.particles.pdgId) - 12) == 1
    expected = flat(pu.Puppi()(rebuilt(events, events.particles[~leptons])))
    assert not np.allclose(flat(pu.Puppi()(events)[~leptons]), expected, atol=0.01)
    np.testing.assert_allclose(flat(pu.Puppi(keep_leptons=True)(events)[~leptons]), expected, atol=1e-6)


def test_v18_recovers_loose_tracks_of_the_leading_vertex_and_drops_none_by_dz():
    fields = {"pt": [5.0, 3, 5, 5, 1], "eta": [0, 0, 0, 2.45, 2.45], "fromPV": [2, 2, 1, 2, 1], "dz": [1.0] * 5}
    particles = ak.zip({name: [values] for name, values in fields.items()} | {"phi": 0.0, "charge": 1})
    events = pu.from_arrays(ak.with_field(particles, UNLABELLED, "label"))
    assert pu.Puppi().tracks.labels(events).tolist() == [LV, UNLABELLED, UNLABELLED, LV, UNLABELLED]
    for older in (pu.Puppi.cms_v15(), pu.Puppi.phase2(), pu.Puppi.paper()):
        assert older.tracks.labels(events).tolist() == [UNLABELLED] * 3 + [PU] * 2
        assert not older.keep_photons


def test_cmssws_phase_2_tune_has_the_forward_cut_from_3_5_on_though_the_tracker_goes_further():
    neutrals = [(1.0, eta, 0, UNLABELLED) for eta in (2.4, 2.6, 3.6)] + [
        (2.0, eta, 2, UNLABELLED) for eta in (3.4, 3.6)
    ]
    events = by_hand([*neutrals, (1, 0, 1, LV)], tracker_eta=4, n_vertices=40)  # without pileup tracks only cuts act
    assert flat(pu.Puppi.cms_phase2()(events)).tolist() == [1, 0, 0, 1, 0, 1]


def test_a_file_without_stored_weights_says_so(events):
    with pytest.raises(pu.InputError, match="no stored PUPPI weights"):
        pu.StoredPuppi()(events)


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
