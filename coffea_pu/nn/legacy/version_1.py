"""Models of format 1: their architectures and tensors in today's terms, and the tracker's extent that they expect."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from coffea_pu.nn.architectures import PAPER_FEATURES, SLIDES_FEATURES
from coffea_pu.nn.graph import run_sums

_RENAMED = {"own": "root", "heard": "aggregated", "neutral_own": "neutral_root"}


def architecture(stored: Mapping[str, Any]) -> dict[str, Any]:
    settings = dict(stored)
    if settings["kind"] == "two_layers":
        settings["features"] = SLIDES_FEATURES if settings.pop("extra_features") else PAPER_FEATURES
    return settings


def tensor_name(stored: str) -> str:
    return ".".join(_RENAMED.get(part, part) for part in stored.split("."))


def tracker_eta(eta: Tensor, tracks: Tensor, offsets: Tensor) -> Tensor:
    """Where no extent is stated: 4 in an event with a track beyond 3.2, and otherwise 2.5."""
    return torch.where(run_sums((tracks & (eta.abs() > 3.2)).float(), offsets) > 0, 4.0, 2.5)
