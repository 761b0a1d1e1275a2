"""A file that holds only a part of each event is refused. A whole event with a cut, or a few odd events, still run."""

import warnings

import awkward as ak
import numpy as np
import pytest
from coffea import processor
from coffea.nanoevents import BaseSchema
from samples import branches, without, write, write_events

import coffea_pu as pu
from coffea_pu.io.files import open_file


def kept(columns, keep):
    return columns | {name: values[keep] for name, values in columns.items() if name.startswith("PFCands")}


def in_jets(columns, path):
    events = pu.read(write(path, columns))
    members = ak.flatten(
        pu.jets(events, pu.CHS()(events) + 1e-3, 0.4, min_pt=15, constituents=True).constituent_index, 2
    )
    return ak.any(ak.local_index(events.particles.pt)[:, :, None] == members[:, None, :], axis=2)


PARTS = {
    "only tracks": lambda c, path: c["PFCands_charge"] != 0,
    "no tracks": lambda c, path: c["PFCands_charge"] == 0,
    "no pileup tracks": lambda c, path: c["PFCands_fromPV"] > 0,
    "only particles with a PUPPI weight above 0": lambda c, path: c["PFCands_puppiWeight"] > 0,
    "only jet constituents": in_jets,
}


@pytest.fixture(scope="module")
def columns(sample):
    return branches(sample) | {"PFCands_puppiWeight": pu.Puppi()(pu.read(sample))}


def under_the_runner(path):
    run = processor.Runner(processor.IterativeExecutor(status=False), schema=BaseSchema, chunksize=2, metadata_cache={})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="coffea")  # it counts its attempts
        return run({"z": [str(path)]}, pu.PileupProcessor({"chs": pu.CHS()}), treename="Events")


@pytest.mark.parametrize("cause", PARTS)
def test_a_part_of_each_event_is_refused_however_small_the_chunk(columns, tmp_path, cause):
    path = write(tmp_path / "part.root", kept(columns, PARTS[cause](columns, tmp_path / "whole.root")))
    for span in ((None, None), (5, 7)):
        with pytest.raises(pu.InputError, match=rf"part\.root: it holds {cause}"):
            pu.read(path, *span)
    with pytest.raises(Exception, match=f"it holds {cause}"):
        under_the_runner(path)


@pytest.mark.parametrize("cause", PARTS)
def test_a_chunk_of_odd_events_in_a_sound_file_runs(columns, tmp_path, cause):
    keep = PARTS[cause](columns, tmp_path / "whole.root") | (np.arange(40) >= 10)
    path = write(tmp_path / "odd.root", kept(columns, keep))
    assert len(pu.read(path, 0, 10)) == 10
    assert under_the_runner(path)["cutflow"]["z"]["all"] == 40


@pytest.mark.parametrize("cut", [0.6, 1, 1.9, 3, 10])
def test_a_whole_event_with_a_cut_on_pt_runs(columns, tmp_path, cut):
    assert len(pu.read(write(tmp_path / "cut.root", kept(columns, columns["PFCands_pt"] > cut)))) == 40


@pytest.mark.parametrize("pileup", [0, 1, 7])
def test_events_with_little_or_no_pileup_run(tmp_path, pileup):
    path = write_events(tmp_path / "z.root", "hbb", 60, pileup)
    uncounted = write(tmp_path / "bare.root", without(branches(path), "PV_", "Pileup_"))
    assert len(pu.read(path)) == len(pu.read(uncounted)) == 60


def test_a_skim_without_pileup_tracks_is_refused_without_a_vertex_count_too(tmp_path):
    columns = without(branches(write_events(tmp_path / "z.root", "znunu", 10, 60)), "PV_", "Pileup_")
    with pytest.raises(pu.InputError, match="no pileup tracks"):
        pu.read(write(tmp_path / "chs.root", kept(columns, columns["PFCands_fromPV"] > 0)))


def test_truth_without_hadrons_is_not_scored_against_and_the_run_says_why(columns, tmp_path):
    keep = abs(columns["GenCands_pdgId"]) < 100
    path = write(tmp_path / "f.root", columns | {n: v[keep] for n, v in columns.items() if n.startswith("GenCands")})
    results = pu.run(path, tmp_path / "out", chunksize=7, progress=False)
    assert "jet_pt_bias" not in results.scores()["gnn"]
    assert list(results.summary["notes"].values()) == [40]
    assert "lack the ordinary hadrons" in (tmp_path / "out/report.html").read_text("utf-8")


@pytest.mark.parametrize("links", [("JetPFCands",), ("FatJetPFCands",), ("JetPFCands", "FatJetPFCands")])
def test_real_jet_constituents_are_refused_without_their_links_and_a_real_cut_runs(real, tmp_path, links):
    with open_file(str(real / "pfnano.root")) as file:
        columns = file["Events"].arrays(filter_name=["PFCands_*", "PV_npvsGood"], how=dict)
        members = ak.concatenate([file["Events"][f"{name}_pFCandsIdx"].array() for name in links], axis=1)
    keep = ak.any(ak.local_index(columns["PFCands_pt"])[:, :, None] == members[:, None, :], axis=2)
    for counted in (columns, without(columns, "PV_")):
        with pytest.raises(pu.InputError, match=r"only (jet constituents|particles with a PUPPI)"):
            pu.read(write(tmp_path / "jets.root", kept(counted, keep)))
        with pytest.raises(pu.InputError, match="PUPPI weight above 0"):
            pu.read(write(tmp_path / "puppi.root", kept(counted, columns["PFCands_puppiWeight"] > 0)))
        for cut in (0.6, 1, 1.5, 1.9, 3):
            assert len(pu.read(write(tmp_path / "cut.root", kept(counted, columns["PFCands_pt"] > cut)))) == 10
