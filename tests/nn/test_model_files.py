import json
import pickle
import subprocess
import sys
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest
import safetensors.torch
import torch
from samples import DATA, flat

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
    "an unknown layer": (
        lambda: altered(lambda a: a | {"architecture": a["architecture"] | {"layer": "gatec"}}),
        "damaged",
    ),
    "no architecture": (lambda: altered(lambda a: a | {"architecture": 1}), "damaged"),
    "newer": (lambda: altered(lambda a: a | {"format_version": 3}), "newer"),
}


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_model_file_is_refused_by_name(tmp_path, fault):
    (tmp_path / "m.safetensors").write_bytes(BAD[fault][0]())
    with pytest.raises(pu.UserError, match=rf"m\.safetensors: .*{BAD[fault][1]}"):
        pu.GNN(tmp_path / "m.safetensors")


@pytest.mark.parametrize("name", ["v1/default", "v1/paper", "v2/default"])
def test_a_flipped_bit_in_a_header_gives_a_model_or_one_message(tmp_path, name):
    data = (DATA / f"{name}.safetensors").read_bytes()
    rng = np.random.default_rng(0)
    end = 8 + int.from_bytes(data[:8], "little")
    settings = data.index(b"architecture")
    for place in [*rng.integers(end, size=40), *range(settings, settings + 200, 3)]:
        changed = bytearray(data)
        changed[place] ^= 1 << int(rng.integers(7))
        (tmp_path / "m").write_bytes(changed)
        with suppress(pu.UserError):
            Model.load(tmp_path / "m")


def test_a_library_that_cannot_be_imported_is_not_blamed_on_the_model(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch_geometric.nn", None)
    with pytest.raises(ImportError, match="torch_geometric"):
        Model.load(DATA / "v2/graphsage.safetensors")


@pytest.mark.parametrize("fault", [AttributeError, RuntimeError, TypeError])
@pytest.mark.parametrize("place", ["torch.nn.Linear.__init__", "safetensors.torch.load"])
def test_a_fault_of_a_library_is_not_blamed_on_the_model(monkeypatch, place, fault):
    monkeypatch.setattr(place, Mock(side_effect=fault("changed")))
    with pytest.raises(fault, match="changed"):
        Model.load("paper")


def test_loading_a_model_does_not_import_torchs_compiler():
    code = "import sys, coffea_pu as pu; pu.GNN(), pu.GNN('paper'); print('torch._dynamo' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_an_unknown_name_lists_the_bundled_models():
    with pytest.raises(pu.UserError, match="default, default_0_2, paper"):
        pu.GNN("best")


def test_a_model_travels_without_its_file(events, tmp_path):
    Model.load("paper").save(tmp_path / "m.safetensors")
    shipped = pickle.dumps(pu.GNN(tmp_path / "m.safetensors"))
    (tmp_path / "m.safetensors").unlink()
    assert np.array_equal(flat(pickle.loads(shipped)(events)), flat(pu.GNN("paper")(events)))
