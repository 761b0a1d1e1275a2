"""The Python calls, the processor and the commands answer each question alike."""

import re
from dataclasses import dataclass, field, replace

import awkward as ak
import numpy as np
import pytest
import uproot
from samples import DATA, as_data, branches, flat, make_events, rebuilt, with_value, without, write, write_events

import coffea_pu as pu
from coffea_pu.calibration.stored import Calibration
from coffea_pu.credentials import public_address, public_text
from coffea_pu.methods import identity, names
from coffea_pu.methods.names import named_methods
from coffea_pu.physics import leptons
from coffea_pu.scoring import scores
from coffea_pu.scoring.validation import gathering
from coffea_pu.scoring.validation.balance import Imbalance

RELEASED = DATA / "0.2.0"
FORMER = {"gnn": pu.GNN("default_0_2"), "puppi": pu.Puppi.cms_v15(), "chs": pu.CHS()}  # what made those files


def test_on_collisions_every_method_has_the_same_jets_and_met_through_every_interface(real, tmp_path):
    path = real / "miniaod_2015_singlemuon.root"
    methods = named_methods(["gnn", "puppi", "stored", "chs", "softkiller", "subtraction"])
    methods["hybrid"] = pu.Hybrid(pu.GNN(), pu.Puppi(), 0.5)
    events = pu.read(path, 0, 300)
    selection = {"first": lambda nano: np.isin(nano.event, events.event)}
    pu.write_weights(path, tmp_path, methods, selection=selection, progress=False)
    with uproot.open(next(tmp_path.glob("*.root"))) as file:
        written = file["Events"].arrays(entry_stop=300)
    output = pu.PileupProcessor(methods).fill(events)
    isolated = events.particles[events.flat.jagged(np.isin(np.arange(len(events.label)), leptons.isolated(events)))]
    assert ak.mean(ak.num(isolated) > 0) > 0.3
    for name, method in methods.items():
        jets, met = pu.jets(events, method, min_pt=10), pu.met(events, method)
        np.testing.assert_allclose(flat(written[f"{name}Jet_pt"]), flat(jets.pt), rtol=1e-5)
        np.testing.assert_allclose(written[f"{name}MET_pt"], met.pt, rtol=1e-5)
        clean = ak.all(jets.metric_table(isolated) >= 0.7, axis=2)
        for key, values in {"met": met.pt, "jet_count": ak.sum((jets.pt > 20) & clean, axis=1)}.items():
            filled = scores.pick(output[key], name)
            assert filled == filled.copy().reset().fill(values)
    v15 = pu.Puppi.cms_v15()
    assert np.mean(abs(pu.met(events, v15).pt - pu.met(events, v15(events)).pt) > 10) > 0.03
    assert len(flat(pu.jets(events, pu.CHS(), min_pt=20).pt)) < len(
        flat(pu.jets(events, pu.CHS()(events), min_pt=20).pt)
    )


def test_the_run_number_tells_data_whatever_branches_were_kept_or_added(sample, tmp_path):
    columns = branches(sample)
    bare = without(columns, "GenCands", "PFCands_hardFraction", "Pileup", "Sample")
    cases = [
        (as_data(columns) | {"genWeight": np.ones(40)}, True),
        (bare, False),
        (without(columns, "run"), False),
        (without(bare, "run") | {"genWeight": np.ones(40)}, None),
    ]
    for kept, expected in cases:
        assert pu.read(write(tmp_path / "f.root", kept))[2:5].is_data is expected
    with pytest.raises(pu.UserError, match=r"f\.root: nothing tells whether it is data or simulation"):
        pu.calibrate(tmp_path / "f.root", tmp_path / "jec.json", "puppi", progress=False)
    events = pu.read(sample)[2:5]
    assert (events.run.tolist(), events.luminosityBlock.tolist(), events.event.tolist()) == (
        [1] * 3,
        [1] * 3,
        [3, 4, 5],
    )
    assert (pu.from_arrays(events.particles).is_data, pu.from_arrays(events.particles).run) == (None, None)
    assert pu.from_arrays(events.particles, truth=events.truth).is_data is False


@pytest.mark.parametrize(
    ("name", "is_data"),
    [
        *(("pfnano_frompv", False), ("pfnano_2015_doubleeg", True), ("miniaod_2016_data", True)),
        *(("miniaod_ul_mc_1", False), ("delphes_phase2_filtered_truth", False)),
    ],
)
def test_the_real_files_are_data_or_simulation(real, name, is_data):
    events = pu.read(real / f"{name}.root", 0, 1)
    assert events.is_data is is_data
    assert len(events.event) == 1


