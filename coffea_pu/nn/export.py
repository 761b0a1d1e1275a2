"""A model as a TorchScript file that needs nothing but torch."""

import json
import math
from pathlib import Path

import torch
from torch import Tensor, nn

from coffea_pu.nn import script
from coffea_pu.nn.graph import Batch, candidates, compare, phi_rows
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.network import Network
from coffea_pu.storage import atomic, require_new


class Standalone(nn.Module):
    """One event's particle arrays to its weights, neighbour search included."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.rows = [phi_rows(radius) for radius in network.radii]
        self.needs_species = any("photon" in feature for feature in network.features)

    def forward(
        self,
        pt: Tensor,
        eta: Tensor,
        phi: Tensor,
        label: Tensor,
        pdg_id: Tensor | None = None,
        tracker_eta: float | None = None,
        charge: Tensor | None = None,
        puppi: Tensor | None = None,
    ) -> Tensor:
        """`label` is 0 for a pileup track, 1 for a track of the leading vertex, and 2 for any other particle."""
        if self.network.needs_puppi and (charge is None or puppi is None):
            raise ValueError("this model needs the arguments charge and puppi")
        if self.needs_species and pdg_id is None:
            raise ValueError("this model needs the argument pdg_id")
        pt, eta, live = pt.float(), eta.float(), pt > 0
        if not bool((pt.isfinite() & (pt >= 0) & phi.isfinite() & ((eta.abs() < 20) | ~live)).all()):
            raise ValueError("pt, eta and phi must be finite and physical")
        if not bool(((label >= 0) & (label <= 2)).all()):
            raise ValueError("label must be 0 (pileup track), 1 (leading-vertex track) or 2 (any other particle)")
        phi = torch.where(phi.float().abs() > math.pi, (phi.double() + math.pi) % (2 * math.pi) - math.pi, phi.double())
        label = label.to(torch.int8).masked_fill(~live, self.network.UNLABELLED)
        unlabelled, zeros = label == self.network.UNLABELLED, torch.zeros_like(label, dtype=torch.int32)
        if tracker_eta is None:
            tracker_eta = 4.0 if bool((~unlabelled & (eta.abs() > 3.2)).any()) else 2.5
        batch = Batch(
            pt,
            eta,
            phi.float(),
            label,
            zeros if charge is None else charge,
            zeros if pdg_id is None else pdg_id,
            pt[:0] if puppi is None else puppi.float(),
            zeros,
            torch.tensor([0, pt.shape[0]], dtype=torch.int32, device=pt.device),
            torch.tensor([tracker_eta], dtype=torch.float32, device=pt.device),
        )
        weights = (label == self.network.LV).float()
        queries = torch.nonzero(unlabelled & live).squeeze(1).int()
        if queries.shape[0] > 0:
            tier, targets = self.network.plan(batch, queries)
            members, starts, counts = candidates(batch, tier, self.network.radii, self.rows, targets)
            graph = compare(batch, tier, self.network.radii, targets, members, starts, counts)
            weights[queries] = self.network.weigh(batch, queries, self.network(batch, graph, queries.shape[0]))
        return weights


def export(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a bundled model or a model file as TorchScript, which `torch.jit.load` opens without this package."""
    loaded = Model.load(model)
    require_new(output, overwrite)
    with atomic(output) as scratch:
        script.save(Standalone(loaded.network()), scratch, {"about.json": json.dumps(loaded.about)})
    return Path(output)
