import json
from contextlib import closing
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np
import pytest
import torch
from samples import branches, by_hand, flat, make_events, without, write, write_events

import coffea_pu as pu
from coffea_pu.labels import LV, PU, UNLABELLED
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn.model_file import ARCHITECTURES, Model, build
from coffea_pu.nn.network import log_odds
from coffea_pu.training import balanced, decays, losses
from coffea_pu.training.balance_loss import FORWARD_PULL, Balance
from coffea_pu.training.leave_one_out import LeaveOneOut
from coffea_pu.training.store import Store
from coffea_pu.training.validation import describe

train = partial(pu.train, progress=False)
EVENTS = make_events("znunu", 3, 20)


@pytest.fixture(scope="module")
def dijets(tmp_path_factory):
    path = tmp_path_factory.mktemp("dijets") / "dijets.root"
    return pu.simulate(path, "dijet", 70, 10, pool_size=200, progress=False)


def flipped(events, tracks):
    """The other label, charge and species for these tracks."""
    particles = replace(
        events.flat,
        charge=np.where(tracks, -events.flat.charge, events.flat.charge),
        mass=np.where(tracks, np.float32(0.9), events.flat.mass),
    )
    return replace(events, flat=particles, label=np.where(tracks, 1 - events.label, events.label))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("mask", [losses.masked, decays.decayed])
def test_a_masked_tracks_label_reaches_no_feature(architecture, mask, monkeypatch):
    chosen, disguise = [], pu.Events.disguised
    monkeypatch.setattr(pu.Events, "disguised", lambda self, tracks: chosen.append(tracks) or disguise(self, tracks))
    ours = mask(EVENTS, np.random.default_rng(0))
    other = mask(flipped(EVENTS, chosen[0]), np.random.default_rng(0))
    assert len(ours.answers) > 100
    assert np.array_equal(ours.answers, ~other.answers)
    features = build(ARCHITECTURES[architecture]).features
    for mine, theirs in zip(network_inputs(ours.events, features), network_inputs(other.events, features), strict=True):
        assert torch.equal(mine, theirs)
    assert (set(ours.events.label[ours.particles]), set(ours.events.flat.charge[ours.particles])) == ({UNLABELLED}, {0})


def test_an_unmasked_tracks_own_label_does_not_reach_its_output_in_the_default_network():
    network = Model.load("default").network()
    for track in [*np.flatnonzero(EVENTS.label == LV)[:8], *np.flatnonzero(EVENTS.label == PU)[:8]]:
        both = (EVENTS, flipped(EVENTS, np.arange(len(EVENTS.label)) == track))
        ours, other = (
            log_odds(network, network_inputs(own, network.features), torch.tensor([track]).int()) for own in both
        )
        assert torch.equal(ours, other)


def test_decayed_pions_look_like_the_real_photons():
    events = make_events("hbb", 60, 40)
    question = decays.decayed(events, np.random.default_rng(0))
    made = question.events.flat
    ours = made.pt[question.particles][(made.pdg_id[question.particles] == 22) & ~question.answers]
    real, pions = (
        events.flat.pt[(np.abs(events.flat.pdg_id) == kind) & (events.hard_fraction == 0)] for kind in (22, 211)
    )
    assert abs(ours.mean() - real.mean()) < abs(pions.mean() - real.mean()) / 3


@pytest.mark.parametrize(("architecture", "balance"), [("default", True), ("slides", False)])
def test_deleting_every_truth_branch_leaves_the_model_unchanged(dijets, tmp_path, architecture, balance):
    bare = write(tmp_path / "bare.root", without(branches(dijets), "GenCands", "PFCands_hardFraction", "Pileup"))
    options = {"architecture": architecture, "balance": balance, "epochs": 1}
    for name, path, seed in [("full", dijets, 3), ("bare", bare, 3), ("other", bare, 4)]:
        train(path, tmp_path / name, seed=seed, **options)
    assert (tmp_path / "full").read_bytes() == (tmp_path / "bare").read_bytes() != (tmp_path / "other").read_bytes()
    with pytest.raises(pu.UserError, match=r"bare\.root: no per-particle truth"):
        train(bare, tmp_path / "supervised", supervised=True)


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_architecture_learns_to_tell_the_neutrals_apart(tmp_path, architecture, supervised):
    path = write_events(tmp_path / "z.root", "znunu", 120, 10, first=200)
    gnn = train(path, tmp_path / "m.safetensors", architecture=architecture, supervised=supervised, epochs=6)
    scores = pu.Results(pu.PileupProcessor({"gnn": gnn}, per_particle=True).fill(make_events("znunu", 50, 10))).scores()
    assert scores["gnn"]["auc"] > 0.72


