"""The GPU tests, then training and inference beside batched plain PyG: python -m workflows.benchmarks.gpu

Needs only torch, numba, numpy, safetensors and torch-geometric. With `--device cpu` it only checks that it runs.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

import coffea_pu
from coffea_pu.nn import devices, graph, inference
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.nn.search import Search
from coffea_pu.record.labels import UNLABELLED
from workflows.benchmarks import plain_pyg


def overlaid(events: int, pileup: float) -> graph.Batch:
    """Z(νν) events from the demo's pool, overlaid with numpy alone."""
    rng, rows = np.random.default_rng(0), []
    with np.load(Path(coffea_pu.__file__).parent / "simulation/demo_pool.npz") as pool:
        hard, soft = (
            np.split(
                np.stack([pool[f"{name}_{field}"] for field in ("pt", "eta", "phi", "charge", "pdgId")], 1, dtype="f4"),
                np.cumsum(pool[f"{name}_counts"])[:-1],
            )
            for name in ("znunu", "pileup")
        )
    for number in range(events):
        parts = [
            hard[number % len(hard)],
            *(soft[i] for i in rng.choice(len(soft), rng.poisson(pileup), replace=False)),
        ]
        row, sizes = np.concatenate(parts), list(map(len, parts))
        row[:, 2] = (row[:, 2] + np.repeat(rng.uniform(0, 2 * np.pi, len(parts)), sizes)) % (2 * np.pi) - np.pi
        label = np.where(row[:, 3] == 0, UNLABELLED, np.arange(len(row)) < sizes[0]).astype("f4")
        rows.append(rng.permutation(np.column_stack([row, label])))
    pt, eta, phi, charge, pdg_id, label = np.concatenate(rows).T
    columns = {"pt": pt, "eta": eta, "phi": phi, "label": label.astype("i1"), "dz": np.full_like(pt, np.nan)}
    columns |= {"charge": charge.astype("i1"), "pdgId": pdg_id.astype("i4")}
    return inference.make_batch(columns, np.cumsum([0, *map(len, rows)]), np.full(events, 4.0))


@torch.inference_mode()
def batched_pyg(network: plain_pyg.PlainNetwork, events: graph.Batch, device: torch.device, size: int) -> None:
    """PyG's own radius search does not wrap φ, so the baseline borrows ours, on the device."""
    search = Search([0.4])
    place(search, device, training=False)
    for start in range(0, len(events.tracker_eta), size):
        batch = inference.part(events, start, min(start + size, len(events.tracker_eta)), device)
        everyone = torch.arange(len(batch.pt), dtype=torch.int32, device=device)
        found = search(batch, torch.zeros_like(batch.label), everyone)
        edges = torch.stack([found.source, found.target]).long()
        network(
            plain_pyg.features(batch.pt, batch.label), batch.eta, batch.phi, edges, batch.event.long()
        ).sigmoid().cpu()


def loss_of(network: Network, batch: graph.Batch) -> torch.Tensor:
    """A stand-in with a gradient for every parameter: the package's objectives need awkward."""
    queries = torch.nonzero(batch.label == UNLABELLED).squeeze(1).int()
    return torch.nn.functional.binary_cross_entropy_with_logits(network(batch, queries), batch.pt[queries].tanh())


def training_steps(model: Model, events: graph.Batch, device: torch.device, size: int) -> None:
    network = model.network()
    place(network, device, training=True)
    optimiser = torch.optim.Adam(network.parameters(), 1e-5)
    for start in range(0, len(events.tracker_eta), size):
        optimiser.zero_grad()
        loss_of(network, inference.part(events, start, min(start + size, len(events.tracker_eta)), device)).backward()
        optimiser.step()
    next(network.parameters()).cpu()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--pileup", type=float, default=80)
    settings = parser.parse_args()
    device, events = devices.find_device(settings.device), overlaid(settings.events, settings.pileup)
    if device.type == "cuda":
        tests = [sys.executable, "-m", "unittest", "tests.nn.test_gpu.OnGpu"]
        subprocess.run(tests, cwd=Path(__file__).parents[2], check=True)
    plain = plain_pyg.PlainNetwork().to(device)

    def report(name: str, call: Callable[..., Any], *arguments: Any) -> None:
        seconds = []
        for _ in range(4):  # each call ends with a copy to the host, which waits for the device
            start = time.perf_counter()
            call(*arguments)
            seconds.append(time.perf_counter() - start)
        print(f"{name:<32}{settings.events / min(seconds):>12,.0f} events/s")

    print(f"{devices.describe(device)}, pileup {settings.pileup:g}, graph building and transfers included")
    for name in ("default", "paper"):
        report(f"{name}, training steps of 32", training_steps, Model.load(name), events, device, 32)
        report(name, inference.predict, Model.load(name), events, device)
    for size in (16, 64, 256):
        report(f"plain PyG, batches of {size}", batched_pyg, plain, events, device, size)


if __name__ == "__main__":
    main()
