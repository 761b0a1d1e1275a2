import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from samples import flat

import coffea_pu as pu
from coffea_pu.nn.architectures import ARCHITECTURES
from coffea_pu.nn.model_file import Model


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
