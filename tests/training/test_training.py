import json
from dataclasses import replace
from functools import partial

import awkward as ak
import numpy as np
import pytest
import torch
from samples import DATA, branches, by_hand, flat, make_events, without, write, write_events

import coffea_pu as pu
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.network import Stages
from coffea_pu.physics import balanced
from coffea_pu.record.columns import COLUMNS
from coffea_pu.record.labels import LV, UNLABELLED
from coffea_pu.training.objectives import decays, masking
from coffea_pu.training.objectives.balance import negative_log_likelihood
from coffea_pu.training.objectives.flow import Flow
from coffea_pu.training.recipe import Recipe
from coffea_pu.training.validation import describe

train = partial(pu.train, progress=False)
RECIPE = Recipe(())
EVENTS = make_events("znunu", 3, 20)


@pytest.fixture(scope="module")
def dijets(tmp_path_factory):
    path = tmp_path_factory.mktemp("dijets") / "dijets.root"
    return pu.simulate(path, "dijet", 70, 10, pool_size=200, progress=False)


def flipped(events, tracks):
    """The other label and charge for these tracks, and another value in each further column."""
    further = {name: np.where(tracks, values + 1, values) for name, values in events.flat.further.items()}
    particles = replace(
        events.flat,
        charge=np.where(tracks, -events.flat.charge, events.flat.charge),
        pdg_id=np.where(tracks, -events.flat.pdg_id, events.flat.pdg_id),
        mass=np.where(tracks, np.float32(0.9), events.flat.mass),
        further=further,
    )
    return replace(events, flat=particles, label=np.where(tracks, 1 - events.label, events.label))


@pytest.mark.parametrize("mask", [masking.masked, decays.decayed])
def test_a_masked_track_leaks_through_no_column_and_no_feature(mask, monkeypatch):
    rng, size = np.random.default_rng(0), len(EVENTS.label)
    erased = [name for name, column in COLUMNS.items() if column.masked is not None]
    further = {name: rng.random(size, np.float32) for name in (*erased, "undeclared")}
    events = replace(EVENTS, flat=EVENTS.flat.with_columns(**further, whole=rng.integers(9, size=size)))
    chosen, original = [], pu.Events.masked
    monkeypatch.setattr(pu.Events, "masked", lambda self, tracks: chosen.append(tracks) or original(self, tracks))
    ours = mask(events, RECIPE, np.random.default_rng(0))
    twin = mask(flipped(events, chosen[0]), RECIPE, np.random.default_rng(0))
    assert len(ours.labels) > 100
    assert np.array_equal(ours.labels, ~twin.labels)
    np.testing.assert_equal(ours.events.flat.columns, twin.events.flat.columns)
    assert (set(ours.events.label[ours.particles]), set(ours.events.flat.charge[ours.particles])) == ({UNLABELLED}, {0})
    for network in map(build, ARCHITECTURES.values()):
        if set(network.columns) <= {*events.flat.columns, "puppi"}:
            both = (network.features(network_inputs(each.events, network.columns)) for each in (ours, twin))
            torch.testing.assert_close(*both, rtol=0, atol=0)


def test_every_column_that_a_reader_gives_states_what_masking_does(real):
    for name in ("miniaod_ul_mc_1", "pfnano", "pfnano_frompv", "delphes_cms_eflow_pu60"):
        assert pu.read(real / f"{name}.root", 0, 2).flat.further.keys() <= COLUMNS.keys()


def test_decayed_pions_look_like_the_real_photons():
    events = make_events("hbb", 60, 40)
    labelled = decays.decayed(events, RECIPE, np.random.default_rng(0))
    made = labelled.events.flat
    ours = made.pt[labelled.particles][(made.pdg_id[labelled.particles] == 22) & ~labelled.labels]
    real, pions = (
        events.flat.pt[(np.abs(events.flat.pdg_id) == code) & (events.hard_fraction == 0)] for code in (22, 211)
    )
    assert abs(ours.mean() - real.mean()) < abs(pions.mean() - real.mean()) / 3


