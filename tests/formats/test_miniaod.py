import json
import struct

import awkward as ak
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import NanoEventsFactory
from samples import cli, flat, write

import coffea_pu as pu
from coffea_pu.formats.miniaod.schema import EventNumbers
from coffea_pu.record.particles import FIELDS

CANDIDATES = "patPackedCandidates_packedPFCandidates__PAT.obj"
VERTICES = "recoVertexs_offlineSlimmedPrimaryVertices__PAT.obj"
GENERATED = "patPackedGenParticles_packedGenParticles__PAT.obj"
REAL = ["miniaod_2015_singlemuon", "miniaod_2016_data", "miniaod_ul_mc_1", "miniaod_ul_mc_2"]


def half(values):
    return np.array(values, np.float16).view(np.uint16)


def steps(values, limit):
    return np.rint(np.array(values) / limit * 32767).astype(np.int16).view(np.uint16)


# pdgId, vertex, quality, dz from that vertex in cm; and the charge, label and fromPV that follow.
ROWS = [
    (211, 0, 7, 0.01, 1, pu.LV, 3),
    (-211, 0, 6, 0.02, -1, pu.LV, 2),
    (211, 1, 7, 0.01, 1, pu.PU, 0),
    (211, 1, 5, 0.1, 1, pu.UNLABELLED, 1),
    (13, 1, 7, 0.0, -1, pu.UNLABELLED, 2),
    (-11, 0, 5, 0.0, 1, pu.UNLABELLED, 2),
    (211, 1, 4, -1.5, 1, pu.UNLABELLED, 2),
    (211, 1, 4, -0.5, 1, pu.UNLABELLED, 1),
    (211, 2, 7, 0.0, 1, pu.PU, 1),
    (22, 0, 7, 0.0, 0, pu.UNLABELLED, -1),
    (1, 0, 7, 0.0, 0, pu.UNLABELLED, -1),
    (211, 2**32 - 1, 0, 0.0, 1, pu.UNLABELLED, -1),
]
PDG_ID, VERTEX, QUALITY, DZ, CHARGE, LABEL, FROM_PV = map(np.array, zip(*ROWS, strict=True))
PT, ETA, PHI = np.arange(1, 13) / 4, np.linspace(-4.5, 4.5, 12), np.linspace(-3.1, 3.1, 12)
PRODUCTS = {
    CANDIDATES: {
        "packedPt_": half(PT),
        "packedEta_": steps(ETA, 6),
        "packedPhi_": steps(PHI, 3.2),
        "packedM_": half([0.125] * 12),
        "packedDz_": half(100 * DZ),
        "packedDxy_": half(0 * DZ),
        "pdgId_": PDG_ID.astype("i4"),
        "qualityFlags_": (QUALITY + 0b101000).astype("u2"),
        "pvRefKey_": VERTEX.astype("u4"),
        "packedPuppiweight_": np.array([255, 51] + [0] * 10, "u1"),
        "packedPuppiweightNoLepDiff_": np.array([0, 0, 127] + [0] * 9, "i1"),
    },
    VERTICES: {
        "ndof_": np.array([50, 20, 3, 20], "f4"),
        **{f"position_.fCoordinates.f{axis}": np.zeros(4) for axis in "XY"},
        "position_.fCoordinates.fZ": np.array([1.0, 3, -4, 30]),
    },
    GENERATED: {
        "packedPt_": half([1, 5]),
        "packedY_": steps([1, 0], 6),
        "packedPhi_": steps([2, 0], 3.2),
        "packedM_": half([1, 0]),
        "pdgId_": np.array([2212, 14], "i4"),
        "charge_": np.array([1, 0], "i1"),
    },
    "GenEventInfoProduct_generator__GEN.obj": {"weights_": np.array([-2.0, 7.0])},
}


def miniaod(path, products=PRODUCTS, **changed):
    """Two equal events, with the members of each product as flat branches. None drops a member."""
    products = products | {CANDIDATES: products[CANDIDATES] | changed}
    with uproot.recreate(path) as file:
        records = {
            name: ak.zip({member: ak.unflatten(np.tile(values, 2), len(values))
                          for member, values in members.items() if values is not None}, depth_limit=2)
            for name, members in products.items()
        }  # fmt: skip
        records = {name: ak.from_regular(values) for name, values in records.items()}
        types = {name: values.type.content for name, values in records.items()}
        counter = {name: f"n{number}" for number, name in enumerate(records)}
        file.mktree("Events", types, field_name="{}.{}".format, counter_name=counter.get).extend(records)
    return path


