from types import SimpleNamespace

import awkward as ak
import numpy as np
import plain_cascade
import pytest
import torch
from samples import detected, flat, make_events

import coffea_pu as pu
from coffea_pu.methods.gnn import network_inputs
from coffea_pu.nn import inference, script
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from workflows.benchmarks import plain_pyg

EVENTS = make_events("znunu", 3, 20)
QUERIES = torch.from_numpy(np.flatnonzero(EVENTS.unlabelled)).int()


def per_event(function, batch):
    spans = zip(EVENTS.flat.offsets[:-1], EVENTS.flat.offsets[1:], strict=True)
    return torch.cat([function(slice(*span), batch.eta[slice(*span)], batch.phi[slice(*span)]) for span in spans])


@pytest.mark.parametrize(("name", "inputs", "aggr", "radius"), [("paper", 4, "sum", 0.4), ("slides", 6, "mean", 0.8)])
def test_the_factorised_network_equals_plain_message_passing_in_outputs_and_gradients(name, inputs, aggr, radius):
    torch.manual_seed(1)
    fast = Model.load("paper").network() if name == "paper" else build(ARCHITECTURES[name])
    plain = plain_pyg.PlainNetwork(inputs, aggr=aggr)
    plain.load_state_dict(fast.state_dict())
    batch = network_inputs(EVENTS, fast.columns)
    x = plain_pyg.features(batch.pt, batch.label)
    if name == "slides":
        puppi = torch.from_numpy(flat(pu.Puppi(cuts=False)(EVENTS)))
        x = torch.cat([x, torch.stack([batch.columns["charge"].float(), puppi], 1)], 1)

    ours = fast(batch, QUERIES).sigmoid()
    theirs = per_event(
        lambda span, eta, phi: plain(x[span], eta, phi, plain_pyg.radius_edges(eta.numpy(), phi.numpy(), radius)), batch
    )
    theirs = theirs[QUERIES].sigmoid()
    torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=0)

    labels = torch.from_numpy(EVENTS.hard_fraction)[QUERIES]
    for output in (ours, theirs):
        torch.nn.functional.binary_cross_entropy(output, labels).backward()
    for name, parameter in fast.named_parameters():
        assert parameter.grad.abs().max() > 0
        torch.testing.assert_close(parameter.grad, plain.get_parameter(name).grad, atol=1e-5, rtol=0)


@pytest.mark.parametrize("native", [True, False], ids=["numba", "torch"])
def test_the_default_network_equals_its_plain_twin_in_weights_and_gradients(native):
    events, model = detected("hbb", 3, 30), Model.load("default")
    fast = model.network()
    if native:
        place(fast, torch.device("cpu"), training=True)
    tensors = {name: tensor.clone().requires_grad_() for name, tensor in fast.state_dict().items()}
    batch = network_inputs(events, fast.columns)
    for_jets = fast.both_weights(batch)[0]
    ours = torch.stack([for_jets, fast.for_met(fast.relabelled(batch), for_jets.detach())])
    singles = (events[number].flat.columns | {"label": events[number].label} for number in range(len(events)))
    theirs = torch.cat([plain_cascade.weigh_event(tensors, model.architecture, one) for one in singles], 1)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    by_kernel = [flat(pu.GNN(for_met=for_met)(events)) for for_met in (False, True)]
    np.testing.assert_allclose(by_kernel, theirs.detach(), atol=1e-4)
    assert 0.05 < (for_jets[events.unlabelled] > 0).float().mean() < 0.8

    for weights in (ours, theirs):
        weights.square().sum().backward()
    for name, parameter in fast.named_parameters():
        scale = parameter.grad.abs().max()
        assert scale > 0
        torch.testing.assert_close(parameter.grad / scale, tensors[name].grad / scale, atol=2e-3, rtol=0)


