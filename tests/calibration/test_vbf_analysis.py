"""The example analysis, under coffea's Runner."""

import json
import warnings

import awkward as ak
import numpy as np
import uproot
from balanced_toy import toy, write_toy
from samples import branches, write

import coffea_pu as pu
from processors import vbf_met


def test_the_analysis_selects_vetoes_and_varies(tmp_path):
    pu.calibrate(write_toy(tmp_path / "qcd.root", toy(150, 1)), tmp_path / "jec.json", radius=0.4, progress=False)
    path = pu.simulate(tmp_path / "vbf.root", "vbf", 120, 10, pool_size=200, progress=False)
    events = pu.read(path)
    jets = pu.jets(events, pu.CHS()(events), 0.4, min_pt=20)
    stored = {f"Jet_{name}": jets[name] for name in ("pt", "eta", "phi", "mass")}
    tagged = write(tmp_path / "b.root", branches(path) | stored | {"Jet_btagDeepFlavB": ak.ones_like(jets.pt)})
    (tmp_path / "fileset.json").write_text(json.dumps({"vbf": [str(path)], "tagged": [str(tagged)]}))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="coffea")  # its schema lists the collections that a file lacks
        out = vbf_met.main([str(tmp_path / "fileset.json"), str(tmp_path / "jec.json"), "-o", str(tmp_path / "t.root")])
    plain, vetoed = out["cutflow"]["vbf"], out["cutflow"]["tagged"]
    assert plain["no b jet"] == 120 > 2 * vetoed["no b jet"]
    assert 10 < plain["MET away from jets"] < plain["two jets"]
    with uproot.open(tmp_path / "t.root") as file:
        down, nominal, up = (file[f"vbf_{name}"].values(flow=True) for name in ("JESDown", "nominal", "JESUp"))
    assert down.sum() <= nominal.sum() == plain["MET away from jets"] <= up.sum()
    assert not np.array_equal(down, up)
