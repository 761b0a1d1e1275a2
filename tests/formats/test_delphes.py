import awkward as ak
import numpy as np
import pytest
import uproot
from coffea.nanoevents import BaseSchema, DelphesSchema, NanoEventsFactory
from samples import flat, without, write

import coffea_pu as pu
from coffea_pu.io.branches import TreeColumns
from coffea_pu.record.labels import LV, PU, UNLABELLED

REAL = ["delphes_cms_eflow_pu60.root", "delphes_atlas_pfcandidates_pu50.root"]


def collection(name, **leaves):
    return {f"{name}.{leaf}": ak.Array([values, values[:0], values]) for leaf, values in leaves.items()}


def candidates(name):
    return collection(
        name, PT=[5.0, 2, 0], Eta=[0.0, 1, 999.9], Phi=[0.0, 1, 0], Mass=[0.14] * 3, Charge=[1, -1, 1],
        PID=[211, -211, 211], IsRecoPU=[0, 1, 0], Z=[10.05, 30, 0],
    )  # fmt: skip


OTHERS = {
    **collection("Vertex", Z=[10.0, 30, -5]),
    **collection(
        "Particle",
        PT=[9.0, 5, 3],
        Eta=[0.0] * 3,
        Phi=[0.0] * 3,
        Mass=[0.0] * 3,
        Charge=[0, 1, 0],
        PID=[21, 211, 12],
        Status=[23, 1, 1],
    ),
    "Event.Weight": ak.Array([[2.0], [1.0], [-1.0]]),
}
EFLOW = {
    **candidates("EFlowTrack"),
    **collection("EFlowPhoton", ET=[3.0], Eta=[2.0], Phi=[2.0]),
    **collection("EFlowNeutralHadron", ET=[4.0], Eta=[4.0], Phi=[3.0]),
    **OTHERS,
}


def read(tmp_path, columns):
    return pu.read(write(tmp_path / "d.root", columns, tree="Delphes", separator="."))


def test_tracks_come_before_photons_and_hadrons_and_placeholders_keep_their_slot(tmp_path):
    events = read(tmp_path, EFLOW)
    assert events.particles.pt.to_list() == [[5, 2, 0, 3, 4], [], [5, 2, 0, 3, 4]]
    assert events.particles.pdgId[0].to_list() == [211, -211, 211, 22, 130]
    assert pu.CHS()(events)[2].to_list() == [1, 0, 0, 1, 1]
    assert events.truth.pt.to_list() == [[5], [], [5]]
    assert (events.weight.tolist(), events.n_vertices.tolist()) == ([2, 1, -1], [2, 0, 2])


def test_one_branch_of_candidates_is_read_too(tmp_path):
    assert read(tmp_path, candidates("ParticleFlowCandidate") | OTHERS).label[:3].tolist() == [LV, PU, UNLABELLED]


def test_without_is_reco_pu_or_references_tracks_at_a_vertex_are_labelled_and_the_rest_keep_their_dz(tmp_path):
    old = without(EFLOW, "EFlowTrack.IsRecoPU", "EFlowTrack.Mass")
    assert np.array_equal(read(tmp_path, old).label, read(tmp_path, EFLOW).label)
    second_is_hard = read(tmp_path, old | collection("Vertex", Index=[2, 0, 1]))
    assert second_is_hard.label[:2].tolist() == [UNLABELLED, LV]
    np.testing.assert_allclose(second_is_hard.particles.dz[0, [0, 1, 3]], [-1.995, 0, np.nan], atol=1e-5)
    with pytest.raises(pu.InputError, match="add Branch PileUpMerger/vertices"):
        read(tmp_path, without(old, "Vertex"))


@pytest.fixture
def before_3_5_1(monkeypatch):
    """Reads a real file as if it lacked IsRecoPU, and the branches that start with the further names."""

    def read_without(path, *names):
        contains = TreeColumns.__contains__
        with monkeypatch.context() as patch:
            lacking = lambda name: name.endswith("IsRecoPU") or name.startswith(names)  # noqa: E731
            patch.setattr(TreeColumns, "__contains__", lambda self, name: contains(self, name) and not lacking(name))
            return pu.read(path)

    return read_without


