"""Running a model over events, in batches that suit the device."""

import math
import re
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from coffea_pu.errors import EventError, UserError
from coffea_pu.kernels.neighbours import Array, batches
from coffea_pu.nn import script
from coffea_pu.nn.architectures import cascade_kernel
from coffea_pu.nn.gpu import fused
from coffea_pu.nn.gpu.arithmetic import deterministic, full_precision
from coffea_pu.nn.gpu.transfers import Load, prefetched, to_device
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.model_file import Model

CPU_EDGES = 400_000
"""Edges in a batch on a CPU: enough to spread the cost of a call, few enough to stay in the cache."""

_CPU = torch.device("cpu")
_NO_WEIGHTS = np.empty((2, 0), np.float32)
_KERNEL_PARTICLES = 50_000  # whose features stay in the cache
_GPU_MAX_PARTICLES = 4_000_000  # in a batch without edges: enough to spread the cost of launching its kernels
_GPU_BYTES_PER_PARTICLE = 1000  # at the peak of such a batch, with room to spare
_GPU_EVENT_COST = 300  # in particles: the search's cells take memory even in an empty event
_GPU_BYTES_PER_EDGE = 400  # the search's candidates and the layers' tensors at their peak, with room to spare
_GPU_SHARE = 0.1  # of its memory, so that several workers can share a card
_GPU_MAX_EDGES = 50_000_000
_EVENT_AREA = 8 * 2 * math.pi
_TOO_DENSE = re.compile("the event is too dense.*particles")


def make_batch(columns: Mapping[str, Array], offsets: Array, tracker_eta: Array) -> Batch:
    """Wrap flat columns, `pt`, `eta`, `phi` and `label` among them, without copying them."""

    def tensor(array: Array) -> torch.Tensor:
        return torch.from_numpy(np.require(array, requirements=["C", "W"]))

    tensors = {name: tensor(values) for name, values in columns.items()}
    pt, eta, phi, label = (tensors.pop(name) for name in ("pt", "eta", "phi", "label"))
    event = tensor(np.repeat(np.arange(len(tracker_eta), dtype=np.int32), np.diff(offsets)))
    return Batch(pt, eta, phi, label, tensors, event, tensor(offsets).int(), tensor(tracker_eta).float())


def part(batch: Batch, start: int, stop: int, device: torch.device) -> Batch:
    """A range of the batch's events, on `device`."""
    offsets = batch.offsets[start : stop + 1]
    span = slice(int(offsets[0]), int(offsets[-1]))
    offsets = to_device(offsets - span.start, device)
    return Batch(
        pt=to_device(batch.pt[span], device),
        eta=to_device(batch.eta[span], device),
        phi=to_device(batch.phi[span], device),
        label=to_device(batch.label[span], device),
        columns={name: to_device(values[span], device) for name, values in batch.columns.items()},
        event=torch.repeat_interleave(offsets.diff(), output_size=span.stop - span.start),  # quicker made than copied
        offsets=offsets,
        tracker_eta=to_device(batch.tracker_eta[start:stop], device),
    )


def edge_estimates(network: Any, batch: Batch) -> Array:
    """About how much each event costs, in edges, were its particles spread evenly."""
    counts = np.diff(batch.offsets.numpy()).astype(np.float64)
    return 1000 + counts * (4 + counts * math.pi * min(network.search.radii) ** 2 / _EVENT_AREA)


def predict(model: Model, batch: Batch, device: torch.device) -> Array:
    """Every particle's weight for jets, and in a second row for MET."""
    with script.running(), full_precision():
        if device.type == "cpu":
            return _on_cpu(model, batch)
        try:
            return _on_gpu(model, batch, device)
        except RuntimeError as error:
            cause = "; ".join(line for line in str(error).splitlines() if "error:" in line.lower()) or str(error)
            raise UserError(f"The network cannot run on {device} ({cause}). Try the device cpu.") from error


def _on_cpu(model: Model, batch: Batch) -> Array:
    if model.architecture["kind"] == "cascade":
        return _by_kernel(model, batch)
    network = script.compiled(model, _CPU)
    return _in_batches(network, batch, batches(edge_estimates(network, batch), CPU_EDGES), _CPU)


def _by_kernel(model: Model, batch: Batch) -> Array:
    kernel, parts = cascade_kernel.of(model), [_NO_WEIGHTS]
    for start, stop in batches(np.diff(batch.offsets.numpy()), _KERNEL_PARTICLES):
        try:
            parts.append(kernel(part(batch, start, stop, _CPU)))
        except EventError as error:
            raise EventError(error.message, start + error.event) from None
    return np.concatenate(parts, axis=1)


def _on_gpu(model: Model, batch: Batch, device: torch.device) -> Array:
    if model.architecture["kind"] != "cascade":
        return _by_edges(model, batch, device)
    if fused.available(device):
        return _fused(model, batch, device)
    try:
        return _by_edges(model, batch, device)
    except EventError:  # too dense for a list of edges, but this network's limit is the higher one of its kernels
        return _by_kernel(model, batch)


def _batch_bytes(device: torch.device) -> float:
    """Not from the free memory, which changes from run to run: a batch's size decides how its matrix products round."""
    return _GPU_SHARE * torch.cuda.get_device_properties(device).total_memory


def _fused(model: Model, batch: Batch, device: torch.device) -> Array:
    costs = np.diff(batch.offsets.numpy()) + _GPU_EVENT_COST
    budget = min(_batch_bytes(device) / _GPU_BYTES_PER_PARTICLE, _GPU_MAX_PARTICLES)
    return _in_batches(fused.network(model, device), batch, batches(costs, budget), device)


def _by_edges(model: Model, batch: Batch, device: torch.device) -> Array:
    network = script.compiled(model, device)
    budget = min(_batch_bytes(device) / _GPU_BYTES_PER_EDGE, _GPU_MAX_EDGES)
    with deterministic():
        return _in_batches(network, batch, batches(edge_estimates(network, batch), budget), device)


def _in_batches(network: Any, batch: Batch, ranges: Iterable[tuple[int, int]], device: torch.device) -> Array:
    ranges = list(ranges)
    loads: Iterable[Load] = [partial(part, batch, start, stop, device) for start, stop in ranges]
    if device.type == "cuda":
        loads = prefetched(loads, device)
    parts = [
        _halving(network, batch, start, stop, device, load) for (start, stop), load in zip(ranges, loads, strict=True)
    ]
    return np.concatenate([_NO_WEIGHTS, *parts], axis=1)


def _halving(network: Any, batch: Batch, start: int, stop: int, device: torch.device, load: Load) -> Array:
    """Weigh a range of events, which `load` puts on the device; if they are too much at once, weigh each half."""
    try:
        return network.both_weights(load()).cpu().numpy()
    except (RuntimeError, ValueError, torch.jit.Error) as error:  # TorchScript hands on only the text of an error
        too_dense = _TOO_DENSE.search(str(error))
        if too_dense and stop - start == 1:
            raise EventError(too_dense[0], start) from error
        if stop - start == 1 or not (too_dense or "out of memory" in str(error)):
            raise
    torch.cuda.empty_cache()  # outside the handler, whose traceback holds the tensors
    middle = (start + stop) // 2
    return _in_batches(network, batch, [(start, middle), (middle, stop)], device)
