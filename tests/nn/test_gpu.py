"""On a GPU node with only torch, numba, numpy, safetensors and PyG: python -m unittest tests/nn/test_gpu.py

The tests of training also need Python 3.14 and the package's other dependencies, and are skipped without them.
"""

import math
import subprocess
import sys
import tempfile
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import coffea_pu as pu
from coffea_pu.errors import EventError
from coffea_pu.nn import inference
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.gpu import fused
from coffea_pu.nn.gpu.arithmetic import deterministic, full_precision
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.record.labels import LV, PU, UNLABELLED
from workflows.benchmarks.gpu import CAN_TRAIN, OF_TRACKING, overlaid

if CAN_TRAIN:
    from workflows.benchmarks.gpu_training import OBJECTIVES, one_epoch, training_sample

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
DEFAULT = Model.load("default")
MATMUL = torch.backends.cuda.matmul
BARE = """
import sys
sys.modules.update(dict.fromkeys(["awkward", "coffea", "uproot", "hist", "fastjet", "vector", "click", "scipy"]))
sys.argv[1:] = ["--device", "cpu", "--events", "2", "--pileup", "10"]
from workflows.benchmarks.gpu import main
main()
"""
WAYS_TO_TF32 = {
    "allow_tf32": lambda: setattr(MATMUL, "allow_tf32", True),
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "fp32_precision of matmul": lambda: setattr(MATMUL, "fp32_precision", "tf32"),
    "fp32_precision of all": lambda: setattr(torch.backends, "fp32_precision", "tf32"),
}
needs_training = unittest.skipUnless(CAN_TRAIN, "needs the whole package")


def reset_precision():
    torch.set_float32_matmul_precision("highest")
    for backend in (torch.backends, MATMUL, torch.backends.mkldnn.matmul):
        backend.fp32_precision = "none"


def precision_settings():
    try:
        older = torch.get_float32_matmul_precision()
    except RuntimeError:
        older = "at odds with the newer API"
    return older, MATMUL.fp32_precision, torch.backends.mkldnn.matmul.fp32_precision


def every_architecture():
    torch.manual_seed(0)
    fresh = {name: Model.of(build(ARCHITECTURES[name]), ARCHITECTURES[name], {}) for name in ("slides", "graphsage")}
    return {"default": DEFAULT, "paper": Model.load("paper")} | fresh


def with_puppi(batch):
    return batch._replace(columns=batch.columns | {"puppi": torch.zeros_like(batch.pt)})


def neutrals(counts, **given):
    """Events of hadrons in one place, but for the columns that are given."""
    values = {"pt": 9.0, "eta": 3.5, "phi": 0.0, "label": UNLABELLED, "charge": 0, "pdgId": 130}
    values |= dict.fromkeys(OF_TRACKING, math.nan) | given
    types = {"label": np.int8, "charge": np.int8, "pdgId": np.int32}
    columns = {name: np.full(sum(counts), value, types.get(name, np.float32)) for name, value in values.items()}
    return inference.make_batch(columns, np.cumsum([0, *counts]), np.full(len(counts), 2.5))


def edge_cases():
    """Empty events, slots without pT, loose tracks, and particles at the seam of φ and beyond the cells of η."""
    rng = np.random.default_rng(0)
    counts = [0, 1, 700, 0, 17, 2000, 0]
    total = sum(counts)
    return neutrals(
        counts,
        pt=rng.exponential(2, total) * (rng.random(total) > 0.05),
        eta=rng.choice([-9, -5.3, 0, 2.5, 5.4], total) + rng.normal(0, 0.4, total),
        phi=rng.normal(0, 2.5, total).clip(-math.pi, math.pi),
        dz=rng.normal(0, 0.3, total),
        dxy=rng.normal(0, 0.05, total),
        fromPV=rng.integers(-1, 4, total),
        pvAssocQuality=rng.integers(-1, 8, total),
        label=rng.choice([PU, LV, UNLABELLED], total),
        charge=rng.choice([-1, 0, 1], total),
        pdgId=rng.choice([22, 130, 211, 13], total),
    )


def parameters(network):
    return torch.cat([parameter.detach().flatten() for parameter in network.parameters()])


def assert_as_on_cpu(model, batch):
    np.testing.assert_allclose(
        inference.predict(model, batch, GPU), inference.predict(model, batch, CPU), atol=1e-4, rtol=0
    )