def test_the_bundled_paper_model_through_torchscript_equals_the_plain_baseline():
    plain = plain_pyg.PlainNetwork()
    plain.load_state_dict(Model.load("paper").network().state_dict())
    event = EVENTS[0]
    expected = plain_pyg.weigh_event(plain, event.flat.pt, event.flat.eta, event.flat.phi, event.label)
    np.testing.assert_allclose(flat(pu.GNN("paper", "cpu")(event)), expected.numpy(), atol=1e-5)
    compiled = script.compiled(Model.load("paper"), torch.device("cpu"))
    assert isinstance(compiled, torch.jit.ScriptModule)
    assert compiled is script.compiled(Model.load("paper"), torch.device("cpu"))


def test_graphsage_equals_pygs_mean_convolution_on_an_edge_list():
    network = build(ARCHITECTURES["graphsage"])
    from torch_geometric.nn import SAGEConv

    layers = [SAGEConv(6, 20), SAGEConv(20, 20)]
    for layer, fast in zip(layers, (network.first, network.second), strict=True):
        layer.load_state_dict(fast.convolution.state_dict())
    batch = network_inputs(EVENTS, network.columns)

    def plain(span, eta, phi):
        edges = plain_pyg.radius_edges(eta.numpy(), phi.numpy(), 0.8)
        return network.decide(
            layers[1](layers[0](torch.stack(network.features(batch), 1)[span], edges).relu(), edges).relu()
        )[:, 0]

    torch.testing.assert_close(network(batch, QUERIES), per_event(plain, batch)[QUERIES], atol=1e-5, rtol=0)


def test_to_pyg_gives_the_plain_graph_and_features():
    for number, graph in enumerate(pu.to_pyg(EVENTS, truth=True)):
        event = EVENTS[number]
        expected = plain_pyg.radius_edges(event.flat.eta, event.flat.phi, 0.4)
        assert sorted(graph.edge_index.T.tolist()) == sorted(expected.T.tolist())
        torch.testing.assert_close(graph.x, plain_pyg.features(graph.pt, graph.label))
        assert np.array_equal(graph.y.numpy(), event.hard_fraction)
        assert graph.edge_index.dtype == torch.int64
        d_eta, d_phi = torch.sub(*graph.pos[graph.edge_index]).T
        d_phi = torch.atan2(d_phi.sin(), d_phi.cos())
        torch.testing.assert_close(graph.edge_attr, torch.stack([d_eta, d_phi, d_eta.hypot(d_phi)], 1))


def test_a_slot_without_pt_or_direction_leaves_the_gradients_finite():
    slots = {"pt": [[2.0, 3.0, 0.0]], "eta": [[0.0, 0.1, np.nan]], "phi": [[0.0, 0.1, 0.0]], "charge": [[0, 1, 0]]}
    events, network = pu.from_arrays(ak.zip(slots | {"label": [[2, 1, 2]]})), Model.load("paper").network()
    network(network_inputs(events, network.columns), torch.tensor([0], dtype=torch.int32)).backward()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_a_gpu_that_fails_is_reported_with_the_way_out(monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(inference.script, "compiled", full)
    with pytest.raises(pu.UserError, match=r"cuda:0 \(CUDA out of memory.\). Try the device cpu"):
        inference.predict(Model.load("paper"), None, torch.device("cuda", 0))


def test_a_batch_that_runs_out_of_memory_is_split_and_retried(monkeypatch):
    expected, sizes = flat(pu.GNN("paper")(EVENTS)), []
    network = Model.load("paper").network()

    def both_weights(batch):
        sizes.append(len(batch.tracker_eta))
        if sizes[-1] > limit:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return network.both_weights(batch)

    small_device = SimpleNamespace(search=network.search, both_weights=both_weights)
    monkeypatch.setattr(inference.script, "compiled", lambda *_: small_device)
    limit = 1
    np.testing.assert_allclose(flat(pu.GNN("paper")(EVENTS)), expected, atol=1e-6)
    assert sizes == [3, 1, 2, 1, 1]
    limit = 0
    with pytest.raises(torch.OutOfMemoryError):
        pu.GNN("paper")(EVENTS)


def test_cuda_without_a_gpu_is_an_error_and_auto_falls_back(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(pu.UserError, match="no such GPU"):
        pu.GNN(device="cuda")(EVENTS)
    with pytest.raises(pu.UserError, match="Unknown device"):
        pu.GNN(device="gpu")
    assert pu.GNN().device_name() == "cpu"
