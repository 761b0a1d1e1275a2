import json
import re
import subprocess
import sys

import awkward as ak
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from coffea.ml_tools import torch_wrapper
from samples import DATA, by_hand, cli, detected, flat

import coffea_pu as pu
from coffea_pu.deprecations import without_deprecations
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model
from coffea_pu.record.particles import MAX_PARTICLES

TORCH_ALONE = """
import sys, torch, numpy as np
sys.modules.update(dict.fromkeys(["coffea_pu", "numba", "torch_geometric"]))
for name in sys.argv[1:]:
    arrays = {key: torch.from_numpy(values) for key, values in np.load(name + ".reference.npz").items()}
    expected = arrays.pop("weights")
    assert 0.02 < expected[arrays["label"] == 2].mean() < 0.98
    for_met, scripted = arrays.pop("met_weights", expected), torch.jit.load(name)
    torch.testing.assert_close(scripted(**arrays), expected, atol=1e-5, rtol=0)
    torch.testing.assert_close(scripted(**arrays, for_met=True), for_met, atol=3e-5, rtol=0)
"""
PROGRAM_ALONE = """
import sys, torch, numpy as np
sys.modules.update(dict.fromkeys(["coffea_pu", "numba", "torch_geometric"]))
program = torch.export.load(sys.argv[1]).module()
arrays = {key: torch.from_numpy(values) for key, values in np.load(sys.argv[1] + ".reference.npz").items()}
expected = torch.stack([arrays.pop(name) for name in ("weights", "met_weights") if name in arrays])
def both(given):
    found = program(**given)
    return torch.stack(found if len(expected) == 2 else [found])
torch.testing.assert_close(both(arrays), expected, atol=3e-5, rtol=0)
for size, counts in ((0, []), (0, [0]), (700, [700])):
    part = {name: values[:size] for name, values in arrays.items()} | {"counts": torch.tensor(counts).long()}
    torch.testing.assert_close(both(part), expected[:, :size], atol=3e-5, rtol=0)
for name, value in (("counts", 1), ("eta", np.nan), ("label", 3)):
    try:
        program(**arrays | {name: torch.full_like(arrays[name], value)})
    except RuntimeError as error:
        print(error)
"""
RUNTIME_ALONE = """
import sys
sys.modules.update(dict.fromkeys(["coffea_pu", "numba", "torch"]))
import numpy as np, onnxruntime
arrays = dict(np.load(sys.argv[1] + ".reference.npz"))
session = onnxruntime.InferenceSession(sys.argv[1])
expected = [arrays.pop(output.name) for output in session.get_outputs()]
assert 0.02 < expected[0][arrays["label"] == 2].mean() < 0.98
np.testing.assert_allclose(session.run(None, arrays), expected, atol=3e-5)
"""
REAL = [
    *("pfnano", "pfnano_frompv", "miniaod_ul_mc_1", "delphes_cms_eflow_pu60"),
    *("delphes_atlas_pfcandidates_pu50", "delphes_phase2_filtered_truth"),
]
OF_TRACKS = ("dz", "dxy", "fromPV", "pvAssocQuality")
FAULTS = {
    "counts must add up": {"counts": [1, 1]},
    "finite and physical": {"eta": [0, np.nan, 0]},
    "label must be": {"label": [2, 2, 3]},
}


def arrays(events):
    columns = dict.fromkeys((*OF_TRACKS, "labelV1"), np.full(len(events.label), np.nan)) | events.flat.columns
    columns |= {"label": events.label, "counts": events.flat.counts}
    floats = {name: columns[name].astype("f4") for name in ("pt", "eta", "phi", *OF_TRACKS, "labelV1")}
    return floats | {name: columns[name].astype("i8") for name in ("label", "charge", "pdgId", "counts")}


def loaded(model, folder):
    with without_deprecations():
        return torch.jit.load(pu.export(model, folder / "model.pt"))


@pytest.fixture(scope="module", params=["default", "paper"])
def in_onnx(request, tmp_path_factory):
    """The method, the file, and a call of it on named arrays."""
    path = pu.export(request.param, tmp_path_factory.mktemp("onnx") / "model.onnx")
    session = onnxruntime.InferenceSession(path)

    def run(given, output=0):
        return session.run(None, {each.name: given[each.name] for each in session.get_inputs()})[output]

    return pu.GNN(request.param), path, run


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    return loaded("default", tmp_path_factory.mktemp("script"))


def test_onnx_gives_its_reference_weights_with_the_runtime_alone(in_onnx):
    subprocess.run([sys.executable, "-c", RUNTIME_ALONE, in_onnx[1]], check=True)