@pytest.mark.parametrize(("lacking", "agreement"), [((), 0.9995), (("Vertex",), 0.995)])
@pytest.mark.parametrize("name", REAL)
def test_the_tracks_references_give_is_reco_pu(real, before_3_5_1, name, lacking, agreement):
    old, new = before_3_5_1(real / name, *lacking), pu.read(real / name)
    assert (old.label == new.label)[new.label != UNLABELLED].mean() > agreement
    assert np.all(old.label[new.hard_fraction * (new.label == LV) == 1] == LV)


@pytest.mark.parametrize("name", REAL)
def test_by_the_vertices_alone_most_pileup_is_labelled_and_little_of_the_hard_collision_is(real, before_3_5_1, name):
    old, new = before_3_5_1(real / name, "Particle.fUniqueID"), pu.read(real / name)
    assert np.average(old.label == PU, weights=new.flat.pt * (new.label == PU)) > 0.9
    assert np.average(old.label == PU, weights=new.flat.pt * (new.label == LV)) < 0.05


def test_with_a_filtered_particle_branch_the_vertices_label_the_tracks_and_there_is_no_truth(real, before_3_5_1):
    path = real / "delphes_phase2_filtered_truth.root"
    old, new = before_3_5_1(path), pu.read(path)
    assert (new.label[old.label == LV] == LV).mean() > 0.95  # in the first event, the hard vertex is not the first
    assert (old.label[new.label == PU] == LV).mean() < 0.002
    assert (new.truth, new.hard_fraction) == (None, None)
    summary = pu.Results(pu.PileupProcessor({"chs": pu.CHS()}).fill(new)).summary
    assert "jet_pt_bias" not in summary["methods"]["chs"]
    assert "add Branch Delphes/stableParticles Particle GenParticle" in next(iter(summary["notes"]))


def test_a_file_without_pileup_runs_and_one_without_its_pileup_tracks_is_refused(real):
    events = pu.read(real / "delphes_no_pileup.root")
    assert set(events.label[(events.flat.charge != 0) & (events.flat.pt > 0)]) == {LV}
    with pytest.raises(pu.InputError, match=r"tracks\.root: it holds no pileup tracks.*before TrackPileUpSubtractor"):
        pu.read(real / "delphes_cms_no_pileup_tracks.root", 3, 4)


def test_a_card_without_particle_flow_is_refused_with_the_lines_to_add(tmp_path):
    with pytest.raises(pu.InputError, match=r"(?s)d\.root.*add Branch HCal/eflowTracks EFlowTrack Track"):
        read(tmp_path, OTHERS)


@pytest.mark.parametrize("schema", [BaseSchema, DelphesSchema])
@pytest.mark.parametrize("name", REAL)
def test_real_nanoevents_give_the_same_record_as_the_file(real, name, schema):
    nano = NanoEventsFactory.from_root({str(real / name): "Delphes"}, schemaclass=schema, mode="virtual").events()
    mask = np.arange(len(nano)) % 4 == 1
    ours, expected = pu.from_nanoevents(nano[mask]), pu.read(real / name)[mask]
    assert ak.array_equal(ours.particles, expected.particles, equal_nan=True)
    assert np.array_equal(ours.hard_fraction, expected.hard_fraction)


@pytest.mark.parametrize("name", REAL)
def test_real_truth_gives_delphes_own_generator_met(real, name):
    truth = pu.read(real / name, max_eta=15).truth
    with uproot.open(real / name) as file:
        stored = flat(file["Delphes"]["GenMissingET.MET"].array())
    np.testing.assert_allclose(np.hypot(ak.sum(truth.px, axis=1), ak.sum(truth.py, axis=1)), stored, atol=0.05)


def test_real_towers_are_hard_only_where_a_hard_particle_points(real):
    events = pu.read(real / REAL[0], 0, 5)
    photons = (events.flat.pdg_id == 22) & (np.abs(events.flat.eta) < 2.4)
    towers, true = ak.unzip(ak.cartesian([events.particles, events.truth[events.truth.pdgId == 22]], nested=True))
    distance = flat(ak.min(towers.deltaR(true), axis=2, mask_identity=False))
    hard = events.hard_fraction[photons] > 0.5
    assert 0.02 < hard.mean() < 0.3
    assert np.median(distance[photons][hard]) < 0.05 < np.median(distance[photons][~hard])