def test_candidates_vertices_and_generator_particles_are_unpacked(tmp_path):
    events = pu.read(miniaod(tmp_path / "m.root"))
    one = events.particles[1]
    np.testing.assert_allclose([one.pt, one.eta, one.phi, one.mass], [PT, ETA, PHI, [0.125] * 12], atol=1e-4)
    np.testing.assert_equal([one.charge.to_list(), one.label.to_list(), one.fromPV.to_list()], [CHARGE, LABEL, FROM_PV])
    np.testing.assert_allclose(one.dz, [0.01, 0.02, 2.01, 2.1, 2, 0, 0.5, 1.5, -5, *[np.nan] * 3], atol=1e-4)
    assert (events.n_vertices.tolist(), events.weight.tolist()) == ([2, 2], [-2, -2])
    np.testing.assert_allclose(flat(events.truth.rapidity), [1, 1], atol=1e-3)
    np.testing.assert_allclose(pu.StoredPuppi()(events)[0, :3], [1, 0.2, 0])
    np.testing.assert_allclose(pu.StoredPuppi(for_met=True)(events)[0, :3], [1, 0.2, 1])
    assert pu.CHS()(events)[0].to_list() == (FROM_PV != 0).tolist()


def test_older_releases_store_the_weights_on_a_logarithmic_scale(tmp_path):
    packed = {"packedPuppiweight_": np.array([63, -63, 32] + [-63] * 9, "i1")}
    packed["packedPuppiweightNoLepDiff_"] = np.array([0, 126, -64] + [0] * 9, "i1")
    one, middle = pu.read(miniaod(tmp_path / "m.root", **packed)).particles[0, :3], np.exp(64 / 63 - 2) / 2
    np.testing.assert_allclose(
        [one.puppiWeight, one.puppiWeightNoLep], [[1, 0, 0.5 + middle], [1, 1, 0.5 - middle]], 1e-6
    )


def test_tracks_of_a_split_vertex_count_as_leading_for_puppi_v15(tmp_path):
    close = PRODUCTS | {VERTICES: PRODUCTS[VERTICES] | {"position_.fCoordinates.fZ": np.array([1.0, 1.1, -4, 30])}}
    events = pu.read(miniaod(tmp_path / "m.root", close))
    assert [puppi(events)[0, 2] for puppi in (pu.Puppi.cms_v15(), pu.Puppi.cms_v11())] == [1, 0]


@pytest.mark.parametrize(("member", "cause"), [("pvRefKey_", "too old"), ("packedPt_", "not split")])
def test_unreadable_kinds_are_refused_with_their_reason(tmp_path, member, cause):
    with pytest.raises(pu.InputError, match=rf"m\.root: .*{cause}"):
        pu.read(miniaod(tmp_path / "m.root", **{member: None}))


def test_event_numbers_are_found_behind_a_first_member_of_any_size():
    def entry(hash_size, run):
        first = struct.pack(">I", 0x40000000 + hash_size) + bytes(hash_size)
        return first + struct.pack(">IHIIQ", 0x40000012, 12, run, 7, 2**40) + b"and so on"

    entries = [entry(25, 258750), entry(9, 1)]
    data, offsets = np.frombuffer(b"".join(entries), "u1"), np.cumsum([0, *map(len, entries)])
    numbers = EventNumbers(None, {}, False).basket_array(data, offsets)
    assert numbers.to_list() == [{"run": run, "luminosityBlock": 7, "event": 2**40} for run in (258750, 1)]


def test_a_written_miniaod_runs_through_the_commands_and_the_runner(tmp_path):
    path = miniaod(tmp_path / "m.root")
    results = pu.run(path, tmp_path / "out", report=False, progress=False)
    assert (results.methods, results.summary["datasets"]["events"]["sumw"]) == (["gnn", "puppi", "chs", "stored"], -4)
    assert pu.write_weights(path, tmp_path / "w", {"stored": pu.StoredPuppi()}, progress=False)["events"] == 2


def stored_axes(path, product):
    with uproot.open(path) as file:
        tree = file["Events"]
        names = [
            tree.keys(filter_name=f"{product}__*.obj.m_state.p4Polar_.fCoordinates.f{v}") for v in ("Pt", "Eta", "Phi")
        ]
        return ak.zip(dict(zip(("pt", "eta", "phi"), (tree[name[0]].array() for name in names), strict=True)))