def test_onnx_has_standard_operators_the_documented_inputs_and_no_path(in_onnx):
    gnn, path, _ = in_onnx
    stored = onnx.load(path)
    assert {node.domain for node in stored.graph.node} == {""}
    assert not stored.functions
    types = {each.name: onnx.TensorProto.DataType.Name(each.type.tensor_type.elem_type) for each in stored.graph.input}
    further = {"pdgId": "INT64"} | dict.fromkeys(OF_TRACKS, "FLOAT") if gnn.model == "default" else {"labelV1": "FLOAT"}
    common = dict.fromkeys(("pt", "eta", "phi"), "FLOAT") | dict.fromkeys(("label", "charge", "counts"), "INT64")
    assert types == common | further
    assert json.loads(stored.metadata_props[0].value) == gnn.about
    assert b"coffea_pu/" not in path.read_bytes()


@pytest.fixture(scope="module")
def real_events(real):
    return [pu.read(real / f"{name}.root", 0, 2) for name in REAL]


def test_onnx_adds_nothing_up_by_the_operator_whose_threads_race(in_onnx):
    scatters = [node for node in onnx.load(in_onnx[1]).graph.node if node.op_type == "ScatterND"]
    assert not [each for node in scatters for each in node.attribute if each.s == b"add"]


def test_onnx_gives_the_packages_weights_on_real_files(in_onnx, real_events):
    gnn, _, run = in_onnx
    for events in real_events:
        np.testing.assert_allclose(run(arrays(events)), flat(gnn(events)), atol=1e-4)
        np.testing.assert_allclose(run(arrays(events), -1), flat(gnn.met_tune(events)(events)), atol=1e-4)


@pytest.mark.parametrize(
    "rows", [[], [[]], [[(5, 0, 0, 2)]], [[(5, 0, 0, 1)]], [[(0, 0, 0, 2)]], [[], [(90, 7, 3, 2), (2, 7, -3, 2)], []]]
)
def test_both_exports_take_empty_and_tiny_events(in_onnx, scripted, rows):
    (gnn, _, run), events = in_onnx, by_hand(*rows) if rows else by_hand([])[:0]
    np.testing.assert_allclose(run(arrays(events)), flat(gnn(events)), atol=1e-5)
    tensors = {name: torch.from_numpy(values) for name, values in arrays(events).items()}
    np.testing.assert_allclose(scripted(**tensors), flat(pu.GNN()(events)), atol=1e-5)


@pytest.mark.parametrize("message", FAULTS)
def test_both_exports_refuse_bad_input_and_say_why(in_onnx, scripted, message):
    given = arrays(by_hand([(5, 0, 0, 2), (2, 0, 0.1, 2), (3, 0.1, 0, 1)]))
    given |= {name: np.array(values, given[name].dtype) for name, values in FAULTS[message].items()}
    with pytest.raises(Exception, match=message):
        in_onnx[2](given)
    with pytest.raises(torch.jit.Error, match=message):
        scripted(**{name: torch.from_numpy(values) for name, values in given.items()})


def test_both_exports_refuse_a_too_dense_event_before_its_edges_are_made(in_onnx, scripted):
    given = arrays(by_hand([(5, 0, 0, 2)] * 20_000))
    with pytest.raises(Exception, match="too dense"):
        in_onnx[2](given)
    with pytest.raises(torch.jit.Error, match="too dense"):
        scripted(**{name: torch.from_numpy(values) for name, values in given.items()})


def test_torchscript_gives_its_reference_weights_with_torch_alone(tmp_path):
    done = cli("export", "default", "-o", tmp_path / "default.pt")
    assert (done.returncode, done.stderr) == (0, "")
    assert "default.pt.reference.npz" in done.stdout
    pu.export("paper", tmp_path / "paper.pt")
    torch.manual_seed(0)
    for name in ("slides", "graphsage"):
        Model.of(build(ARCHITECTURES[name]), ARCHITECTURES[name], {}).save(tmp_path / name)
        pu.export(tmp_path / name, tmp_path / f"{name}.pt")
    subprocess.run([sys.executable, "-W", "ignore", "-c", TORCH_ALONE, *tmp_path.glob("*.pt")], check=True)


def test_a_program_has_the_onnx_inputs_and_gives_its_reference_weights_with_torch_alone(in_onnx, tmp_path):
    gnn, onnx_path, _ = in_onnx
    path = pu.export(gnn.model, tmp_path / "model.pt2")
    refusals = subprocess.check_output([sys.executable, "-c", PROGRAM_ALONE, path], text=True).splitlines()
    assert [message in refusal for message, refusal in zip(FAULTS, refusals, strict=True)] == [True] * 3
    with np.load(f"{path}.reference.npz") as reference:
        assert set(reference) == {
            each.name for part in ("input", "output") for each in getattr(onnx.load(onnx_path).graph, part)
        }
    assert b"coffea_pu/" not in path.read_bytes()


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(pu.UserError, match=r"m\.onx: the name must end in \.onnx"):
        pu.export("default", tmp_path / "m.onx")


