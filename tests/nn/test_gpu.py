"""On a GPU node with only torch, numba, numpy, safetensors and PyG: python -m unittest tests/nn/test_gpu.py"""

import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np
import torch

from coffea_pu.nn import inference
from coffea_pu.nn.architectures import ARCHITECTURES, build
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from workflows.benchmarks.gpu import loss_of, overlaid

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
BARE = """
import sys
sys.modules.update(dict.fromkeys(["awkward", "coffea", "uproot", "hist", "fastjet", "vector", "click", "scipy"]))
sys.argv[1:] = ["--device", "cpu", "--events", "2", "--pileup", "10"]
from workflows.benchmarks.gpu import main
main()
"""


class Anywhere(unittest.TestCase):
    def test_the_gpu_benchmark_needs_no_coffea_or_awkward(self):
        printed = subprocess.check_output([sys.executable, "-c", BARE], cwd=Path(__file__).parents[2], text=True)
        assert printed.count("events/s") == 7


@unittest.skipUnless(torch.cuda.is_available(), "needs a GPU")
class OnGpu(unittest.TestCase):
    def test_every_architecture_gives_the_cpus_weights(self):
        batch = overlaid(20, 80)
        batch = batch._replace(columns=batch.columns | {"puppi": torch.zeros_like(batch.pt)})
        fresh = [Model.of(build(ARCHITECTURES[name]), ARCHITECTURES[name], {}) for name in ("slides", "graphsage")]
        for model in (Model.load("default"), Model.load("paper"), *fresh):
            np.testing.assert_allclose(
                inference.predict(model, batch, GPU), inference.predict(model, batch, CPU), atol=1e-4
            )

    def test_training_gets_the_cpus_gradients(self):
        for name in ("default", "paper"):
            gradients = []
            for device in (CPU, GPU):
                network = Model.load(name).network()
                place(network, device, training=True)
                loss_of(network, inference.part(overlaid(4, 80), 0, 4, device)).backward()
                gradients.append(torch.cat([parameter.grad.flatten().cpu() for parameter in network.parameters()]))
            torch.testing.assert_close(*gradients, atol=2e-3 * float(gradients[0].abs().max()), rtol=0)

    def test_a_batch_beyond_the_memory_is_split(self):
        batch, model = overlaid(200, 80), Model.load("paper")
        expected = inference.predict(model, batch, GPU)
        torch.cuda.empty_cache()
        self.addCleanup(torch.cuda.set_per_process_memory_fraction, 1.0)
        torch.cuda.set_per_process_memory_fraction(3e8 / torch.cuda.mem_get_info()[1])
        np.testing.assert_allclose(inference.predict(model, batch, GPU), expected, atol=1e-5)