class Anywhere(unittest.TestCase):
    def test_the_gpu_benchmark_needs_no_coffea_or_awkward(self):
        printed = subprocess.check_output([sys.executable, "-c", BARE], cwd=Path(__file__).parents[2], text=True)
        assert printed.count("events/s") == 9
        assert "Training is not timed" in printed

    def test_full_precision_overrides_each_way_to_tf32_and_restores_it(self):
        self.addCleanup(reset_precision)
        for way, turn_on in WAYS_TO_TF32.items():
            with self.subTest(way):
                reset_precision()
                turn_on()
                before = precision_settings()
                with full_precision():
                    assert precision_settings() == ("highest", "ieee", "ieee")
                assert precision_settings() == before

    def test_matmul_still_follows_the_general_setting_afterwards(self):
        self.addCleanup(reset_precision)
        torch.backends.fp32_precision = "tf32"
        with full_precision():
            pass
        torch.backends.fp32_precision = "ieee"
        assert MATMUL.fp32_precision == "ieee"

    def test_a_setting_lasts_until_the_last_thread_leaves(self):
        entered, may_leave = threading.Event(), threading.Event()

        def other_worker():
            with deterministic():
                entered.set()
                may_leave.wait()

        with ThreadPoolExecutor(1) as threads:
            other = threads.submit(other_worker)
            entered.wait()
            with deterministic():
                may_leave.set()
                other.result()
                assert torch.are_deterministic_algorithms_enabled()
        assert not torch.are_deterministic_algorithms_enabled()


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class OnGpu(unittest.TestCase):
    def test_every_architecture_gives_the_cpus_weights(self):
        batch = with_puppi(overlaid(20, 80))
        for name, model in every_architecture().items():
            with self.subTest(name):
                assert_as_on_cpu(model, batch)

    def test_the_default_network_lists_no_edges(self):
        with mock.patch.object(inference.script, "compiled", side_effect=AssertionError):
            inference.predict(DEFAULT, overlaid(2, 20), GPU)

    def test_unusual_events_get_the_cpus_weights(self):
        cases = {
            "mixed": edge_cases(),
            "no events": neutrals([]),
            "no particles": neutrals([0, 0]),
            "only tracks": neutrals([5], label=LV),
            "none passes the gate": neutrals([3], pt=0.01),
        }
        for name, batch in cases.items():
            with self.subTest(name):
                assert_as_on_cpu(DEFAULT, batch)

    def test_many_batches_keep_their_order(self):
        with mock.patch.object(inference, "_GPU_MAX_PARTICLES", 20_000):
            assert_as_on_cpu(DEFAULT, overlaid(200, 80))

    def test_threads_can_share_the_gpu(self):
        batches = [overlaid(100, pileup) for pileup in (20, 40, 60, 80)]
        with mock.patch.object(inference, "_GPU_MAX_PARTICLES", 50_000), ThreadPoolExecutor(4) as threads:
            expected = [inference.predict(DEFAULT, batch, GPU) for batch in batches]
            found = list(threads.map(lambda batch: inference.predict(DEFAULT, batch, GPU), batches))
        np.testing.assert_array_equal(np.concatenate(found), np.concatenate(expected))

    def test_every_run_gives_the_same_bits(self):
        batch = with_puppi(overlaid(100, 80))
        for name, model in every_architecture().items():
            with self.subTest(name):
                first = inference.predict(model, batch, GPU)
                for _ in range(5):
                    np.testing.assert_array_equal(inference.predict(model, batch, GPU), first)
        assert not torch.are_deterministic_algorithms_enabled()

    def test_a_process_that_uses_tf32_gets_the_same_weights_and_keeps_its_setting(self):
        self.addCleanup(reset_precision)
        batch = overlaid(20, 80)
        for model in (DEFAULT, Model.load("paper")):
            expected = inference.predict(model, batch, GPU)
            for way, turn_on in WAYS_TO_TF32.items():
                with self.subTest(way):
                    reset_precision()
                    turn_on()
                    before = precision_settings()
                    np.testing.assert_array_equal(inference.predict(model, batch, GPU), expected)
                    assert precision_settings() == before

    def test_the_default_network_takes_an_event_just_below_a_billion_pairs(self):
        counts = [31_000, 31_000]  # the limit is on each event, not on the batch
        pt = np.random.default_rng(0).exponential(1, sum(counts))
        assert_as_on_cpu(DEFAULT, neutrals(counts, pt=pt))

    def test_an_event_beyond_its_networks_limit_is_refused_by_its_number(self):
        for name, count, limit in (("default", 32_000, "1,000,000,000"), ("paper", 8100, "64,000,000")):
            for device in (CPU, GPU):
                with self.subTest(name, device=device.type):
                    with self.assertRaisesRegex(EventError, f"over {limit} pairs") as refusal:  # noqa: PT027 (no pytest)
                        inference.predict(Model.load(name), neutrals([3, 0, count, 5]), device)
                    assert refusal.exception.event == 2

    def test_without_triton_the_default_network_warns_and_keeps_its_weights_and_limit(self):
        from coffea_pu.nn.gpu import kernel

        fused.available.cache_clear()
        self.addCleanup(fused.available.cache_clear)
        no_compiler = RuntimeError("Failed to find C compiler")
        with mock.patch.object(kernel, "radial_sums", side_effect=no_compiler), self.assertLogs("coffea_pu") as logs:
            assert_as_on_cpu(DEFAULT, overlaid(20, 80))
            assert_as_on_cpu(DEFAULT, neutrals([3, 9000]))
        assert len(logs.output) == 1
        assert "C compiler" in logs.output[0]

    def test_a_batch_beyond_the_memory_is_split(self):
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        batch = overlaid(600, 80)
        for model in (DEFAULT, Model.load("paper")):
            torch.cuda.set_per_process_memory_fraction(1.0)
            expected = inference.predict(model, batch, GPU)
            torch.cuda.empty_cache()
            failures = torch.cuda.memory_stats()["num_ooms"]
            allowed = torch.cuda.memory_reserved() + 2e8
            torch.cuda.set_per_process_memory_fraction(allowed / torch.cuda.mem_get_info()[1])
            np.testing.assert_allclose(inference.predict(model, batch, GPU), expected, atol=1e-5)
            assert torch.cuda.memory_stats()["num_ooms"] > failures

    def test_training_gets_the_cpus_gradients(self):
        for name in ("default", "paper"):
            gradients = []
            for device in (CPU, GPU):
                network = Model.load(name).network()
                place(network, device, training=True)
                batch = inference.part(overlaid(4, 80), 0, 4, device)
                queries = torch.nonzero(batch.label == UNLABELLED).squeeze(1).int()
                logits = network(batch, queries)
                torch.nn.functional.binary_cross_entropy_with_logits(logits, batch.pt[queries].tanh()).backward()
                gradients.append(
                    torch.cat([p.grad.flatten().cpu() for p in network.parameters() if p.grad is not None])
                )
            torch.testing.assert_close(*gradients, atol=2e-3 * float(gradients[0].abs().max()), rtol=0)

    @needs_training
    def test_every_objective_gives_the_cpus_loss(self):
        from coffea_pu.training import objectives
        from coffea_pu.training.recipe import Recipe

        with training_sample(8, pileup=5) as (events, pool):  # with few vertices, mixing has its terms for jets too
            for objective, name in OBJECTIVES.items():
                losses = []
                for device in (CPU, GPU):
                    network = Model.load(name).network()
                    place(network, device, training=True)
                    loss_of = objectives.build(objective, network, Recipe((objective,)), pool)
                    losses.append(loss_of(events, np.random.default_rng(0)).item())
                with self.subTest(objective):
                    assert math.isclose(*losses, rel_tol=1e-3)

    @needs_training
    def test_every_objective_trains_to_the_same_bits_in_each_run_even_under_tf32(self):
        self.addCleanup(reset_precision)
        with training_sample(24, pileup=40) as (events, pool):
            for objective, name in OBJECTIVES.items():
                with self.subTest(objective):
                    reset_precision()
                    first = parameters(one_epoch(objective, events, pool, GPU)[0])
                    MATMUL.allow_tf32 = True
                    assert torch.equal(parameters(one_epoch(objective, events, pool, GPU)[0]), first)
                    assert MATMUL.allow_tf32
                    assert not torch.equal(first, parameters(Model.load(name).network()))

    @needs_training
    def test_train_writes_a_model_that_runs_on_both_devices(self):
        with training_sample(40, pileup=20) as (events, _), tempfile.TemporaryDirectory() as folder:
            trained = pu.train(events, Path(folder, "model.safetensors"), epochs=2, device="cuda", progress=False)
        assert np.isfinite(trained.about["training"]["held_out_loss"]).all()
        assert_as_on_cpu(trained.stored, overlaid(5, 20))
