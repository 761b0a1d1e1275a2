import pickle
import warnings

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, NanoEventsFactory, PFNanoAODSchema
from samples import DATA, branches, flat, with_value, without, write

import coffea_pu as pu
from coffea_pu.io import branches as branch_access
from coffea_pu.io.files import find_tree
from coffea_pu.record.labels import LV, PU, UNLABELLED


def nanoevents(path, schema):
    with warnings.catch_warnings(action="ignore"):  # the schema lists the collections that the file lacks
        return NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=schema, mode="virtual").events()


def tracks(path, pt, eta, **more):
    size = len(pt)
    fields = {
        "pt": pt,
        "eta": eta,
        "phi": [0.0] * size,
        "mass": [0.1] * size,
        "charge": [1] * size,
        "pdgId": [211] * size,
    }
    return pu.read(write(path, {f"PFCands_{name}": ak.Array([values]) for name, values in (fields | more).items()}))


def test_particles_keep_the_files_order_and_behave_as_vectors(sample):
    stored, events = branches(sample), pu.read(str(sample), entry_start=5, entry_stop=9)
    assert ak.array_equal(events.particles.pt, stored["PFCands_pt"][5:9])
    np.testing.assert_allclose(
        flat(events.particles.px), flat((stored["PFCands_pt"] * np.cos(stored["PFCands_phi"]))[5:9]), atol=1e-4
    )
    assert ak.array_equal(events.truth.pt, stored["GenCands_pt"][5:9])
    assert (events.tracker_eta[0], events.max_eta[0]) == (4, 4)


@pytest.mark.parametrize("schema", [BaseSchema, PFNanoAODSchema])
def test_masked_nanoevents_give_the_same_record_as_the_file(sample, schema):
    mask = np.arange(40) % 3 == 1
    ours, expected = pu.from_nanoevents(nanoevents(sample, schema)[mask]), pu.read(sample)[mask]
    assert ours.particles.to_list() == expected.particles.to_list()
    assert ours.truth.to_list() == expected.truth.to_list()
    assert np.array_equal(ours.n_vertices, expected.n_vertices)
    assert np.array_equal(ours.hard_fraction, expected.hard_fraction)


def test_only_the_needed_branches_are_read_and_truth_only_on_demand(sample, monkeypatch):
    read, load = [], branch_access.TreeColumns._load
    monkeypatch.setattr(branch_access.TreeColumns, "_load", lambda self, name: read.append(name) or load(self, name))
    events = pu.read(sample)
    pu.GNN()(events)
    particles = {f"PFCands_{name}" for name in ("pt", "eta", "phi", "mass", "charge", "pdgId", "fromPV")}
    numbers = {"run", "luminosityBlock", "event"}
    assert sorted(read) == sorted(
        particles | numbers | {"PV_npvsGood", "Sample_version", "Sample_trackerEta", "Sample_maxEta"}
    )
    assert len(events.truth) == 40
    assert "GenCands_pt" in read


VARIANTS = {
    "phi from 0 to 2 pi": lambda c: c | {"PFCands_phi": ak.values_astype(c["PFCands_phi"], "f8") % (2 * np.pi)},
    "doubles": lambda c: {name: ak.values_astype(values, "f8") for name, values in c.items()},
    "no run or event numbers": lambda c: without(c, "run", "event", "luminosityBlock"),
    "no vertex count": lambda c: without(c, "PV_"),
    "extra branches": lambda c: c | {"PFCands_other": c["PFCands_pt"] * 2, "Jet_pt": c["GenCands_pt"]},
}


@pytest.mark.parametrize("rntuple", [False, True])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_same_physics_in_another_form_gives_the_same_weights(sample, tmp_path, variant, rntuple):
    other = pu.read(write(tmp_path / "a:b c.root", VARIANTS[variant](branches(sample)), rntuple=rntuple))
    for method in (pu.GNN(), pu.Puppi()):
        np.testing.assert_allclose(flat(method(other)), flat(method(pu.read(sample))), atol=1e-4)


def test_without_any_count_the_vertices_are_estimated_from_the_tracks(sample, tmp_path):
    bare = pu.read(write(tmp_path / "bare.root", without(branches(sample), "PV_", "Pileup_")))
    assert bare.n_vertices.mean() == pytest.approx(pu.read(sample).n_vertices.mean(), rel=0.1)


