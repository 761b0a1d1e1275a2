"""Real MiniAOD under NanoAOD's names."""

import pickle
from functools import cache

import awkward as ak
import cloudpickle
import numpy as np
import pytest
from coffea import processor
from coffea.nanoevents import NanoEventsFactory
from samples import flat

import coffea_pu as pu
from coffea_pu import formats
from coffea_pu.formats.miniaod import products
from coffea_pu.io import pieces
from coffea_pu.jobs.expression import Expression
from coffea_pu.record.store import detached
from coffea_pu.scoring import scores

DATA, SIMULATION = "miniaod_2015_singlemuon", "miniaod_ul_mc_1"
REAL = [DATA, "miniaod_2016_data", SIMULATION, "miniaod_ul_mc_2"]
OPTIONS = {"schemaclass": pu.MiniAODSchema, "iteritems_options": pu.MiniAODSchema.iteritems_options}


def opened(real, name, **options):
    return NanoEventsFactory.from_root({str(real / f"{name}.root"): "Events"}, **OPTIONS, **options).events()


@cache
def both(real, name):
    nano = opened(real, name)
    return nano, pu.from_nanoevents(nano, max_eta=10)


def delta_r(first, second):
    first, second = ak.unzip(ak.cartesian([first, second], nested=True))
    return np.hypot(first.eta - second.eta, (first.phi - second.phi + np.pi) % (2 * np.pi) - np.pi)


def test_the_triggers_and_filters_pass_the_known_numbers_of_events(real):
    nano, _ = both(real, DATA)
    assert (ak.sum(nano.HLT.IsoMu20), ak.sum(nano.Flag.HBHENoiseFilter)) == (1382, 2445)
    assert ak.mean(ak.any(nano.Muon.pt > 19, axis=1)[nano.HLT.IsoMu20]) > 0.98
    with pytest.raises(pu.UserError, match="it has no HLT_IsoMu99"):
        _ = nano.HLT.IsoMu99


@pytest.mark.parametrize("name", REAL)
def test_the_stored_raw_met_is_the_candidates_sum(real, name):
    nano, events = both(real, name)
    particles = events.particles
    x, y = nano.RawMET.x + ak.sum(particles.px, axis=1), nano.RawMET.y + ak.sum(particles.py, axis=1)
    assert ak.max(np.hypot(x, y)) < 0.3  # the candidates are stored with 11 bits
    np.testing.assert_allclose(nano.RawMET.sumEt, ak.sum(particles.pt, axis=1), rtol=0.02)


def test_the_stored_raw_puppi_met_is_the_weighted_sum(real):
    nano, events = both(real, DATA)
    ours = pu.met(events, pu.StoredPuppi(for_met=True)(events))
    assert np.median(np.hypot(ours.x - nano.RawPuppiMET.x, ours.y - nano.RawPuppiMET.y)) < 0.1


@pytest.mark.parametrize("name", REAL)
def test_each_hard_muon_matches_its_candidate(real, name):
    nano, events = both(real, name)
    muons = nano.Muon[nano.Muon.isPFcand & (nano.Muon.pt > 10)]
    candidates = events.particles[abs(events.particles.pdgId) == 13]
    matched = candidates[ak.argmin(delta_r(muons, candidates), axis=2)]
    np.testing.assert_allclose(flat(muons.pt), flat(matched.pt), rtol=2e-3)
    assert flat(muons.charge).tolist() == flat(matched.charge).tolist()


@pytest.mark.parametrize(("collection", "method"), [("Jet", pu.CHS()), ("JetPuppi", pu.StoredPuppi())])
@pytest.mark.parametrize("name", REAL)
def test_raw_stored_jets_match_reclustered_ones(real, name, collection, method):
    nano, events = both(real, name)
    stored = nano[collection][nano[collection].pt > 25]
    ours = pu.jets(events, method(events), 0.4, min_pt=3)
    ours = ours[ak.argmin(delta_r(stored, ours), axis=2)]
    raw = ours.pt * (1 - ours.rawFactor) if "rawFactor" in ours.fields else ours.pt
    ratio = flat(ak.fill_none(raw / (stored.pt * (1 - stored.rawFactor)), 0))
    assert np.mean(np.abs(ratio - 1) < 0.03) > 0.95
    fractions = stored.chHEF + stored.neHEF + stored.chEmEF + stored.neEmEF + stored.muEF
    assert np.median(flat(fractions)) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("name", REAL[2:])