@pytest.mark.parametrize("jets", ["patJets_slimmedJets", "patJets_slimmedJetsPuppi", "recoGenJets_slimmedGenJets"])
def test_reclustering_gives_the_axes_of_the_stored_jets(real, jets):
    distances = []
    for path in (real / f"{name}.root" for name in (REAL[2:] if "Gen" in jets else REAL)):
        events = pu.read(path, max_eta=10)
        if "Gen" in jets:
            events = pu.from_arrays(ak.with_field(events.truth, pu.LV, "label"))
        ours = pu.jets(events, (pu.StoredPuppi() if "Puppi" in jets else pu.CHS())(events), 0.4, min_pt=3)
        stored = stored_axes(path, jets)
        theirs, mine = ak.unzip(ak.cartesian([stored[stored.pt > 20], ours], nested=True))
        delta_r = np.hypot(theirs.eta - mine.eta, (theirs.phi - mine.phi + np.pi) % (2 * np.pi) - np.pi)
        distances.append(flat(ak.fill_none(ak.min(delta_r, axis=2), 9)))
    share = np.mean(np.concatenate(distances) < 0.02)
    print(jets, sum(map(len, distances)), share)
    assert share > 0.99


@pytest.mark.parametrize("name", REAL[1:3])
def test_the_runner_with_the_schema_gives_the_files_histograms(real, name):
    job, path = pu.PileupProcessor({"puppi": pu.Puppi()}), real / f"{name}.root"
    run = processor.Runner(processor.IterativeExecutor(status=False), schema=pu.MiniAODSchema, chunksize=4)
    out = run({"events": [str(path)]}, job, treename="Events", iteritems_options=pu.MiniAODSchema.iteritems_options)
    np.testing.assert_allclose(out["met"].values(), job.fill(pu.read(path))["met"].values())


def test_a_golden_json_and_a_selection_see_the_run_and_the_block(real, tmp_path):
    path, options = real / f"{REAL[0]}.root", pu.MiniAODSchema.iteritems_options
    nano = NanoEventsFactory.from_root({str(path): "Events"}, schemaclass=pu.MiniAODSchema, iteritems_options=options)
    numbers = nano.events()
    with uproot.open(path) as file:
        assert numbers.run.to_list() == [258750] * file["Events"].num_entries
    assert len(set(numbers.event.to_list())) == len(numbers)
    block = int(numbers.luminosityBlock[0])
    (tmp_path / "golden.json").write_text(json.dumps({"258750": [[block, block]]}))
    options = ["--golden-json", tmp_path / "golden.json", "--selection", "event % 20 == 0", "--epochs", 1, "-q"]
    done = cli("train", path, "-o", tmp_path / "m", *options)
    assert (done.returncode, done.stderr) == (0, "")
    assert pu.GNN(tmp_path / "m").about["training"]["cutflow"]["golden JSON"] == ak.sum(
        numbers.luminosityBlock == block
    )


def test_a_real_file_from_before_7_6_is_refused(real):
    with pytest.raises(pu.InputError, match=r"2014_mc\.root: this MiniAOD is too old"):
        pu.read(real / "miniaod_2014_mc.root")


@pytest.mark.parametrize("name", [REAL[0], *REAL[2:]])
def test_the_same_events_as_stock_pfnano_give_the_same_met(real, tmp_path, name):
    events = pu.read(real / f"{name}.root", 0, 300)
    p = events.particles
    columns = {f"PFCands_{field}": p[field] for field in (*FIELDS, "pvAssocQuality", "puppiWeight")}
    columns["PFCands_dz"] = ak.where((p.pt > 0.5) & (p.charge != 0), p.dz, -1)
    columns["PFCands_d0"] = ak.where((p.pt > 0.5) & (p.charge != 0), p.dxy, -1)
    stock = pu.read(write(tmp_path / "pfnano.root", columns | {"PV_npvsGood": events.n_vertices}))
    ours, theirs = (pu.met(each, pu.GNN()(each)) for each in (events, stock))
    assert np.median((ours - theirs).pt) < 3


def test_an_rntuple_miniaod_is_refused_as_such(tmp_path):
    with uproot.recreate(tmp_path / "m.root") as file:
        file.mkrntuple("Events", {CANDIDATES.removesuffix(".obj"): ak.Array([[{"packedPt_": 1}]])})
    with pytest.raises(pu.InputError, match=r"m\.root: this MiniAOD is an RNTuple"):
        pu.read(tmp_path / "m.root")
