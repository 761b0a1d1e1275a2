"""Weights from a graph network."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.events import Events
from coffea_pu.methods.puppi import Puppi
from coffea_pu.nn import inference
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.network import needs_puppi


@dataclass(frozen=True, repr=False)
class GNN:
    """A trained network: a bundled one by name, or a file from `coffea-pu train`.

    The file is read at once and travels with this object. `device` is looked up in the process that calls it:
    `"auto"` takes a GPU where there is one.
    """

    model: str | Path | Model = "default"
    device: str = "auto"
    stored: Model = field(init=False)

    def __post_init__(self) -> None:
        inference.check_device(self.device)
        object.__setattr__(self, "stored", self.model if isinstance(self.model, Model) else Model.load(self.model))

    def __repr__(self) -> str:
        return f"GNN(model={str(self.model)!r}, device={self.device!r}, sha256={self.stored.sha256[:16]!r})"

    @property
    def about(self) -> dict[str, Any]:
        """The model's architecture, its features and how it was trained."""
        return self.stored.about

    def device_name(self) -> str:
        """The device that a call in this process runs on."""
        return inference.describe(inference.find_device(self.device))

    def __call__(self, events: Events) -> ak.Array:
        batch = network_inputs(events, self.about["features"])
        return events.weights_from(inference.predict(self.stored, batch, inference.find_device(self.device)))


def network_inputs(events: Events, features: list[str]) -> Batch:
    """All that a network with these features is told about the events."""
    flat, puppi = events.flat, np.empty(0, np.float32)
    if needs_puppi(features):
        puppi = events.flat_weights(Puppi(cuts=False)(events))
    columns = (flat.pt, flat.eta, flat.phi, events.label, flat.charge, flat.pdg_id, puppi)
    return inference.make_batch(columns, flat.offsets, events.tracker_eta)
