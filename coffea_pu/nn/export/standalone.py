"""A network with all that the package does around it: from flat particle arrays to one weight a particle."""

import math

import torch
from torch import Tensor, nn

from coffea_pu.nn.checks import checked
from coffea_pu.nn.graph import Batch, offsets_of
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.model_file import Model


def _checked_label(label: Tensor) -> Tensor:
    message = "label must be 0 (pileup track), 1 (leading-vertex track) or 2 (any other particle)"
    return checked(label, (label < 0) | (label > 2), message)


class Standalone(nn.Module):
    """What both exports share. The particles' arrays are flat over the events, and `counts` says how many each has."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.network()
        self.released_labels = version_1.ExportedLabels() if model.version_1 else None

    def forward(
        self,
        pt: Tensor,
        eta: Tensor,
        phi: Tensor,
        label: Tensor,
        columns: dict[str, Tensor],
        counts: Tensor,
        tracker_eta: Tensor | None,
    ) -> Tensor:
        counts = checked(counts, (counts < 0) | (counts.sum() != pt.shape[0]), "counts must add up to the particles")
        counts = checked(counts, counts > 100_000, "an event has at most 100,000 particles: give each event's counts")
        live = pt > 0
        physical = (pt >= 0) & (pt < 1e12) & (phi.abs() < math.inf) & ((eta.abs() < 20) | ~live)
        pt = checked(pt, ~physical, "pt, eta and phi must be finite and physical")
        label = _checked_label(label)
        if self.released_labels is not None:
            label = _checked_label(self.released_labels(label, columns))
        live = pt > 0  # anew, so that in ONNX all that follows waits for the checks
        turn = torch.tensor(2 * math.pi, dtype=torch.float64, device=pt.device)
        wrapped = (phi.double() - turn * torch.round(phi.double() / turn)).float()
        phi = torch.where(phi.float().abs() > math.pi, wrapped, phi.float()) * live
        label = label.masked_fill(~live, self.network.UNLABELLED)
        eta, unlabelled = eta.masked_fill(~live, 0.0), label == self.network.UNLABELLED

        offsets, event = offsets_of(counts.int()), torch.repeat_interleave(counts, output_size=pt.shape[0]).int()
        extent = version_1.tracker_eta(eta, ~unlabelled, offsets)  # only networks of format 1 read it
        if tracker_eta is not None:
            extent = torch.where(tracker_eta.isnan(), extent, tracker_eta)
        batch = Batch(pt, eta, phi, label, columns, event, offsets, extent)
        weights, queries = (label == self.network.LV).float(), torch.nonzero(unlabelled & live).squeeze(1)
        if torch.jit.is_scripting():  # noqa: SIM102 (ONNX takes empty tensors, where some of torch's kernels do not)
            if queries.shape[0] == 0:
                return weights
        return weights.scatter(0, queries, self.network.weights(batch, queries.int()))