def test_only_tracks_in_a_fit_are_labelled_and_chs_and_puppi_apply_cmssws_rules_to_the_rest(tmp_path):
    events = tracks(
        tmp_path / "f.root",
        pt=[1.0, 1, 25, 1, 1, 1, 1, 50, 1],
        eta=[0.0, 0, 0, 2.45, 2.45, 1, 2.45, 0, 0],
        fromPV=[0, 3, 1, 2, 1, 2, 1, 0, 2],
        pvAssocQuality=[7, 7, 5, 5, 1, 5, 5, 6, 6],
        dz=[0.0, 5, 5, 0.2, 0.4, 0, -1, 0, 0],
        dzErr=[0.1, 0.1, 0.1, 0.1, 0.1, 0.1, -1, 0.1, 0.1],
    )
    assert events.label.tolist() == [PU, LV, *[UNLABELLED] * 5, PU, LV]
    assert np.isnan(flat(events.particles.dz)).nonzero()[0].tolist() == [6]
    assert flat(pu.CHS()(events)).tolist() == [0, 1, 1, 1, 1, 1, 1, 0, 1]
    assert pu.Puppi().tracks.labels(events).tolist() == [PU, LV, LV, LV, *[UNLABELLED] * 3, PU, LV]
    assert pu.Puppi.cms_v15().tracks.labels(events).tolist() == [PU, LV, LV, LV, PU, UNLABELLED, UNLABELLED, PU, LV]
    assert pu.Puppi.cms_v11().tracks.labels(events).tolist() == [PU, LV, PU, LV, PU, LV, UNLABELLED, PU, LV]


def test_only_puppi_takes_the_stored_verdict_on_a_loose_track(tmp_path):
    columns = without(branches(DATA / "v1/detector.root"), "PFCands_fromPV")
    stored = columns["PFCands_puppiWeight"]
    changed = {"PFCands_puppiWeight": ak.where(columns["PFCands_pvAssocQuality"] < 6, 1 - stored, stored)}
    one, two = (pu.read(write(tmp_path / f"{n}.root", columns | more)) for n, more in enumerate(({}, changed)))
    for method in (pu.GNN(), pu.GNN(DATA / "v2/slides.safetensors"), pu.CHS(), pu.SoftKiller()):
        assert np.array_equal(flat(method(one)), flat(method(two)))
    assert not np.array_equal(flat(pu.Puppi()(one)), flat(pu.Puppi()(two)))


def test_without_from_pv_or_the_quality_labels_fall_back_on_dz_and_then_on_puppi_weights(tmp_path):
    kinematics, dz = ([1.0] * 3, [0.0] * 3), {"dz": [0.05, 0.5, -1], "dzErr": [0.1, 0.1, -1]}
    near = tracks(tmp_path / "dz.root", *kinematics, puppiWeight=[0, 0.5, 1], **dz)
    assert (near.label.tolist(), "dz" in near.label_source) == ([LV, PU, UNLABELLED], True)
    stored = tracks(tmp_path / "w.root", *kinematics, puppiWeight=[0, 0.5, 1])
    assert (stored.label.tolist(), "verdict" in stored.label_source) == ([PU, UNLABELLED, LV], True)
    assert "dz" not in stored.particles.fields
    with pytest.raises(pu.InputError, match=r"q\.root: nothing tells"):
        tracks(tmp_path / "q.root", *kinematics, pvAssocQuality=[7, 7, 7])


@pytest.mark.parametrize("end", [2.5, 3, 4, 6])
def test_the_tracker_ends_where_its_tracks_do_whatever_one_stray_track_says(tmp_path, end):
    eta = [*np.linspace(-end + 0.1, end - 0.1, 200), 4.5, 999.9]
    events = tracks(tmp_path / "a.root", [1.0] * 201 + [0.0], eta, fromPV=[0] * 202)
    assert (events.tracker_eta[0], events.max_eta[0]) == (end, max(end, 5))
    assert pu.read(tmp_path / "a.root", tracker_eta=3.5).tracker_eta[0] == 3.5


