"""A model as a TorchScript file that needs nothing but torch."""

import json
import math
from pathlib import Path

import torch
from torch import Tensor, nn

from coffea_pu.columns import COLUMNS
from coffea_pu.nn import script, version_1
from coffea_pu.nn.features import FEATURES
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.network import Network
from coffea_pu.storage import atomic, require_new


def _read_the_sign() -> set[str]:
    """The features for which a track's charge cannot be made up from its species."""
    return {name for name, feature in FEATURES.items() if "charge" in feature.columns} - {
        "is_loose",
        "log_dz",
        "dz_closeness",
    }


class Standalone(nn.Module):
    """One event's particle arrays to its weights, neighbour search included."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network
        self.needed = ",".join(network.columns)  # as text, because TorchScript cannot type an empty list
        self.reads_sign = not set(network.features.names).isdisjoint(_read_the_sign())
        self.optional = [name for name, column in COLUMNS.items() if column.optional]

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
        dz: Tensor | None = None,
        columns: dict[str, Tensor] | None = None,
    ) -> Tensor:
        """`label` is 0 for a pileup track, 1 for a track of the leading vertex, and 2 for any other particle."""
        pt, eta, live = pt.float(), eta.float(), pt > 0
        if not bool((pt.isfinite() & (pt >= 0) & phi.isfinite() & ((eta.abs() < 20) | ~live)).all()):
            raise ValueError("pt, eta and phi must be finite and physical")
        if not bool(((label >= 0) & (label <= 2)).all()):
            raise ValueError("label must be 0 (pileup track), 1 (leading-vertex track) or 2 (any other particle)")
        phi = torch.where(phi.float().abs() > math.pi, (phi.double() + math.pi) % (2 * math.pi) - math.pi, phi.double())
        label = label.to(torch.int8).masked_fill(~live, self.network.UNLABELLED)
        eta, unlabelled = eta.masked_fill(~live, 0.0), label == self.network.UNLABELLED

        given: dict[str, Tensor] = {} if columns is None else columns.copy()
        for name, values in zip(["pdgId", "charge", "puppi", "dz"], [pdg_id, charge, puppi, dz]):  # noqa: B905
            if values is not None:
                given[name] = values
        if charge is None and pdg_id is not None and not self.reads_sign:
            # Leptons, pions, kaons and protons are tracks.
            given["charge"] = torch.isin(pdg_id.abs(), torch.tensor([11, 13, 211, 321, 2212], device=pt.device)).int()
        for name in self.needed.split(","):
            if name in given:
                given[name] = given[name].float() if given[name].is_floating_point() else given[name]
            elif name in self.optional:
                given[name] = torch.full_like(pt, math.nan)
            elif name != "":
                raise ValueError("this model needs the argument or column " + name.replace("pdgId", "pdg_id"))

        offsets = torch.tensor([0, pt.shape[0]], dtype=torch.int32, device=pt.device)
        # Only version 1 networks read the tracker's extent.
        extent = version_1.tracker_eta(eta, ~unlabelled, offsets)
        if tracker_eta is not None:
            extent.fill_(tracker_eta)
        batch = Batch(pt, eta, phi.float(), label, given, torch.zeros_like(label, dtype=torch.int32), offsets, extent)
        weights = (label == self.network.LV).float()
        queries = torch.nonzero(unlabelled & live).squeeze(1).int()
        if queries.shape[0] > 0:
            weights[queries] = self.network.weights(batch, queries)
        return weights


def export(model: str | Path, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a bundled model or a model file as TorchScript, which `torch.jit.load` opens without this package.

    Args:
        model: A bundled model's name, or a file from `train`.
        output: The file to write.
        overwrite: Replace it if it exists.

    Example:
        >>> pu.export("default", "exported.pt").name
        'exported.pt'
    """
    loaded = Model.load(model)
    require_new(output, overwrite)
    with atomic(output) as scratch:
        script.save(Standalone(loaded.network()), scratch, {"about.json": json.dumps(loaded.about)})
    return Path(output)
