"""Inference beside batched plain PyG, and training: python -m workflows.benchmarks.gpu

Inference needs only torch, numba, numpy, safetensors and torch-geometric. Training is timed where the whole package is
installed. With `--device cpu` it only checks that it runs.
"""

import argparse
import importlib.util
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch

import coffea_pu
from coffea_pu.nn import devices, graph, inference
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.search import Search
from coffea_pu.record.labels import UNLABELLED
from workflows.benchmarks import plain_pyg

CAN_TRAIN = sys.version_info >= (3, 14) and importlib.util.find_spec("awkward") is not None
"""Whether the rest of the package runs here. The networks alone also run on Python 3.12."""

OF_TRACKING = ("dz", "dxy", "fromPV", "pvAssocQuality")
"""The default network's columns that particle level lacks."""

_CPU = torch.device("cpu")
_CHUNK_EVENTS = 500  # about as many as a job gives the network at once
_EDGE_EVENTS = 1000  # for the networks that list their edges, which are slower
_TRAINING_EVENTS = 128
_ROUNDS = 5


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
    columns = {"pt": pt, "eta": eta, "phi": phi, "label": label.astype("i1")}
    columns |= dict.fromkeys(OF_TRACKING, np.full_like(pt, np.nan))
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


def first(count: int, events: graph.Batch) -> graph.Batch:
    return inference.part(events, 0, min(count, len(events.tracker_eta)), _CPU)


def in_chunks(model: Model, events: graph.Batch, device: torch.device) -> None:
    count = len(events.tracker_eta)
    for start in range(0, count, _CHUNK_EVENTS):
        inference.predict(model, inference.part(events, start, min(start + _CHUNK_EVENTS, count), _CPU), device)


def report(name: str, events: int, call: Callable[[], object]) -> None:
    """Each call must end with a copy to the host, which waits for the device."""
    call()  # compiles
    rates = []
    for _ in range(_ROUNDS):
        start = time.perf_counter()
        call()
        rates.append(events / (time.perf_counter() - start))
    print(f"{name:<36}{statistics.median(rates):>10,.0f} events/s  ({min(rates):,.0f} to {max(rates):,.0f})")


def time_model(name: str, events: graph.Batch, device: torch.device) -> None:
    model = Model.load(name)
    count = len(events.tracker_eta)
    report(f"{name}, one call", count, partial(inference.predict, model, events, device))
    report(f"{name}, {_CHUNK_EVENTS} events a call", count, partial(in_chunks, model, events, device))
    chunk = first(_CHUNK_EVENTS, events)
    report(f"{name}, one CPU core", len(chunk.tracker_eta), partial(inference.predict, model, chunk, _CPU))
    difference = inference.predict(model, chunk, device) - inference.predict(model, chunk, _CPU)
    print(f"{name}: the weights differ from the CPU's by up to {np.abs(difference).max():.1e}")


def time_inference(count: int, pileup: float, device: torch.device) -> None:
    events = overlaid(count, pileup)
    print(f"{len(events.pt) / count:,.0f} particles an event")
    time_model("default", events, device)
    fewer = first(_EDGE_EVENTS, events)
    time_model("paper", fewer, device)
    plain = plain_pyg.PlainNetwork().to(device)
    for size in (16, 64, 256):
        call = partial(batched_pyg, plain, fewer, device, size)
        report(f"plain PyG, batches of {size}", len(fewer.tracker_eta), call)


def time_training(count: int, pileup: float, device: torch.device) -> None:
    from workflows.benchmarks.gpu_training import OBJECTIVES, one_epoch, training_sample

    with training_sample(count, pileup) as (events, pool):
        for objective in OBJECTIVES:
            for where in dict.fromkeys([device, _CPU]):
                call = partial(one_epoch, objective, events, pool, where)
                report(f"training by {objective}, {where.type}", count, call)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--events", type=int, default=10_000)
    parser.add_argument("--pileup", type=float, default=80)
    settings = parser.parse_args()
    device = devices.find_device(settings.device)

    print(f"{devices.describe(device)}, pileup {settings.pileup:g}, graph building and transfers included")
    print(f"The median of {_ROUNDS} rounds, and their range")
    time_inference(settings.events, settings.pileup, device)
    if CAN_TRAIN:
        time_training(min(settings.events, _TRAINING_EVENTS), settings.pileup, device)
    else:
        print("Training is not timed, since it needs Python 3.14 and the package's other dependencies.")


if __name__ == "__main__":
    main()
