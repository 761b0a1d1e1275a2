"""The analyses, the notebook, the workflows and the manual's code all run."""

import json
import re
import shutil
import subprocess
import sys
import warnings
from pathlib import Path

import awkward as ak
import nbformat
import numpy as np
import pytest
from coffea.nanoevents import NanoEventsFactory
from samples import branches, without, write, write_events

import coffea_pu as pu
from coffea_pu.deprecations import without_deprecations
from processors import dijet_mass, w_mass, z_recoil

ROOT = Path(__file__).parents[1]
PAGES = [
    path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in path.read_text("utf-8")
]


def fileset(folder, **datasets):
    (folder / "fileset.json").write_text(json.dumps({name: [str(path)] for name, path in datasets.items()}))
    return [str(folder / "fileset.json"), "-o", str(folder / "figure.png")]


def test_the_dijet_analysis_finds_the_higgs_peak_and_uses_generator_weights(tmp_path):
    higgs = write_events(tmp_path / "h.root", "hbb", 300, 20)
    doubled = write(tmp_path / "w.root", branches(higgs) | {"genWeight": np.full(300, 2.0)})
    out = dijet_mass.main(fileset(tmp_path, higgs=higgs, doubled=doubled))
    assert out["sumw"] == {"higgs": 300, "doubled": 600}
    assert np.array_equal(out["mass"]["doubled", :, :].values(), 2 * out["mass"]["higgs", :, :].values())
    assert pu.median_and_width(out["mass"]["higgs", "gnn", :])[0].value == pytest.approx(125, abs=15)
    assert (tmp_path / "figure.png").exists()


def test_the_recoil_analysis_needs_no_truth_and_finds_a_response_near_one(tmp_path):
    simulation = pu.simulate(tmp_path / "z.root", "zmumu", 200, 40, pool_size=400, progress=False)
    data = write(tmp_path / "data.root", without(branches(simulation), "GenCands", "PFCands_hardFraction", "Pileup"))
    out = z_recoil.main(fileset(tmp_path, simulation=simulation, data=data))
    assert out["cutflow"]["data"]["Z above 30 GeV"] > 100
    assert pu.median_and_width(out["response"]["data", "gnn", :])[0].value == pytest.approx(1, abs=0.1)
    assert out["response"]["data", :, :] == out["response"]["simulation", :, :]


def test_the_analyses_run_on_miniaod_and_too_few_z_events_give_no_empty_figure(real, tmp_path):
    with pytest.raises(SystemExit, match="no dataset has the 20 Z events"):
        z_recoil.main([*fileset(tmp_path, data=real / "miniaod_2015_singlemuon.root"), "--miniaod"])
    assert not (tmp_path / "figure.png").exists()
    simulation = real / "miniaod_ul_mc_1.root"
    out = dijet_mass.main([*fileset(tmp_path, simulation=simulation), "--miniaod"])
    assert out["sumw"]["simulation"] == pytest.approx(pu.read(simulation).weight.sum())
    assert out["cutflow"]["simulation"]["two jets, gnn"] > 0


def test_the_w_analysis_goes_from_miniaod_through_friends_to_a_jacobian_peak(real, tmp_path):
    miniaod, options = real / "miniaod_2015_singlemuon.root", {"iteritems_options": pu.MiniAODSchema.iteritems_options}
    mini = NanoEventsFactory.from_root({str(miniaod): "Events"}, schemaclass=pu.MiniAODSchema, **options).events()
    columns = {name: mini[name] for name in ("run", "luminosityBlock", "event")} | {"HLT_IsoMu20": mini.HLT.IsoMu20}
    vector = ("pt", "eta", "phi", "mass")
    for name, fields in {
        "Muon": (*vector, "charge", "pfRelIso04_all"),
        "Jet": vector,
        "RawPuppiMET": vector[::2],
    }.items():
        columns |= {f"{name}_{field}": mini[name][field] for field in fields}
    columns["Jet_btagDeepFlavB"] = ak.values_astype(mini.Jet.pt > 100, "float32")
    skim = np.random.default_rng(0).permutation(len(mini))[:2000]
    nanoaod = write(
        tmp_path / "nano.root",
        {name: ak.without_parameters(ak.materialize(values))[skim] for name, values in columns.items()},
    )
    pu.write_weights(miniaod, tmp_path / "friends", align=nanoaod, particles=False, radius=0.4, progress=False)
    listed, *output = fileset(tmp_path, data=nanoaod)
    out = w_mass.main([listed, str(tmp_path / "friends"), *output, "--trigger", "IsoMu20"])
    cutflow = out["cutflow"]["data"]
    assert cutflow["all"] == 2000 > cutflow["trigger"] > cutflow["one isolated muon"] > cutflow["no b jet"] > 300
    for name in w_mass.METS:
        mass = out["mass"]["data", name, :]
        assert mass[50j:100j].sum().value > 0.55 * mass.sum().value


def test_a_users_own_pyg_model_runs_as_a_method(sample, tmp_path):
    with without_deprecations():
        from processors import own_pyg_model
    training = write_events(tmp_path / "train.root", "znunu", 60, 20, first=100)
    assert own_pyg_model.main([str(training), str(sample), "--epochs", "3"]).scores()["mine"]["auc"] > 0.7


def test_the_notebook_runs_and_shows_figures_and_a_table(sample, tmp_path):
    shutil.copy(sample, tmp_path / "znunu.root")
    notebook = shutil.copy(ROOT / "workflows/tour.ipynb", tmp_path)
    subprocess.run(
        [Path(sys.executable).with_name("jupyter-execute"), "--inplace", notebook], check=True, capture_output=True
    )
    outputs = [output for cell in nbformat.read(notebook, 4).cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 2
    assert any("MET resolution" in output.get("data", {}).get("text/html", "") for output in outputs)
    assert not [output for output in outputs if output.get("name") == "stderr"]


def test_the_quick_paper_workflow_gives_every_table_and_figure(tmp_path):
    command = [sys.executable, "-m", "workflows.paper", "--quick", "--workers", "1", "-o", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    tables = (tmp_path / "quick/tables.md").read_text("utf-8")
    assert all(
        row in tables for row in ("Masked PU", "Supervised, trained at 140", "GraphSage, hybrid", "PUPPI, best-tuned")
    )
    drawn = {path.stem for path in tmp_path.rglob("*.png")}
    assert {
        "roc",
        "jet_mass_response",
        "met_response",
        "event_display",
        "jet_profile_PU",
        "weights",
        "weight_vs_puppi",
    } <= drawn


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_manuals_python_runs(page, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(sample, "znunu.root")
    names = {"__name__": "__main__"}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`torch.jit.load` is not supported in Python 3.14")
        for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            exec(code, names)
    assert names["pu"] is pu


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")], ids=lambda path: path.name)
def test_the_manuals_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (name or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
