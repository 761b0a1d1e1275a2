from dataclasses import replace

import numpy as np
import pytest
import torch
from samples import detected, flat, make_events

import coffea_pu as pu
from coffea_pu.physics.mixing import mix
from coffea_pu.scoring.validation.pileup_pool import soft_enough
from coffea_pu.training.objectives.mixing import cross_entropy
from coffea_pu.training.validation import describe


def test_mixing_keeps_the_signal_and_adds_whole_events_as_pileup_on_its_beam_spot():
    events = detected("hbb", 5, 20)
    signal, pool = events[:2], events[2:]
    pool = replace(pool, flat=pool.flat.with_columns(dz=pool.flat.further["dz"] + 9))
    mixed, added, own_share = mix(signal, pool, np.array([1, 2]), np.random.default_rng(0))
    np.testing.assert_equal(mixed.without(added).flat.columns, signal.flat.columns)
    np.testing.assert_equal(mixed.label[~added], signal.label)
    np.testing.assert_equal(mixed.flat.pt[added], pool.flat.pt)
    assert mixed.without(~added).flat.counts.tolist() == [pool.flat.counts[0], pool.flat.counts[1:].sum()]
    assert (np.abs(mixed.flat.further["dz"][added & (mixed.label == pu.LV)]) < 0.2).all()
    assert np.ptp(np.cos(mixed.flat.phi[added] - pool.flat.phi)[: pool.flat.counts[0]]) < 1e-5
    tracks = (mixed.label == pu.PU) & (mixed.flat.event == 0)
    own, other = (mixed.flat.further["dz"][tracks & part] for part in (~added, added))
    assert abs(own.mean() - other.mean()) < 2
    assert own_share[0] == pytest.approx(len(own) / tracks.sum(), rel=0.05)


@pytest.mark.parametrize(("weight", "own_share"), [(0.1, 0.2), (0.7, 0.6)])
def test_the_cross_entropy_of_mixing_is_least_at_the_true_weight(weight, own_share):
    rng = np.random.default_rng(0)
    added = torch.tensor((rng.random(50_000) > weight) & (rng.random(50_000) > own_share))
    tried = torch.linspace(0.02, 0.98, 49)
    losses = [cross_entropy(value.logit(), added, torch.tensor(own_share)).mean() for value in tried]
    assert tried[np.argmin(losses)] == pytest.approx(weight, abs=0.021)


def test_a_pool_loses_its_hard_events_and_an_unbiased_one_hardly_any():
    rng = np.random.default_rng(0)
    pileup, soft, hard = 5 + rng.exponential(3, 1000), 5 + rng.exponential(3, 300), 30 + rng.exponential(30, 300)
    assert len(soft_enough(soft, pileup)) > 295
    kept = soft_enough(np.concatenate([soft, hard]), pileup)
    assert 290 < len(kept) <= kept.max() + 1 <= 300


@pytest.mark.parametrize(("process", "count"), [("znunu", 250), ("pileup", 50)])
def test_a_hard_or_small_pool_is_noticed_and_leaves_no_trace_in_the_model(tmp_path, caplog, process, count):
    events, options = make_events("hbb", 20, 10), {"epochs": 1, "progress": False}
    gnn = pu.train(events, tmp_path / "with", pileup=make_events(process, count, 5), **options)
    assert all("too small or too hard" in text for text in (caplog.text, describe(gnn.about["training"])))
    assert np.array_equal(flat(gnn(events)), flat(pu.train(events, tmp_path / "without", **options)(events)))


def test_mixing_alone_teaches_a_network_the_true_origin_of_neutrals(tmp_path):
    options = {"pileup": make_events("pileup", 400, 10), "balance": False, "epochs": 6, "progress": False}
    gnn = pu.train(make_events("znunu", 150, 10)[30:], tmp_path / "m", **options)
    assert gnn.about["training"]["recipe"]["objectives"] == ["mixing"]
    test = make_events("hbb", 40, 20)
    weights, hard = flat(gnn(test))[test.unlabelled], test.hard_fraction[test.unlabelled] > 0.5
    assert weights[hard].mean() > 4 * weights[~hard].mean()


def test_a_pool_of_another_format_is_refused(tmp_path):
    with pytest.raises(pu.UserError, match="one format, but only one of them has the fields dz"):
        pu.train(detected("hbb", 4, 5), tmp_path / "m", pileup=make_events("pileup", 10, 5), progress=False)
