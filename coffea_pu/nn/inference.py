"""Running a model over events, in batches that suit the device."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from coffea_pu.errors import EventError, UserError
from coffea_pu.kernels.neighbours import Array, batches
from coffea_pu.nn import script
from coffea_pu.nn.architectures import cascade_kernel
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.model_file import Model
from coffea_pu.record.labels import UNLABELLED

CPU_EDGES = 400_000
"""Edges in a batch on a CPU: enough to spread the cost of a call, few enough to stay in the cache."""

_KERNEL_PARTICLES = 50_000  # whose features stay in the cache
_GPU_BYTES_PER_EDGE = 400  # the search's candidates and the layers' tensors at their peak, with room to spare
_GPU_SHARE = 0.2  # of the free memory, so that several workers can share a card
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
    return Batch(
        pt=batch.pt[span].to(device),
        eta=batch.eta[span].to(device),
        phi=batch.phi[span].to(device),
        label=batch.label[span].to(device),
        columns={name: values[span].to(device) for name, values in batch.columns.items()},
        event=batch.event[span].to(device) - start,
        offsets=(offsets - span.start).to(device),
        tracker_eta=batch.tracker_eta[start:stop].to(device),
    )


def edge_estimates(network: Any, batch: Batch) -> Array:
    """About how much each event costs, in edges, were its particles spread evenly."""
    counts = np.diff(batch.offsets.numpy()).astype(np.float64)
    return 1000 + counts * (4 + counts * math.pi * min(network.search.radii) ** 2 / _EVENT_AREA)


def predict(model: Model, batch: Batch, device: torch.device) -> Array:
    """The weights of the batch's unlabelled particles with pT > 0, in their order."""
    if device.type == "cpu" and model.architecture["kind"] == "cascade":
        return _by_kernel(model, batch, device)
    try:
        return _in_batches(script.compiled(model, device), batch, device)
    except RuntimeError as error:
        if device.type == "cpu":
            raise
        cause = "; ".join(line for line in str(error).splitlines() if "error:" in line.lower()) or str(error)
        raise UserError(f"The network cannot run on {device} ({cause}). Try the device cpu.") from error


def _by_kernel(model: Model, batch: Batch, device: torch.device) -> Array:
    kernel, parts = cascade_kernel.of(model), [np.empty(0, np.float32)]
    with script.running():
        for start, stop in batches(np.diff(batch.offsets.numpy()), _KERNEL_PARTICLES):
            try:
                parts.append(kernel(part(batch, start, stop, device)))
            except EventError as error:
                raise EventError(error.message, start + error.event) from None
    return np.concatenate(parts)


def _in_batches(network: Any, batch: Batch, device: torch.device) -> Array:
    budget = float(CPU_EDGES)
    if device.type == "cuda":
        budget = min(torch.cuda.mem_get_info(device)[0] * _GPU_SHARE / _GPU_BYTES_PER_EDGE, _GPU_MAX_EDGES)
    with script.running():
        ranges = batches(edge_estimates(network, batch), budget)
        return np.concatenate([np.empty(0, np.float32), *(_halving(network, batch, *span, device) for span in ranges)])


def _halving(network: Any, batch: Batch, start: int, stop: int, device: torch.device) -> Array:
    """Weigh a range of events; if they are too much at once, weigh each half."""
    try:
        return _weigh(network, part(batch, start, stop, device))
    except (RuntimeError, torch.jit.Error) as error:  # TorchScript hands on only the text of an error
        too_dense = _TOO_DENSE.search(str(error))
        if too_dense and stop - start == 1:
            raise EventError(too_dense[0], start) from error
        if stop - start == 1 or not (too_dense or "out of memory" in str(error)):
            raise
    torch.cuda.empty_cache()  # outside the handler, whose traceback holds the tensors
    middle = (start + stop) // 2
    return np.concatenate([_halving(network, batch, *span, device) for span in ((start, middle), (middle, stop))])


def _weigh(network: Any, batch: Batch) -> Array:
    queries = torch.nonzero((batch.label == UNLABELLED) & (batch.pt > 0)).squeeze(1).int()
    if not len(queries):
        return np.empty(0, np.float32)
    return network.weights(batch, queries).cpu().numpy()
