"""A model as a TorchScript file that needs nothing but torch."""

import json
import math
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from coffea_pu.kernels.neighbours import Array
from coffea_pu.nn import script
from coffea_pu.nn.export.standalone import Standalone
from coffea_pu.nn.features import FEATURES
from coffea_pu.nn.model_file import Model
from coffea_pu.record.columns import COLUMNS


class WithOptionalArguments(nn.Module):
    """Without `counts`, the particles are one event."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.standalone = Standalone(model)
        network = self.standalone.network
        self.needed = ",".join(network.columns)  # as text, because TorchScript cannot type an empty list
        self.reads_sign = any(FEATURES[name].reads_sign for name in network.features.names)
        self.optional = [name for name, column in COLUMNS.items() if column.optional]

    def forward(
        self,
        pt: Tensor,
        eta: Tensor,
        phi: Tensor,
        label: Tensor,
        pdg_id: Tensor | None = None,
        tracker_eta: float | Tensor | None = None,
        charge: Tensor | None = None,
        puppi: Tensor | None = None,
        dz: Tensor | None = None,
        columns: dict[str, Tensor] | None = None,
        counts: Tensor | None = None,
        pdgId: Tensor | None = None,
        labelV1: Tensor | None = None,
    ) -> Tensor:
        pt = pt.float()
        given: dict[str, Tensor] = {} if columns is None else columns.copy()
        names = ["pdgId", "pdgId", "charge", "puppi", "dz", "labelV1"]
        for name, values in zip(names, [pdg_id, pdgId, charge, puppi, dz, labelV1]):  # noqa: B905
            if values is not None:
                given[name] = values
        if "charge" not in given and "pdgId" in given and not self.reads_sign:
            tracks = torch.tensor([11, 13, 211, 321, 2212], device=pt.device)  # leptons, pions, kaons and protons
            given["charge"] = torch.isin(given["pdgId"].abs(), tracks).int()
        for name in self.needed.split(","):
            if name in given:
                given[name] = given[name].float() if given[name].is_floating_point() else given[name]
            elif name in self.optional:
                given[name] = torch.full_like(pt, math.nan)
            elif name != "":
                raise ValueError("this model needs the argument or column " + name.replace("pdgId", "pdg_id"))
        for values in [pt, eta, phi, label] + list(given.values()):  # noqa: RUF005
            if values.dim() != 1 or values.shape[0] != pt.shape[0]:
                raise ValueError("the particles' arrays must be one-dimensional, and of one length")

        sizes = torch.tensor([pt.shape[0]], device=pt.device) if counts is None else counts.long()
        extent = torch.full_like(sizes, math.nan, dtype=torch.float32)
        if isinstance(tracker_eta, Tensor):
            extent.copy_(tracker_eta)
        elif tracker_eta is not None:
            extent.fill_(tracker_eta)
        return self.standalone(pt, eta.float(), phi, label, given, sizes, extent)


def write(model: Model, example: Mapping[str, Array], path: Path) -> list[str]:
    """Returns the names of the file's inputs, which are all of `example`."""
    script.save(WithOptionalArguments(model), path, {"about.json": json.dumps(model.about)})
    return list(example)
