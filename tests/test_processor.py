import warnings

import awkward as ak
import hist
import numpy as np
import pytest
import uproot
from coffea import processor
from coffea.nanoevents import BaseSchema, DelphesSchema, PFNanoAODSchema
from samples import branches, by_hand, flat, with_value, without, write

import coffea_pu as pu

METHODS = {"gnn": pu.GNN(), "puppi": pu.Puppi(), "tracks": lambda events: events.particles.label == 1}


def runner(job, fileset, schema=BaseSchema, treename="Events", **options):
    run = processor.Runner(processor.IterativeExecutor(status=False), schema=schema, metadata_cache={}, **options)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="coffea")  # the schema lists the collections that the file lacks
        return run({name: [str(path)] for name, path in fileset.items()}, job, treename=treename)


def test_the_output_is_plain_hists_that_add_up_across_chunks(sample):
    job = pu.PileupProcessor(METHODS, radii=[0.7, 0.4])
    whole, pieces = runner(job, {"z": sample}), runner(job, {"z": sample}, PFNanoAODSchema, chunksize=7)
    hists = {name: value for name, value in whole.items() if isinstance(value, hist.Hist)}
    assert {"met", "jet_pt", "jet_mass_response"} <= set(hists)
    assert "roc" not in hists
    for name, histogram in hists.items():
        assert (list(histogram.axes["dataset"]), list(histogram.axes["method"])) == (["z"], list(METHODS))
        assert histogram == pieces[name]
    assert whole["met"].sum(flow=True).value == 40 * len(METHODS)
    assert list(whole["jet_pt"].axes["radius"]) == ["0.7", "0.4"]
    narrow, wide = (pu.Results(whole).scores(radius=radius)["gnn"]["jet_mass_median"] for radius in (0.4, 0.7))
    assert narrow < 0.8 * wide


def test_selection_and_weights_fill_the_cutflow_and_the_sums(sample, tmp_path):
    generator = np.where(np.arange(40) % 4 == 0, -1.0, 2.0)
    path = write(tmp_path / "w.root", branches(sample) | {"genWeight": generator})
    cuts = {"late": lambda nano: nano.event > 10, "even": lambda nano: nano.event % 2 == 0}
    out = runner(pu.PileupProcessor(METHODS, selection=cuts), {"z": path}, chunksize=10)
    assert out["cutflow"] == {"z": {"all": 40, "late": 30, "even": 15}}
    assert out["sumw"] == {"z": generator.sum()}
    assert out["met"][{"method": "gnn"}].sum(flow=True).value == generator[11::2].sum()

    out = runner(pu.PileupProcessor(METHODS, weight=lambda nano: 3 * nano.genWeight), {"z": path})
    assert (out["sumw"]["z"], out["generator_sumw"]["z"]) == (3 * generator.sum(), generator.sum())
    assert out["met"][{"method": "gnn"}].sum(flow=True).value == 3 * generator.sum()


def test_datasets_with_and_without_truth_or_events_go_together(sample, tmp_path):
    data = write(tmp_path / "data.root", without(branches(sample), "GenCands", "PFCands_hard", "Pileup"))
    empty = write(tmp_path / "empty.root", {name: values[:0] for name, values in branches(sample).items()})
    results = pu.Results(
        runner(pu.PileupProcessor(METHODS, per_particle=True), {"mc": sample, "data": data, "none": empty})
    )
    assert {"auc", "met_resolution"} <= set(results.scores("mc")["gnn"])
    assert "met_resolution" not in results.scores("data")["gnn"]
    assert results.scores("data")["gnn"]["met_median"] == results.scores("mc")["gnn"]["met_median"]
    assert results.summary["events"] == 80


def test_an_error_after_a_selection_names_the_entry_in_the_file(sample, tmp_path):
    columns = branches(sample)
    path = write(tmp_path / "n.root", columns | {"PFCands_pt": with_value(columns["PFCands_pt"], 33, 0, -1)})
    with pytest.raises(Exception, match=r"n\.root, entry 33"):
        runner(pu.PileupProcessor(METHODS, selection=lambda nano: nano.event % 2 == 0), {"z": path}, chunksize=10)
    assert (
        runner(pu.PileupProcessor(METHODS, selection=lambda nano: nano.event != 34), {"z": path})["cutflow"]["z"][
            "selected"
        ]
        == 39
    )


@pytest.mark.parametrize("cut", [lambda nano: nano.PFCands_pt > 1, lambda nano: ak.num(nano.PFCands_pt)])
def test_a_cut_that_is_not_one_flag_an_event_is_refused(sample, cut):
    with pytest.raises(Exception, match="one True or False for each event"):
        runner(pu.PileupProcessor(METHODS, selection=cut), {"z": sample})


def test_real_files_run_under_their_schemas_and_show_the_stored_met(real):
    out = runner(pu.PileupProcessor(METHODS), {"cms": real / "pfnano.root"}, PFNanoAODSchema)
    assert {"RawPuppiMET", "DeepMETResolutionTune", "truth"} <= set(out["reference"]["met"].axes["method"])
    out = runner(pu.PileupProcessor(METHODS), {"d": real / "delphes_cms_eflow_pu60.root"}, DelphesSchema, "Delphes")
    assert out["cutflow"]["d"]["all"] == 25


def test_a_skims_generator_sum_comes_from_its_runs_tree_and_counts_an_emptied_file(sample, tmp_path):
    def skim(name, columns, sums):
        with uproot.update(write(tmp_path / name, columns)) as file:
            file.mktree("Runs", {"genEventSumw": "f8"}).extend({"genEventSumw": sums})
        return tmp_path / name

    path = skim("skim.root", branches(sample) | {"genWeight": np.full(40, 2.0)}, [300.0, 100.0])
    out = runner(pu.PileupProcessor({"chs": pu.CHS()}), {"z": path}, chunksize=7)
    assert (out["sumw"]["z"], out["generator_sumw"]["z"]) == pytest.approx((80, 400))
    emptied = skim("emptied.root", {"run": np.empty(0, "u4")}, [50.0])
    for _ in range(2):  # the second time from the finished work
        results = pu.run([path, emptied], tmp_path / "out", chunksize=16, report=False, progress=False)
        assert results.summary["datasets"]["events"]["generator_sumw"] == pytest.approx(450)


def test_isolated_leptons_are_in_no_histogrammed_jet_nor_in_a_scored_truth_jet():
    muon, jet = (90, 0, 0, 1, 13), [(30, 1, 2, 1), (20, 1.1, 2.1, 1), (16, 1, 2.05, 1, 13)]
    particles = by_hand([muon, *jet]).particles
    events = pu.from_arrays(particles, truth=particles)
    output = pu.PileupProcessor({"chs": lambda events: pu.CHS()(events)}).fill(events)
    for hists in (output, output["reference"]):
        assert hists["jet_count"].project("jets").values().argmax() == 1
        leading = hists["jet_pt"].project("pt")
        assert leading.axes[0].centers[leading.values().argmax()] == pytest.approx(66, rel=0.03)
    assert output["jet_every"].sum(flow=True).value == output["jet_found"].sum().value == 1
    assert output["jet_fakes"].project("fakes").values()[1:].sum() == 0
    assert flat(pu.jets(events, pu.CHS()(events)).pt) == pytest.approx([90, 66], rel=0.01)
