"""The GPU's code without a GPU. tests/nn/test_devices.py runs these tests in a process of their own.

They need that for the pretend device, and for TRITON_INTERPRET=1, with which Triton runs its kernels in numpy.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from pretend_device import CPU, PRETEND, OnDevice

from coffea_pu.errors import EventError
from coffea_pu.kernels import tiles
from coffea_pu.nn import inference
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.gpu import fused
from coffea_pu.nn.gpu.candidates import CandidateSearch
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.radial_sums import RadialSums
from coffea_pu.nn.search import Search
from coffea_pu.record.labels import UNLABELLED
from workflows.benchmarks.gpu import overlaid
from workflows.benchmarks.gpu_training import OBJECTIVES, one_epoch, training_sample

EVENTS = overlaid(2, pileup=2)
DEFAULT = Model.load("default")


@pytest.fixture(autouse=True)
def _memory(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda device: SimpleNamespace(total_memory=10**10))


@pytest.fixture
def _interpreted_kernel(monkeypatch):
    kernel = pytest.importorskip("coffea_pu.nn.gpu.kernel")
    on_host = kernel.radial_sums

    def on_device(table, found):
        return OnDevice(on_host(table.host, found._make(values.host for values in found)))

    monkeypatch.setattr(kernel, "radial_sums", on_device)
    assert fused.available(PRETEND)


def assert_as_on_cpu(model, batch):
    weights = inference.predict(model, batch, PRETEND)
    assert weights.std() > 0
    np.testing.assert_allclose(weights, inference.predict(model, batch, CPU), atol=1e-5)


def test_the_device_refuses_the_hosts_tensors():
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=PRETEND) + torch.ones(2)


@pytest.mark.parametrize("name", ["default", "paper", "slides"])  # the device lacks the sparse tensors of graphsage
def test_a_network_gives_the_cpus_weights_by_edges(name, monkeypatch):
    monkeypatch.setattr(fused, "available", lambda device: False)
    torch.manual_seed(0)
    model = DEFAULT if name == "default" else Model.of(build(ARCHITECTURES[name]), ARCHITECTURES[name], {})
    assert_as_on_cpu(model, EVENTS._replace(columns=EVENTS.columns | {"puppi": torch.zeros_like(EVENTS.pt)}))


@pytest.mark.usefixtures("_interpreted_kernel")
def test_the_fused_kernel_gives_the_cpus_weights():
    assert_as_on_cpu(DEFAULT, EVENTS)


@pytest.mark.usefixtures("_interpreted_kernel")
def test_the_fused_kernel_follows_the_networks_features_and_sizes():
    default = ARCHITECTURES["default"]
    changes = {"features": [*default["features"], "track_charge"], "widths": [40, 56], "radii": [0.9, 0.4, 0.5]}
    wider = default | changes | {"rounds": 1}
    torch.manual_seed(0)
    assert_as_on_cpu(Model.of(build(wider), wider, {}), overlaid(1, pileup=2))


@pytest.mark.usefixtures("_interpreted_kernel")
def test_the_fused_kernel_has_the_limit_of_the_cpus_kernel_and_names_the_event(monkeypatch):
    monkeypatch.setattr(tiles, "MAX_PAIRS", 99)
    counts = [1, 10]  # ten particles in one place are 100 pairs, with each one's own
    columns = {name: np.ones(sum(counts), np.float32) for name in ("pt", "eta", "phi", *DEFAULT.columns)}
    columns["label"] = np.full(sum(counts), UNLABELLED, np.int8)
    with pytest.raises(EventError, match="too dense") as refusal:
        inference.predict(DEFAULT, inference.make_batch(columns, np.cumsum([0, *counts]), np.ones(2)), PRETEND)
    assert refusal.value.event == 1


def test_the_fused_sums_equal_the_torch_form_for_any_number_of_channels_and_across_the_seam():
    kernel = pytest.importorskip("coffea_pu.nn.gpu.kernel")
    torch.manual_seed(0)
    count, radii = 40, [0.8, 0.3]
    eta = torch.rand(count) / 2
    phi = (torch.pi - torch.rand(count) / 4) * torch.randn(count).sign()
    tier = torch.randint(-1, 2, [count])
    particles = eta, phi, torch.zeros(count).int(), 1, tier, torch.arange(0, count, 2).int()
    table = torch.rand(count, 11)
    expected = RadialSums()(table, 1 / torch.tensor(radii)[tier], Search(radii).among(*particles))
    torch.testing.assert_close(kernel.radial_sums(table, CandidateSearch(Search(radii)).among(*particles)), expected)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_a_step_of_each_objective_leads_to_the_cpus_loss(objective):
    with training_sample(2, pileup=5) as (events, pool):  # with few vertices, mixing has its terms for jets too
        _, loss = one_epoch(objective, events, pool, PRETEND)
        _, expected = one_epoch(objective, events, pool, CPU)
    assert loss == pytest.approx(expected, rel=1e-3)