def test_an_rntuple_of_nested_records_is_read_by_every_route(sample, tmp_path):
    columns = branches(sample)
    nested = {
        table: ak.zip({name.partition("_")[2]: v for name, v in columns.items() if name.startswith(table)})
        for table in ("PFCands", "GenCands")
    }
    path = write(tmp_path / "n.root", without(columns, *nested) | nested, rntuple=True)
    assert pu.read(path).particles.to_list() == pu.read(sample).particles.to_list()
    ours, expected = (pu.run(each, tmp_path / each.stem, report=False, progress=False) for each in (path, sample))
    assert ours.scores() == expected.scores()


def test_an_empty_tree_needs_no_particle_branches(tmp_path):
    path = write(tmp_path / "e.root", {"run": np.empty(0, "u4")})
    assert len(pu.GNN()(pu.read(path))) == 0
    assert pu.run(path, tmp_path / "out", report=False, progress=False).summary["events"] == 0


@pytest.mark.parametrize("schema", [BaseSchema, PFNanoAODSchema])
def test_nanoevents_go_straight_to_a_method_and_masked_ones_stay_in_line(sample, schema):
    nano, shown, events = nanoevents(sample, schema), np.arange(40) % 3 > 0, pu.read(sample)
    for method in (pu.GNN(), pu.Puppi(), pu.CHS(), pu.SoftKiller(), pu.ConstituentSubtraction()):
        assert ak.array_equal(method(nano), method(events))
    hidden = ak.mask(nano, shown)
    weights = pu.Puppi()(hidden)
    assert np.array_equal(ak.num(weights), events.flat.counts * shown)
    assert ak.array_equal(pu.met(hidden, weights).pt[shown], pu.met(events, pu.Puppi()(events)).pt[shown])
    assert np.array_equal(pu.from_nanoevents(hidden).weight, shown)
    job = pu.PileupProcessor({"puppi": pu.Puppi()})
    assert job.process(hidden)["met_response"] == job.fill(events[shown])["met_response"]
    with pytest.raises(pu.UserError, match="Expected NanoEvents"):
        pu.Puppi()(str(sample))


def test_a_name_may_hold_two_colons_or_end_with_its_tree(sample, tmp_path):
    path = write(tmp_path / "a.root", branches(sample), tree="T").rename(tmp_path / "a::b.root")
    assert len(pu.read(f"{path}:T")) == 40
    assert pu.run(f"{path}:T", tmp_path / "out", report=False, progress=False).summary["events"] == 40


def test_the_record_can_be_pickled_with_its_truth(events):
    copy = pickle.loads(pickle.dumps(events[1:4]))
    assert copy.particles.to_list() == events.particles[1:4].to_list()
    assert copy.truth.to_list() == events.truth[1:4].to_list()
    assert np.array_equal(copy.hard_fraction, events[1:4].hard_fraction)


def test_truth_leaves_out_neutrinos_and_what_lies_beyond_the_acceptance(sample, tmp_path):
    columns = branches(sample)
    columns["GenCands_pdgId"] = with_value(columns["GenCands_pdgId"], 0, 0, -14)
    columns["GenCands_eta"] = with_value(columns["GenCands_eta"], 0, 1, 4.2)
    assert pu.read(write(tmp_path / "t.root", columns)).truth[0].pt.to_list() == columns["GenCands_pt"][0][2:].to_list()
    assert pu.read(write(tmp_path / "data.root", without(columns, "GenCands"))).truth is None


@pytest.mark.parametrize("table", ["ScoutingParticle", "ScoutingPFCandidate"])
@pytest.mark.parametrize("vertex", ["vertex", "vertexIndex"])
def test_scouting_particles_are_labelled_by_their_vertex(tmp_path, vertex, table):
    fields = {"pt": [1.0] * 4, "eta": [0.0] * 4, "phi": [0.0] * 4, "pdgId": [211, -211, 13, 22], vertex: [0, 2, -1, 0]}
    columns = {f"{table}_{name}": ak.Array([values]) for name, values in fields.items()}
    events = pu.read(write(tmp_path / "s.root", columns | {"ScoutingPrimaryVertex_z": ak.Array([[0.0, 1, 2]])}))
    assert events.label.tolist() == [LV, PU, UNLABELLED, UNLABELLED]
    assert (events.flat.charge.tolist(), events.n_vertices[0]) == ([1, -1, -1, 0], 3)