@pytest.mark.parametrize(
    ("name", "value"), [("pt", np.inf), ("pt", 65_504), ("eta", np.nan), ("phi", -np.inf), ("mass", np.nan)]
)
def test_a_candidate_that_is_no_number_gets_weight_0_and_affects_nothing(events, name, value):
    spoilt = rebuilt(events, ak.with_field(events.particles, with_value(events.particles[name], 3, 0, value), name))
    lacking = events.without(np.arange(len(events.label)) == events.flat.offsets[3])
    assert spoilt.n_bad.tolist() == [0, 0, 0, 1, 0, 0, 0, 0]
    for method in named_methods(["gnn", "puppi", "chs", "softkiller", "subtraction"]).values():
        assert method(spoilt)[3, 0] == 0
        np.testing.assert_allclose(method(spoilt)[3, 1:], method(lacking)[3], atol=1e-5)
        np.testing.assert_allclose(pu.met(spoilt, method).pt, pu.met(lacking, method).pt, rtol=1e-4)


@pytest.mark.parametrize(("name", "method"), FORMER.items())
def test_a_released_calibration_finds_its_method_and_gives_its_old_numbers(name, method):
    events, path = pu.read(DATA / "v1/detector.root"), RELEASED / f"{name}.json.gz"
    assert pu.PileupProcessor({"mine": method}, calibration=path).radii == (0.4,)
    with np.load(RELEASED / "corrected.npz") as stored:
        for kind, data in {"simulation": False, "data": True}.items():
            jets = pu.jets(events, method, 0.4, min_pt=15, calibration=path, data=data)
            met = pu.met(events, method(events), calibration=path, data=data)
            found = [flat(each.pt) for each in (jets, jets.JES.up, jets.JER.up)]
            np.testing.assert_allclose(found, stored[f"{name}_{kind}_jets"], rtol=1e-4)
            found = [met.pt, met.JES.up.pt, met.significance]
            np.testing.assert_allclose(found, stored[f"{name}_{kind}_met"], rtol=1e-3)


def test_a_released_friend_keeps_its_columns_and_their_values_in_a_new_one(tmp_path):
    methods = {"gnn": FORMER["gnn"], "puppi": lambda events: FORMER["puppi"](events)}  # wrapped, for the old MET
    pu.write_weights(DATA / "v1/detector.root", tmp_path, methods, progress=False)
    with uproot.open(RELEASED / "detector.weights.root") as old, uproot.open(tmp_path / "detector.weights.root") as new:
        for name, values in old["Events"].arrays(how=dict).items():
            if not name.endswith(("neHEF", "neEmEF", "Multiplicity")):  # which now mean what NanoAOD's do
                np.testing.assert_allclose(ak.ravel(new["Events"][name].array()), ak.ravel(values), atol=1e-3)


def test_weights_straight_from_a_method_refuse_another_methods_calibration(events):
    of_gnn, of_puppi = RELEASED / "gnn.json.gz", RELEASED / "puppi.json.gz"
    for weights in (pu.CHS(), pu.CHS()(events), pu.GNN("paper")(events)):
        with pytest.raises(pu.UserError, match="calibrates the method gnn = GNN"):
            pu.jets(events, weights, 0.4, calibration=of_gnn)
    with pytest.raises(pu.UserError, match=r"not Puppi\(cone=0\.3\)"):
        pu.met(events[2:], pu.Puppi(0.3)(events)[2:], calibration=of_puppi)
    assert len(pu.met(events, FORMER["puppi"].met_tune(events)(events), calibration=of_puppi)) == 8
    assert len(pu.jets(events, pu.CHS()(events) * 0.5, 0.4, calibration=of_gnn)) == 8  # the user's own, and not CHS's


def test_a_former_defaults_calibration_names_the_method_that_it_goes_with(events):
    of_gnn, of_puppi = RELEASED / "gnn.json.gz", RELEASED / "puppi.json.gz"
    for v18 in (pu.Puppi(), pu.Puppi.cms_no_lepton(), pu.Puppi(keep_photons=False)):
        with pytest.raises(pu.UserError, match=r"goes with Puppi\.cms_v15\(\), or --method puppiV15"):
            pu.jets(events, v18, 0.4, calibration=of_puppi)
    assert len(pu.jets(events, named_methods(["puppiV15"])["puppiV15"], 0.4, calibration=of_puppi)) == 8
    with pytest.raises(pu.UserError, match=r'goes with GNN\("default_0_2"\)'):
        pu.jets(events, pu.GNN("paper"), 0.4, calibration=of_gnn)