def test_stored_verdicts_agree_with_the_stored_quantities(real, name):
    nano, events = both(real, name)
    muons = ak.flatten(nano.Muon)
    assert ak.all(muons.looseId == (muons.isPFcand & (muons.isGlobal | muons.isTracker)))
    cuts = (0.4, 0.25, 0.2, 0.15, 0.1, 0.05)
    assert ak.all(muons.pfIsoId == sum(1 * (muons.pfRelIso04_all < cut) for cut in cuts))
    assert ak.all((nano.Electron.cutBased <= 4) & (nano.Electron.mvaIso_WP80 <= nano.Electron.mvaIso_WP90))
    assert ak.all(abs(nano.Pileup.nPU - nano.Pileup.nTrueInt) < 5 * np.sqrt(nano.Pileup.nTrueInt))
    np.testing.assert_allclose(nano.genWeight, events.weight, rtol=1e-6)
    assert nano.PV.npvsGood.to_list() == events.n_vertices.tolist()


def test_collections_have_coffeas_behaviours(real):
    nano, _ = both(real, DATA)
    muons = nano.Muon[nano.Muon.looseId & (nano.Muon.pt > 20) & (nano.Muon.pfRelIso04_all < 0.15)]
    pairs = muons[ak.num(muons) == 2]
    assert np.median((pairs[:, 0] + pairs[:, 1]).mass) == pytest.approx(91, abs=2)
    assert np.median(flat(ak.drop_none(muons.delta_r(muons.nearest(nano.Jet))))) < 0.05
    assert ak.all(abs(nano.MET.delta_phi(nano.JetPuppi)) <= np.pi + 1e-6)


def test_nothing_is_decoded_until_it_is_touched(real, monkeypatch):
    read = []
    monkeypatch.setattr(products, "entry_bytes", lambda branch, *rest: read.append(branch.name) or [])
    log = []
    nano = opened(real, SIMULATION, access_log=log)
    monkeypatch.setattr(pieces, "PARTICLES", 8000)
    for piece in pieces.pieces(nano[nano.event > 2], formats.measure):
        pu.jets(pu.from_nanoevents(piece), pu.CHS())
    assert not [entry for entry in log if entry.branch.endswith(".present")]
    assert (ak.sum(nano.Jet.pt) > 0, read) == (True, [])


def summary(nano):
    return [nano.HLT.PFJet500, nano.Flag.goodVertices, nano.Muon.pt, nano.Electron.cutBased, nano.RawMET.pt]


def test_slices_masks_pieces_and_pickles_give_the_same(real, monkeypatch):
    whole = summary(opened(real, SIMULATION))
    keep = np.arange(10) % 3 > 0

    def check(nano, expected):
        assert [each.to_list() for each in summary(nano)] == [expected(each).to_list() for each in whole]

    check(opened(real, SIMULATION, entry_start=3, entry_stop=7), lambda each: each[3:7])
    check(opened(real, SIMULATION, mode="eager"), lambda each: each)
    check(opened(real, SIMULATION)[keep], lambda each: each[keep])
    check(opened(real, SIMULATION)[:0], lambda each: each[:0])
    check(ak.mask(opened(real, SIMULATION), keep), lambda each: ak.mask(each, keep))
    check(pickle.loads(cloudpickle.dumps(opened(real, SIMULATION)[keep])), lambda each: each[keep])
    monkeypatch.setattr(pieces, "PARTICLES", 8000)
    parts = [summary(piece) for piece in pieces.pieces(opened(real, SIMULATION)[keep], formats.measure)]
    assert len(parts) > 1
    assert [ak.concatenate(each).to_list() for each in zip(*parts, strict=True)] == [w[keep].to_list() for w in whole]


def test_the_runner_cuts_on_a_trigger_on_its_workers(real):
    cuts = {"trigger": lambda nano: nano.HLT.PFJet500, "muon": lambda nano: ak.num(nano.Muon) > 2}
    run = processor.Runner(processor.FuturesExecutor(workers=1, status=False), schema=pu.MiniAODSchema, chunksize=5)
    fileset, job = {"mc": [str(real / f"{SIMULATION}.root")]}, pu.PileupProcessor({"chs": pu.CHS()}, cuts)
    out = run(fileset, job, treename="Events", iteritems_options=pu.MiniAODSchema.iteritems_options)
    nano, _ = both(real, SIMULATION)
    assert out["cutflow"]["mc"]["muon"] == ak.sum(cuts["trigger"](nano) & cuts["muon"](nano))