@pytest.mark.parametrize(("architecture", "objectives"), [("default", ["mixing", "balance"]), ("slides", ["masking"])])
def test_deleting_every_truth_branch_leaves_the_model_unchanged(dijets, tmp_path, architecture, objectives):
    pool = write_events(tmp_path / "pool.root", "pileup", 300, 5)
    bare, bare_pool = (
        write(tmp_path / name, without(branches(path), "GenCands", "PFCands_hardFraction", "Pileup"))
        for name, path in (("bare.root", dijets), ("bare_pool.root", pool))
    )
    for name, path, pileup, seed in [("full", dijets, pool, 3), ("bare", bare, bare_pool, 3), ("other", bare, pool, 4)]:
        options = {"pileup": pileup, "balance": True} if "mixing" in objectives else {}
        about = train(path, tmp_path / name, architecture=architecture, seed=seed, epochs=1, **options).about[
            "training"
        ]
        assert about["recipe"]["objectives"] == objectives
        assert (list(about["validation"])[:2], about["pretrained_on"]) == (["network", "default"], None)
    assert (tmp_path / "full").read_bytes() == (tmp_path / "bare").read_bytes() != (tmp_path / "other").read_bytes()
    with pytest.raises(pu.UserError, match=r"bare\.root: .*truth"):
        train(bare, tmp_path / "supervised", architecture=architecture, supervised=True)


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.parametrize("architecture", ["default", "paper", "slides", "graphsage"])
def test_every_architecture_learns_to_tell_the_neutrals_apart(tmp_path, architecture, supervised):
    path = write_events(tmp_path / "z.root", "znunu", 120, 10, first=200)
    gnn = train(path, tmp_path / "m.safetensors", architecture=architecture, supervised=supervised, epochs=6)
    scores = pu.Results(pu.PileupProcessor({"gnn": gnn}, per_particle=True).fill(make_events("znunu", 50, 10))).scores()
    assert scores["gnn"]["auc"] > 0.72


def test_fine_tuning_takes_a_golden_json_and_a_selection_and_validates_without_truth(dijets, tmp_path):
    columns = without(branches(dijets), "GenCands", "PFCands_hardFraction") | {
        "run": np.full(70, 2, "u4"),
        "luminosityBlock": np.arange(70, dtype="u4"),
    }
    (tmp_path / "golden.json").write_text(json.dumps({"2": [[30, 64], [1, 1], [5, 40], [7, 9]]}))
    options = {
        "golden_json": tmp_path / "golden.json",
        "selection": lambda nano: nano.event % 10 > 0,
        "validation": dijets,
    }
    gnn = train(
        write(tmp_path / "data.root", columns), tmp_path / "m", start_from="default", balance=True, epochs=1, **options
    )
    about = gnn.about["training"]
    assert [about["cutflow"][cut] for cut in ("all", "golden JSON", "selected")] == [70, 61, 55]
    assert about["started_from"]["sha256"] == Model.load("default").sha256
    assert np.array_equal(flat(gnn(EVENTS)), flat(pu.GNN()(EVENTS)))  # so few events show no gain
    assert "The model file holds the starting weights" in describe(about)
    assert about["validation"]["network"] != about["validation"]["start"]
    assert about["validation"]["network"]["track_auc"] > about["validation"]["PUPPI"]["track_auc"]
    assert about["validation"]["network"]["dijet_asymmetry_error"] > 0
    assert "z_recoil_response" not in about["validation"]["network"]
    assert about["pretrained_on"] == Model.load("default").about["training"]["pretrained_on"]
    assert 0 < about["validation"]["network"]["met_width"] < 20
    assert "dijet: back to back" in describe(about)


@pytest.mark.parametrize("architecture", ["default", "paper"])
def test_a_fine_tuned_network_that_is_better_is_the_one_written(dijets, tmp_path, monkeypatch, architecture):
    torch.manual_seed(0)
    Model.of(build(ARCHITECTURES[architecture]), ARCHITECTURES[architecture], {}).save(tmp_path / "untrained")
    monkeypatch.setattr(Recipe, "of", lambda objectives, fine_tuning, of=Recipe.of: of(objectives, False))
    held_out = pu.simulate(tmp_path / "z.root", "zmumu", 100, 60, pool_size=300, progress=False)
    gnn = train(
        make_events("hbb", 100, 60), tmp_path / "m", start_from=tmp_path / "untrained", validation=held_out, epochs=4
    )
    assert gnn.about["training"]["not_better"] is None
    assert not np.array_equal(flat(gnn(EVENTS)), flat(pu.GNN(tmp_path / "untrained")(EVENTS)))


@pytest.mark.parametrize(("tracker_eta", "objectives"), [(None, ["decays"]), (2.5, ["decays", "balance"])])
def test_balance_is_used_unasked_where_particles_lie_beyond_the_tracker(dijets, tmp_path, tracker_eta, objectives):
    about = train(dijets, tmp_path / "m", epochs=1, max_events=50, tracker_eta=tracker_eta).about["training"]
    assert (about["recipe"]["objectives"], about["cutflow"]["all"]) == (objectives, 50)