def test_fine_tuning_takes_a_golden_json_and_a_selection_and_validates_without_truth(dijets, tmp_path):
    columns = without(branches(dijets), "GenCands", "PFCands_hardFraction") | {
        "luminosityBlock": np.arange(70, dtype="u4")
    }
    (tmp_path / "golden.json").write_text(json.dumps({"1": [[1, 1], [5, 64]]}))
    options = {
        "golden_json": tmp_path / "golden.json",
        "selection": lambda nano: nano.event % 10 > 0,
        "validation": dijets,
    }
    gnn = train(
        write(tmp_path / "data.root", columns), tmp_path / "m", start_from="default", balance=True, epochs=1, **options
    )
    about = gnn.about["training"]
    assert [about["cutflow"][cut] for cut in ("all", "golden JSON", "selection")] == [70, 61, 55]
    assert about["started_from"]["sha256"] == Model.load("default").sha256
    assert 0 < np.abs(flat(gnn(EVENTS)) - flat(pu.GNN()(EVENTS))).mean() < 0.01
    assert about["validation"]["network"]["track_auc"] > about["validation"]["PUPPI"]["track_auc"]
    assert 0 < about["validation"]["network"]["met_width"] < 20
    assert "dijet: back to back" in describe(about)


def test_training_refuses_what_it_cannot_do(sample, tmp_path):
    few = write_events(tmp_path / "few.root", "hbb", 10, 5)
    for options, cause in [
        ({"balance": True}, "(?s)needs at least 20.*dijet: back to back"),
        ({"balance": True, "architecture": "paper"}, "only the default architecture"),
        ({"selection": lambda nano: nano.event < 0}, "Too few events"),
        ({"validation": few}, "both training and validation"),
        ({"golden_json": sample}, "not a golden JSON"),
        ({"start_from": "paper", "architecture": "slides"}, "does not have the architecture"),
    ]:
        with pytest.raises(pu.UserError, match=cause):
            train(few, tmp_path / "m", **options)
    with pytest.raises(pu.UserError, match="exists"):
        train(few, few)
    assert not (tmp_path / "m").exists()


def test_z_and_dijet_events_are_found_and_those_with_a_lone_lepton_are_not():
    jets = [(60, 0, 0, LV), (55, 1, 3, LV)]
    rows = [
        [(45, 0, 1, LV, 13), (45, 0, 1 - np.pi, LV, -13), (3, 0, 0, LV)],
        [(20, 0, 1, LV, 13), (20, 0, 1 - np.pi, LV, -13)],
        jets,
        [*jets, (30, -1, 1.5, LV, 11)],
        [*jets, (30, 0, 0.1, LV, -13)],
        [(60, 0, 0, LV), (55, 1, 2, LV)],
    ]
    particles = by_hand(*rows).particles
    events = pu.from_arrays(ak.with_field(particles, np.sign(particles.pdgId), "charge"))
    found = balanced.find(events)
    assert (np.flatnonzero(found.z).tolist(), np.flatnonzero(found.dijet).tolist()) == ([0], [2, 4])
    assert balanced.without(events, found.muons)[0].particles.pt[0].to_list() == [0, 0, 3]


def test_balance_pulls_a_forward_weight_to_its_true_value_and_a_neutrino_pulls_little():
    def slope(weight, z_pt):
        weights = torch.tensor([weight], requires_grad=True)
        Balance()(by_hand([(50, 4, 0, UNLABELLED)]), weights, np.array([True]), np.array([[-z_pt, 0.0]])).backward()
        return weights.grad.item()

    assert slope(0.4, 30) < 0 < slope(0.8, 30)
    assert slope(0.6, 30) == pytest.approx(0, abs=1e-4)
    assert abs(slope(0.6, -300)) < abs(slope(0.8, 30)) / 4


def test_a_short_recoil_pulls_harder_on_a_central_weight_than_on_a_forward_one():
    events, z = by_hand([(50, 1, 0, UNLABELLED), (50, 4, 0, UNLABELLED)]), np.array([[-100.0, 0.0]])
    balance, weights = Balance(), torch.tensor([0.7, 0.7], requires_grad=True)
    balance(events, weights, np.array([False]), z).backward()
    central, forward = weights.grad.tolist()
    assert central == pytest.approx(-balance.scale[0] * (100 / 80) * (50 / 100))
    assert central < 0
    assert forward == pytest.approx(FORWARD_PULL * central)


@pytest.mark.parametrize("balance", [False, True])
def test_truth_teaches_the_detector_term_only_where_balance_does_not(balance):
    network = build(ARCHITECTURES["default"])
    with closing(Store()) as store:
        LeaveOneOut(network, store, True, balance)._labels(EVENTS, np.random.default_rng(0)).backward()
    assert (network.inside.weight.grad is None) == balance