@pytest.mark.parametrize(("field", "value"), [("pt", -1), ("pt", 3e38), ("mass", 3e38)])
def test_bad_kinematics_are_refused_with_the_entry(sample, tmp_path, field, value):
    columns = branches(sample)
    columns[f"PFCands_{field}"] = with_value(columns[f"PFCands_{field}"], 17, 3, value)
    with pytest.raises(pu.InputError, match=rf"bad\.root, entry 17: particle 3 has {field}"):
        pu.read(write(tmp_path / "bad.root", columns), 10)


def damaged(path, sample):
    data = bytearray(sample.read_bytes())
    data[len(data) // 8 : len(data) // 2] = bytes(len(data) // 2 - len(data) // 8)
    path.write_bytes(data)


def only_in_jets(path, sample):
    columns = branches(sample)
    write(path, columns | {"JetPFCands_pFCandsIdx": ak.local_index(columns["PFCands_pt"])})


REFUSED = {
    "no such file": lambda path, sample: None,
    "not a ROOT file": lambda path, sample: path.write_text("pt,eta\n"),
    "cut short": lambda path, sample: path.write_bytes(sample.read_bytes()[:-3000]),
    "damaged": damaged,
    "no tree named Events or Delphes; it has T": lambda path, sample: write(path, branches(sample), tree="T"),
    "PFCands_phi is missing": lambda path, sample: write(path, without(branches(sample), "PFCands_phi")),
    "no particles": lambda path, sample: write(path, without(branches(sample), "PFCands")),
    "only jet constituents": only_in_jets,
    "newer": lambda path, sample: write(path, branches(sample) | {"Sample_version": np.full(40, 3)}),
    "the limit is 100000": lambda path, sample: tracks(path, np.ones(100_001), np.ones(100_001), fromPV=[0] * 100_001),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_unusable_files_are_refused_by_name_and_cause(sample, tmp_path, cause):
    def attempt():
        REFUSED[cause](tmp_path / "mine.root", sample)
        pu.read(tmp_path / "mine.root")

    with pytest.raises(pu.InputError, match=rf"mine\.root.*{cause}"):
        attempt()


def test_real_ttree_rntuple_and_schema_give_the_same_record(real):
    tree = pu.read(real / "pfnano.root")
    for other in (
        pu.read(real / "pfnano_rntuple.root"),
        pu.from_nanoevents(nanoevents(real / "pfnano.root", PFNanoAODSchema)),
    ):
        assert ak.array_equal(other.particles, tree.particles, equal_nan=True)
        assert np.array_equal(other.stored_met["RawPuppiMET"], tree.stored_met["RawPuppiMET"])


@pytest.mark.parametrize(("name", "advice"), [("nano_tt_v15", "allPF=True"), ("scouting_nano", "ScoutingParticle")])
def test_real_files_without_particles_are_refused_with_advice(real, name, advice):
    with pytest.raises(pu.InputError, match=f"{name}.root.*{advice}"):
        pu.read(real / f"{name}.root")


@pytest.mark.parametrize("option", ["max_eta", "tracker_eta"])
@pytest.mark.parametrize("value", [0, np.inf, np.nan])
def test_an_acceptance_that_no_detector_has_is_refused(sample, option, value):
    with pytest.raises(pu.UserError, match="must be positive, and at most 20"):
        pu.read(sample, **{option: value})


def test_a_tracker_beyond_the_acceptance_is_refused(sample):
    with pytest.raises(pu.UserError, match="swapped"):
        pu.read(sample, tracker_eta=5, max_eta=2.5)


def test_an_rntuples_fields_are_linked_as_uproot_links_them(tmp_path):
    nested = ak.Array([[{"pt": 1.0, "hits": [{"x": 1, "y": (2, 3)}]}], []])
    path = write(tmp_path / "r.root", {"a": nested, "b": ak.Array([1, 2]), "c": nested.pt}, rntuple=True)
    with uproot.open(path) as plain, uproot.open(path) as linked:
        assert find_tree(linked, "")[1].typenames() == plain["Events"].typenames()
        assert linked["Events"].arrays().to_list() == plain["Events"].arrays().to_list()
