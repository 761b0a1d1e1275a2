"""A network with all that the package does around it: from flat particle arrays to its weights."""

import math

import torch
from torch import Tensor, nn

from coffea_pu.nn.checks import checked
from coffea_pu.nn.graph import Batch, offsets_of
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.model_file import Model


def _wrapped(phi: Tensor) -> Tensor:
    """φ within ±π. A value that is there already is not rounded anew."""
    turn = torch.tensor(2 * math.pi, dtype=torch.float64, device=phi.device)
    wrapped = (phi.double() - turn * torch.round(phi.double() / turn)).float()
    return torch.where(phi.float().abs() > math.pi, wrapped, phi.float())


class Standalone(nn.Module):
    """What all exports share. The particles' arrays are flat over the events, and `counts` says how many each has.

    `columns` holds `charge`, and whatever else the network reads. The result has a row for jets and one for MET.
    """

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.network = model.network()
        self.released_labels = version_1.ExportedLabels() if model.version_1 else None

    def _track_labels(self, label: Tensor, tracks: Tensor) -> Tensor:
        """As in the event record, only a track has a label. What is given for another particle is ignored."""
        label = label.masked_fill(~tracks, self.network.UNLABELLED)
        message = "label must be 0 (pileup track), 1 (leading-vertex track) or 2 (any other particle)"
        return checked(label, (label < 0) | (label > 2), message)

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
        counts = checked(counts, counts > 100_000, "an event has at most 100,000 particles")
        physical = (pt >= 0) & (pt < 1e12) & (((phi.abs() < math.inf) & (eta.abs() < 20)) | (pt == 0))
        pt = checked(pt, ~physical, "pt, eta and phi must be finite and physical")

        live = pt > 0  # of the checked pt, so that in ONNX all that follows waits for the check
        eta = eta.masked_fill(~live, 0.0)
        phi = _wrapped(phi.masked_fill(~live, 0.0))
        tracks = live & (columns["charge"] != 0)
        label = self._track_labels(label, tracks)
        if self.released_labels is not None:
            label = self._track_labels(self.released_labels(label, columns), tracks)

        offsets = offsets_of(counts.int())
        event = torch.repeat_interleave(counts, output_size=pt.shape[0]).int()
        extent = version_1.tracker_eta(eta, tracks, offsets)  # of the package's networks, only format 1 reads it
        if tracker_eta is not None:
            extent = torch.where(tracker_eta.isnan(), extent, tracker_eta)
        return self.network.both_weights(Batch(pt, eta, phi, label, columns, event, offsets, extent))