def test_torchscript_keeps_events_apart_under_coffeas_wrapper(tmp_path):
    class Weights(torch_wrapper):
        def prepare_awkward(self, particles):
            names = ("pt", "eta", "phi", "label", "charge", "pdgId", *OF_TRACKS)
            return [], {name: ak.flatten(particles[name]) for name in names} | {"counts": ak.num(particles)}

    events = detected("hbb", 3, 20)
    with without_deprecations(), pytest.warns(UserWarning, match="No format checks"):
        weights = Weights(str(pu.export("default", tmp_path / "model.pt")))(events.particles)
    np.testing.assert_allclose(weights, flat(pu.GNN()(events)), atol=1e-5)


def test_torchscript_refuses_an_event_of_too_many_particles(scripted):
    ones = torch.ones(MAX_PARTICLES + 1)
    with pytest.raises(torch.jit.Error, match=f"at most {MAX_PARTICLES:,} particles"):
        scripted(ones, ones, ones, ones.long(), torch.tensor([len(ones)]), ones.long(), ones.long())


@pytest.mark.parametrize("name", ["counts", "charge", "pdgId"])
def test_torchscript_guesses_no_input(scripted, events, name):
    given = {key: torch.from_numpy(values) for key, values in arrays(events).items() if key != name}
    with pytest.raises((RuntimeError, torch.jit.Error), match=f"argument '{name}'|argument or column {name}"):
        scripted(**given)


@pytest.mark.parametrize("model", ["default", DATA / "v1/retrained.safetensors"], ids=["default", "version 1"])
def test_torchscript_takes_any_range_of_phi(tmp_path, model):
    events = pu.from_arrays(pu.read(DATA / "v1/detector.root").particles)
    given = {name: torch.from_numpy(values) for name, values in arrays(events).items()}
    given["phi"] = given["phi"].double() % (2 * np.pi)
    np.testing.assert_allclose(loaded(model, tmp_path)(**given), flat(pu.GNN(model)(events)), atol=1e-4)


@pytest.mark.parametrize("label", [pu.PU, pu.LV, -1])
def test_both_exports_ignore_a_neutrals_label_as_the_package_does(in_onnx, scripted, label):
    gnn, _, run = in_onnx
    events = pu.read(DATA / "v1/detector.root", 0, 2)
    given = arrays(events)
    for name in ("label", "labelV1"):
        given[name][given["charge"] == 0] = label
    np.testing.assert_allclose(run(given), flat(gnn(events)), atol=1e-4)
    tensors = {name: torch.from_numpy(values) for name, values in given.items()}
    np.testing.assert_allclose(scripted(**tensors), flat(pu.GNN()(events)), atol=1e-4)


def test_a_reference_file_is_not_replaced_unasked(tmp_path):
    (tmp_path / "model.pt.reference.npz").write_text("mine")
    with pytest.raises(pu.UserError, match=r"reference\.npz exists"):
        pu.export("default", tmp_path / "model.pt")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_cmssws_wrapper_can_call_its_file_with_floats_alone_and_one_event(tmp_path):
    done = cli("export", "default", "--cmssw", "-o", path := tmp_path / "pu.onnx")
    assert (done.returncode, done.stderr) == (0, "")
    session = onnxruntime.InferenceSession(path)
    tensors = [*session.get_inputs(), *session.get_outputs()]
    assert {(each.type, each.shape[0], len(each.shape)) for each in tensors} == {("tensor(float)", 1, 2)}
    configuration = (tmp_path / "config.pbtxt").read_text()
    assert re.findall(r'\bname: "(\w+)"', configuration) == [each.name for each in tensors]
    assert 'default_model_filename: "pu.onnx"' in configuration

    events = detected("znunu", 2, 30)
    for event in (events[1], events[0].without(events[0].label >= 0), events[0].without(events[0].unlabelled)):
        given = {each.name: flat(event.particles[each.name])[None].astype("f4") for each in session.get_inputs()}
        expected = [[flat(pu.GNN(for_met=for_met)(event))] for for_met in (False, True)]
        np.testing.assert_allclose(session.run(None, given), expected, atol=1e-4)
    reference = dict(np.load(f"{path}.reference.npz"))
    expected = [reference.pop(name) for name in ("weights", "met_weights")]
    np.testing.assert_allclose(session.run(None, reference), expected, atol=1e-4)
    with pytest.raises(pu.UserError, match=r"must end in \.onnx"):
        pu.export("default", tmp_path / "pu.pt", cmssw=True)
