import json
import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
from samples import DATA, cli, flat

import coffea_pu as pu
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model

ALONE = """
import sys, torch, numpy as np
sys.modules.update(dict.fromkeys(["coffea_pu", "numba", "torch_geometric"]))
arrays = {name: torch.from_numpy(values) for name, values in np.load("event.npz").items()}
np.save("weights.npy", torch.jit.load("model.pt")(**arrays).numpy())
"""


@pytest.mark.parametrize("name", ["default", "paper", "slides", "graphsage"])
def test_an_export_gives_the_same_weights_with_torch_alone(events, tmp_path, name):
    event, model = events[0], name
    arrays = {
        "pt": event.flat.pt,
        "eta": event.flat.eta,
        "phi": event.flat.phi.astype(float) % (2 * np.pi),
        "label": event.label,
    }
    if name == "default":
        arrays["pdg_id"] = event.flat.pdg_id
    elif name != "paper":
        model = tmp_path / "own.safetensors"
        Model.of(build(ARCHITECTURES[name]), ARCHITECTURES[name], {}).save(model)
        arrays |= {"charge": event.flat.charge, "puppi": flat(pu.Puppi(cuts=False)(event))}
    done = cli("export", model, "-o", tmp_path / "model.pt")
    assert (done.returncode, done.stderr) == (0, "")
    np.savez(tmp_path / "event.npz", **arrays)
    subprocess.run([sys.executable, "-W", "ignore", "-c", ALONE], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "weights.npy"), flat(pu.GNN(model)(event)), atol=1e-5)


@pytest.mark.parametrize("model", ["default", DATA / "v1/retrained.safetensors"], ids=["default", "version 1"])
def test_an_export_takes_a_detectors_loose_tracks_and_forward_particles(tmp_path, model):
    particles = pu.read(DATA / "v1/detector.root").particles
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated
        exported = torch.jit.load(pu.export(model, tmp_path / "model.pt"))
    for one in particles:
        tensors = {name: torch.tensor(one[name].to_numpy()) for name in ("pt", "eta", "phi", "label", "pdgId", "dz")}
        tensors["label"] = tensors["label"] if model == "default" else torch.tensor(one.labelV1.to_numpy())
        weights = exported(*list(tensors.values())[:5], dz=tensors["dz"])
        np.testing.assert_allclose(weights, flat(pu.GNN(model)(pu.from_arrays(one[None]))), atol=1e-4)


def test_a_model_file_says_all_that_decides_its_weights():
    about = pu.GNN().about
    assert (about["format_version"], about["features"]["log_dz"]) == (2, ["label", "charge", "dz"])
    assert about["architecture"] == ARCHITECTURES["default"]
    assert about["training"]["recipe"]["objectives"] == ["flow"]
    assert about["package_version"]


def altered(change_about=dict, change_tensors=dict, name="paper"):
    model = Model.load(name)
    about = {"coffea_pu": json.dumps(change_about(model.about))}
    return safetensors.torch.save(change_tensors(safetensors.torch.load(model.data)), about)


class Planted:
    def __reduce__(self):
        return (pytest.fail, ("loading a model ran code from the file",))


BAD = {
    "empty": (lambda: b"", "not a coffea-pu model"),
    "cut short": (lambda: Model.load("paper").data[:-10], "damaged"),
    "a pickle": (lambda: pickle.dumps(Planted()), "not a coffea-pu model"),
    "foreign": (lambda: safetensors.torch.save({"w": torch.ones(1)}), "not a coffea-pu model"),
    "not finite": (lambda: altered(dict, lambda t: {k: v * np.nan for k, v in t.items()}), "not finite"),
    "a lost tensor": (lambda: altered(dict, lambda t: dict(list(t.items())[1:])), "damaged"),
    "a vast width": (lambda: altered(lambda a: a | {"architecture": a["architecture"] | {"width": 10**6}}), "damaged"),
    "other features": (lambda: altered(lambda a: a | {"features": {"log_pt": ["eta"]}}, name="default"), "features"),
    "an unknown feature": (
        lambda: altered(lambda a: a | {"architecture": a["architecture"] | {"features": ["new"]}}, name="default"),
        "'new' is not defined. Import",
    ),
    "newer": (lambda: altered(lambda a: a | {"format_version": 3}), "newer"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_model_file_is_refused_by_name(tmp_path, fault):
    (tmp_path / "m.safetensors").write_bytes(BAD[fault][0]())
    with pytest.raises(pu.UserError, match=rf"m\.safetensors: .*{BAD[fault][1]}"):
        pu.GNN(tmp_path / "m.safetensors")


def test_loading_a_model_does_not_import_torchs_compiler():
    code = "import sys, coffea_pu as pu; pu.GNN(), pu.GNN('paper'); print('torch._dynamo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_an_unknown_name_lists_the_bundled_models():
    with pytest.raises(pu.UserError, match="default, paper"):
        pu.GNN("best")


def test_a_model_travels_without_its_file(events, tmp_path):
    Model.load("paper").save(tmp_path / "m.safetensors")
    shipped = pickle.dumps(pu.GNN(tmp_path / "m.safetensors"))
    (tmp_path / "m.safetensors").unlink()
    assert np.array_equal(flat(pickle.loads(shipped)(events)), flat(pu.GNN("paper")(events)))
