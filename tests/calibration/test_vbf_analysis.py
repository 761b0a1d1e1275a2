"""The example analysis, under coffea's Runner."""

import json
import warnings

import awkward as ak
import numpy as np
import pytest
import uproot
from balanced_toy import toy, write_toy
from samples import branches, write

import coffea_pu as pu
from processors import vbf_met


@pytest.fixture(scope="module")
def calibration(tmp_path_factory):
    folder = tmp_path_factory.mktemp("calibration")
    pu.calibrate(write_toy(folder / "qcd.root", toy(150, 1)), folder / "jec.json", radius=0.4, progress=False)
    return str(folder / "jec.json")


def test_the_analysis_runs_on_miniaod_and_says_that_it_has_no_b_veto(real, calibration, tmp_path, capsys):
    (tmp_path / "fileset.json").write_text(json.dumps({"mini": [str(real / "miniaod_ul_mc_1.root")]}))
    out = vbf_met.main([str(tmp_path / "fileset.json"), calibration, "-o", str(tmp_path / "t.root"), "--miniaod"])
    assert out["cutflow"]["mini"]["no b jet"] == 10
    assert "mini: no b veto is applied" in capsys.readouterr().err


def test_the_analysis_selects_vetoes_and_varies(tmp_path):
    path = pu.simulate(tmp_path / "vbf.root", "vbf", 120, 10, pool_size=200, progress=False)
    pu.calibrate(path, calibration := str(tmp_path / "jec.json"), radius=0.4, progress=False)
    events = pu.read(path)
    jets = pu.jets(events, pu.CHS()(events), 0.4, min_pt=20)
    stored = {f"Jet_{name}": jets[name] for name in ("pt", "eta", "phi", "mass")}
    tagged = write(tmp_path / "b.root", branches(path) | stored | {"Jet_btagDeepFlavB": ak.ones_like(jets.pt)})
    (tmp_path / "fileset.json").write_text(json.dumps({"vbf": [str(path)], "tagged": [str(tagged)]}))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="coffea")  # its schema lists the collections that a file lacks
        out = vbf_met.main([str(tmp_path / "fileset.json"), calibration, "-o", str(tmp_path / "t.root")])
    assert out["without_b_veto"] == {"vbf"}
    plain, vetoed = out["cutflow"]["vbf"], out["cutflow"]["tagged"]
    assert plain["no b jet"] == 120 > 2 * vetoed["no b jet"]
    assert 10 < plain["MET away from jets"] < plain["two jets"]
    with uproot.open(tmp_path / "t.root") as file:
        down, nominal, up = (file[f"vbf_{name}"].values(flow=True) for name in ("JESDown", "nominal", "JESUp"))
        written = {name.removeprefix("vbf_") for name in file.keys(cycle=False) if name.startswith("vbf_")}
    sources = ("JES", "JES_SimulationStat", "JES_Extrapolation", "JER", "MET_UnclusteredEnergy")
    assert written == {"nominal", *(source + way for source in sources for way in ("Up", "Down"))}
    assert down.sum() <= nominal.sum() == plain["MET away from jets"] <= up.sum()
    assert not np.array_equal(down, up)