def test_training_refuses_what_it_cannot_do(sample, tmp_path):
    few = write_events(tmp_path / "few.root", "hbb", 10, 5)
    (tmp_path / "flat.json").write_text('{"1": [1, 2]}')
    for options, cause in [
        ({"balance": True}, "(?s)needs at least 20.*dijet: back to back"),
        ({"balance": True, "architecture": "paper"}, "does not declare the objective"),
        ({"pileup": sample, "architecture": "paper"}, "does not declare the objective"),
        ({"pileup": sample, "supervised": True}, "without truth"),
        ({"selection": lambda nano: nano.event < 0}, "Too few events"),
        ({"validation": few}, "both training and validation"),
        ({"golden_json": tmp_path / "flat.json"}, r"flat\.json: not a golden JSON, .*\[\[first, last\]"),
        ({"golden_json": sample}, rf"{sample.name}: "),
        ({"start_from": DATA / "v1/default.safetensors"}, "Start from the bundled default"),
        ({"start_from": "paper", "architecture": "slides"}, "does not have the architecture"),
    ]:
        with pytest.raises(pu.UserError, match=cause):
            train(few, tmp_path / "m", **options)
    with pytest.raises(pu.UserError, match="is an input too"):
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
    roles = {balanced.ROLE: found.roles(events.flat)}
    recoils, z_momentum = balanced.recoils(replace(events, flat=events.flat.with_columns(**roles)))
    assert recoils.particles.pt.to_list() == [[3], [60, 55], [60, 55, 30]]
    np.testing.assert_allclose(z_momentum, 0, atol=1e-4)


def test_balance_pulls_a_forward_weight_to_its_true_value_and_a_neutrino_pulls_little():
    def slope(weight, z_pt):
        weights = torch.tensor([weight], requires_grad=True)
        negative_log_likelihood(by_hand([(50, 4, 0, UNLABELLED)]), weights, torch.tensor([[-z_pt, 0.0]])).backward()
        return weights.grad.item()

    assert slope(0.4, 30) < 0 < slope(0.8, 30)
    assert slope(0.6, 30) == pytest.approx(0, abs=1e-4)
    assert abs(slope(0.6, -300)) < abs(slope(0.8, 30)) / 2


def test_a_dijets_imbalance_evens_out_the_weights_and_does_not_shrink_them():
    weights = torch.tensor([0.9, 0.5], requires_grad=True)
    events = by_hand([(500, 1, 0, UNLABELLED), (500, -1, np.pi, UNLABELLED)])
    negative_log_likelihood(events, weights, torch.zeros(1, 2)).backward()
    assert weights.grad[0] > 0 > weights.grad[1]
    assert abs(weights.grad @ weights.detach()) < 0.01 * weights.grad.abs().max()


class Fixed(pu.extend.Network):
    """Stands in for a network: one free weight for each unlabelled particle."""

    negligible = (0.1, 0.2)

    def __init__(self, count):
        super().__init__([])
        self.logits = torch.nn.Parameter(torch.zeros(count))

    def stages(self, batch, queries):
        return Stages(self.logits, self.logits, self.logits.sigmoid())


@pytest.mark.parametrize("term", ["flow", "met", "jet_pt"])
def test_each_term_of_the_energy_flow_finds_the_true_share_without_a_label(term):
    off = {"flow": 0, "first_round": 0, "met": 0, "jet_pt": (0, 1), "jet_mass": (0, 1), "sparsity": 0}
    recipe = Recipe(("flow",), lost_jets=(0, 0, 1), **{name: value for name, value in off.items() if name != term})
    events = by_hand([(100, 3.5, 3.1, UNLABELLED)], truth=by_hand([(70, 3.5, 3.1, UNLABELLED)]).particles)
    network = Fixed(1)
    optimiser = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(150):
        optimiser.zero_grad()
        Flow(network, recipe)(events, None).backward()
        optimiser.step()
    assert network.logits.sigmoid().item() == pytest.approx(0.7, abs=0.01)


def test_a_lost_forward_jet_still_pulls_its_weight_up():
    def pull(recipe):
        events = by_hand([(40, 3.5, 0, UNLABELLED)], truth=by_hand([(40, 3.5, 0, UNLABELLED)]).particles)
        network = Fixed(1)
        network.logits.data -= 3
        Flow(network, recipe)(events, None).backward()
        return network.logits.grad.item()

    assert pull(RECIPE) < pull(replace(RECIPE, lost_jets=(0, 0, 1))) - 0.3