def test_a_calibration_knows_its_function_the_weights_it_hands_on_and_its_tracker(tmp_path):
    def scaled(factor):
        return lambda events: pu.Puppi(central_cut_scale=factor)(events)

    path = write_events(tmp_path / "h.root", "hbb", 120, 2)
    pu.calibrate(path, jec := tmp_path / "jec.json", scaled(2), radius=0.4, tracker_eta=2.5, progress=False)
    events = pu.read(path, 0, 5, tracker_eta=2.5)
    assert ak.array_equal(*(pu.jets(events, each, 0.4, calibration=jec).pt for each in (scaled(2), scaled(2)(events))))
    for other in (scaled(3), scaled(3)(events), lambda events: pu.CHS()(events)):
        with pytest.raises(pu.UserError, match="needs its own calibration"):
            pu.jets(events, other, 0.4, calibration=jec)
    with pytest.raises(pu.UserError, match=r"derived with tracker_eta = 2\.5, but these events have 4"):
        pu.jets(pu.read(path, 0, 5), scaled(2), 0.4, calibration=jec)


def test_two_lambdas_differ_and_a_new_setting_orphans_no_file(monkeypatch):
    two, three = (lambda events: events.particles.pt > 2), (lambda events: events.particles.pt > 3)
    assert not identity.same(identity.identity(two), identity.identity(three))

    later = dataclass(frozen=True)(
        type("Puppi", (pu.Puppi,), {"__annotations__": {"new": int}, "new": field(default=1, metadata={"before": 0})})
    )
    monkeypatch.setitem(names.CLASSES, "Puppi", later)
    stored = Calibration.load(RELEASED / "puppi.json.gz")
    v15 = later.cms_v15()
    methods = (replace(v15, new=0), v15, replace(v15, cone=0.3, new=0))
    assert [stored.is_for(method) for method in methods] == [True, False, False]


def test_a_released_repr_of_any_method_is_read_as_its_identity():
    def mine(events):
        return events.weights_from(1.0)

    for method in (pu.Hybrid(mine, pu.Puppi.phase2(), np.float64(0.5)), pu.SoftKiller(), pu.StoredPuppi(True), mine):
        stored = identity.from_repr(re.sub(" at 0x[0-9a-f]+", "", repr(method)))
        assert identity.same(stored, identity.identity(method))
        assert not identity.same(stored, identity.identity(pu.Hybrid(mine, pu.Puppi(), 0.5)))


def test_an_address_loses_its_credentials_but_not_what_names_its_file():
    assert public_address("root://me:pw@site//store/f.root?authz=abc&x=1") == "root://site//store/f.root"
    first, second = (public_address(f"https://site/get?id={n}&name=f.root&access_token=abc") for n in (1, 2))
    assert first != second
    assert public_address(first) == first
    assert re.fullmatch(r"https://site/get\?id=~\w{8}&name=f\.root", first)
    assert public_text("https://s/f.root?authz=abc: 403, url='https://s/f.root?authz=abc'") == (
        "https://s/f.root: 403, url='https://s/f.root'"
    )


def test_validation_keeps_a_bounded_choice_of_rows_that_does_not_depend_on_the_chunks(monkeypatch):
    monkeypatch.setattr(gathering, "MOST_ROWS", 100)
    z = np.random.default_rng(0).normal(0, 30, (5000, 2))

    def gathered(order, chunks):
        found = gathering.Gathered()
        for part in np.array_split(z[order], chunks):
            found.add(Imbalance(np.ones(len(part)), part[:, 0], part, 0 * part, 0 * part, {"m": part}, {}))
            assert sum(len(each.z) for each in found._parts) <= 400
        return found.rows()

    rows = gathered(slice(None), 50)
    assert (len(rows.z), rows.weight.sum()) == (100, 5000)
    assert np.array_equal(rows.hadronic_met["m"], gathered(slice(None, None, -1), 7).z)
    assert rows.z_pt.mean() == pytest.approx(np.hypot(*z.T).mean(), abs=6)


def test_a_functions_identity_follows_its_settings_and_no_unrelated_name():
    def cutting(settings):
        return lambda events: events.particles.pt > settings["pt"]

    before = identity.identity(cutting({"pt": 1}))
    assert not identity.same(before, identity.identity(cutting({"pt": 10})))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(globals(), "pt", 5.0)
        assert identity.same(before, identity.identity(cutting({"pt": 1})))


@pytest.mark.parametrize("address", ["https://s/f.root?authz=Bearer abc", "/home/https:/me:abc@s/g.json?token=abc"])
def test_a_token_is_hidden_with_a_space_in_it_and_inside_a_path(address):
    assert "abc" not in str(pu.UserError(f"{address}: no such file"))
    assert public_address("https://s/get?signal=1") != public_address("https://s/get?signal=2")


def test_validate_subtracts_chs_jets_as_every_other_interface_does(tmp_path):
    methods = {"chs": pu.CHS(), "bare": lambda events: pu.CHS()(events)}
    pool = make_events("pileup", 250, 4)
    scores = pu.validate(make_events("hbb", 40, 5), tmp_path, methods, pileup=pool, progress=False).scores["simulation"]
    assert scores["chs"]["embedded_fakes"] < 0.5 * scores["bare"]["embedded_fakes"]
