"""Models of format 1: their architectures and tensors in today's terms, and the inputs that they expect."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from coffea_pu.nn.architectures import PAPER_FEATURES, SLIDES_FEATURES
from coffea_pu.nn.graph import run_sums
from coffea_pu.record.columns import VERSION_1_LABEL
from coffea_pu.record.labels import UNLABELLED

if TYPE_CHECKING:
    from coffea_pu.record.events import Events

_RENAMED = {"own": "root", "heard": "aggregated", "neutral_own": "neutral_root"}


def architecture(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if settings["kind"] == "two_layers" and "extra_features" in settings:
        settings["features"] = SLIDES_FEATURES if settings.pop("extra_features") else PAPER_FEATURES
    return settings


def tensor_name(stored: str) -> str:
    return ".".join(_RENAMED.get(part, part) for part in stored.split("."))


def tracker_eta(eta: Tensor, tracks: Tensor, offsets: Tensor) -> Tensor:
    """Where no extent is stated: 4 in an event with a track beyond 3.2, and otherwise 2.5."""
    return torch.where(run_sums((tracks & (eta.abs() > 3.2)).float(), offsets) > 0, 4.0, 2.5)


def as_released(events: "Events") -> "Events":
    """The events with the labels and the tracker's extent that a network of format 1 was released with."""
    flat = events.flat
    tracks = (flat.charge != 0) & (flat.pt > 0)
    if VERSION_1_LABEL in flat.further:
        events = replace(events, label=np.where(tracks, flat.further[VERSION_1_LABEL], np.int8(UNLABELLED)))
    if "tracker_eta" in events.estimated and len(events):
        extent = tracker_eta(torch.tensor(flat.eta), torch.tensor(tracks), torch.tensor(flat.offsets))
        events = replace(events, tracker_eta=extent.double().numpy())
    return events


class ExportedLabels(nn.Module):
    """In an export, `labelV1` takes the place of `label` wherever it is given and is not NaN."""

    def __init__(self) -> None:
        super().__init__()
        self.column = VERSION_1_LABEL  # TorchScript sees no globals

    def forward(self, label: Tensor, columns: dict[str, Tensor]) -> Tensor:
        if self.column not in columns:
            return label
        released = columns[self.column].float()
        return torch.where(released.isnan(), label.float(), released).long()


def reference_inputs(label: np.ndarray[Any, Any]) -> dict[str, np.ndarray[Any, Any]]:
    """The further inputs of an export, for made-up events with these labels."""
    return {VERSION_1_LABEL: label.astype(np.float32)}
