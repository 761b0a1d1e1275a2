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
from coffea_pu.nn.model_file import Model
from coffea_pu.record.columns import COLUMNS


class WithNamedArguments(nn.Module):
    """The call of a TorchScript file. It is the same for every network, so what only some read may be left out."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.standalone = Standalone(model)
        self.needed = ["charge", *self.standalone.network.columns]
        self.optional = [name for name, column in COLUMNS.items() if column.optional]

    def forward(
        self,
        pt: Tensor,
        eta: Tensor,
        phi: Tensor,
        label: Tensor,
        counts: Tensor,
        charge: Tensor,
        pdgId: Tensor | None = None,
        dz: Tensor | None = None,
        puppi: Tensor | None = None,
        labelV1: Tensor | None = None,
        tracker_eta: float | Tensor | None = None,
        columns: dict[str, Tensor] | None = None,
        fromPV: Tensor | None = None,
        pvAssocQuality: Tensor | None = None,
        dxy: Tensor | None = None,
        for_met: bool = False,
    ) -> Tensor:
        pt = pt.float()
        given: dict[str, Tensor] = {} if columns is None else columns.copy()
        given["charge"] = charge
        named = {"pdgId": pdgId, "dz": dz, "puppi": puppi, "labelV1": labelV1}
        named.update({"fromPV": fromPV, "pvAssocQuality": pvAssocQuality, "dxy": dxy})
        for name, values in named.items():
            if values is not None:
                given[name] = values
        for name in self.needed:
            if name in given:
                given[name] = given[name].float() if given[name].is_floating_point() else given[name]
            elif name in self.optional:
                given[name] = torch.full_like(pt, math.nan)
            else:
                raise ValueError("this model needs the argument or column " + name)
        for values in [pt, eta, phi, label] + list(given.values()):  # noqa: RUF005
            if values.dim() != 1 or values.shape[0] != pt.shape[0]:
                raise ValueError("the particles' arrays must be one-dimensional, and of one length")

        extent = torch.full_like(counts, math.nan, dtype=torch.float32)
        if isinstance(tracker_eta, Tensor):
            extent.copy_(tracker_eta)
        elif tracker_eta is not None:
            extent.fill_(tracker_eta)
        return self.standalone(pt, eta.float(), phi, label, given, counts.long(), extent)[int(for_met)]


def write(model: Model, example: Mapping[str, Array], path: Path) -> list[str]:
    """Returns the names of the file's inputs, which are all of `example`."""
    script.save(WithNamedArguments(model), path, {"about.json": json.dumps(model.about)})
    return list(example)