def test_a_selection_of_a_command_sees_nanoaods_names(real, tmp_path):
    text = "HLT_IsoMu20 & (PV_npvsGood > 12) & ak.any(Muon_pt > 25, axis=1) & (nMuon > 1) & Flag_goodVertices"
    options = {"methods": {"chs": pu.CHS()}, "report": False, "progress": False, "executor": "in-process"}
    results = pu.run(real / f"{DATA}.root", tmp_path / "a", selection=Expression(text), **options)
    nano, _ = both(real, DATA)
    hard_muon = ak.any(nano.Muon.pt > 25, axis=1) & (ak.num(nano.Muon) > 1)
    expected = ak.sum(nano.HLT.IsoMu20 & (nano.PV.npvsGood > 12) & hard_muon & nano.Flag.goodVertices)
    assert results.summary["datasets"]["events"]["cutflow"]["selected"] == expected > 0
    with pytest.raises(pu.UserError, match=r"has no HLT_IsoMu99\. The nearest are HLT_IsoMu"):
        pu.run(real / f"{SIMULATION}.root", tmp_path / "b", selection=Expression("HLT_IsoMu99"), **options)


@pytest.mark.filterwarnings("ignore:Skipping")  # coffea lists the branches that it cannot read
def test_dask_awkward_gives_the_same(real):
    pytest.importorskip("dask_awkward")
    files = {str(real / f"{SIMULATION}.root"): {"object_path": "Events", "steps": [[0, 4], [4, 10]]}}
    options = {"schemaclass": pu.MiniAODSchema, "uproot_options": pu.MiniAODSchema.uproot_options}
    lazy = NanoEventsFactory.from_root(files, mode="dask", **options).events()
    nano, _ = both(real, SIMULATION)
    found = [each.compute(scheduler="sync").to_list() for each in summary(lazy[lazy.HLT.PFJet500])]
    assert found == [each.to_list() for each in summary(nano[nano.HLT.PFJet500])]
    job = pu.PileupProcessor({"chs": pu.CHS()}, lambda events: events.HLT.PFJet500)
    out, expected = job.process(lazy).compute(scheduler="sync"), job.process(nano)
    assert (out["cutflow"], out["reference"]["met"]) == (expected["cutflow"], expected["reference"]["met"])


def test_the_record_reads_the_stored_jets_and_met_only_when_asked(real, monkeypatch):
    nano, _ = both(real, SIMULATION)
    with monkeypatch.context() as patch:
        patch.setattr(products.Product, "__init__", None)
        events = pu.read(real / f"{SIMULATION}.root", 2, 9)[[5, 0]]
        assert (list(events.stored_jets), "RawPuppiMET" in events.stored_met) == (["Jet", "JetPuppi"], True)
        assert pickle.loads(pickle.dumps(detached(events))).stored_met == {}
    for each in (events, pickle.loads(pickle.dumps(events))):
        assert each.stored_jets["JetPuppi"].pt.tolist() == flat(nano.JetPuppi.pt[[7, 2]]).tolist()
        np.testing.assert_allclose(each.stored_met["RawMET"][:, 0], nano.RawMET.x[[7, 2]], rtol=1e-5)


def test_the_stored_jets_and_met_stand_beside_the_methods_in_run(real, tmp_path):
    options = {"methods": {"chs": pu.CHS()}, "progress": False, "executor": "in-process", "report": False}
    results = pu.run(real / f"{SIMULATION}.root", tmp_path / "a", radii=[0.7, 0.4], **options)
    stored = results.summary["reference"]
    assert {"RawMET", "MET", "RawPuppiMET", "PuppiMET", "Jet", "JetPuppi"} <= set(stored)
    truth = scores.of_method(results.output["reference"], "truth", radius="0.4")["jet_pt_median"].value
    assert stored["JetPuppi"]["jet_pt_median"] == pytest.approx(truth, rel=0.25)
    job = pu.PileupProcessor({"chs": pu.CHS()}, radii=[0.7])
    assert any("radius 0.4" in note for note in job.fill(both(real, SIMULATION)[1])["notes"])


def test_the_stored_jets_and_met_stand_beside_the_methods_in_validate(real, tmp_path):
    found = pu.validate(real / f"{DATA}.root", tmp_path, {"chs": pu.CHS()}, executor="in-process", progress=False)
    scored = found.scores["data"]
    assert 0 < scored["JetPuppi, R = 0.4"]["dijet_asymmetry"] < 0.5
    assert scored["RawPuppiMET"]["met_width"] == pytest.approx(scored["stored"]["met_width"], rel=0.2)
