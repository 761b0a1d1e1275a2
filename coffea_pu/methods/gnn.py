"""Weights from a graph network."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.formats import as_events
from coffea_pu.methods.calling import weighing
from coffea_pu.methods.puppi import Puppi
from coffea_pu.nn import inference
from coffea_pu.nn.devices import check_device, describe, find_device
from coffea_pu.nn.graph import Batch
from coffea_pu.nn.legacy import version_1
from coffea_pu.nn.model_file import Model
from coffea_pu.record.columns import COLUMNS
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array


@dataclass(frozen=True, repr=False)
class GNN:
    """Weights from a trained network. The file is read at once and travels with this object.

    Args:
        model: `"default"`, `"paper"`, `"default_0_2"` for the default of release 0.2.0, or a file from `train`.
        device: `"cpu"`, `"cuda"`, `"cuda:N"`, or `"auto"` for a GPU where there is one. It is looked up in the process
            that calls the method.
        for_met: Give the weights for MET, which may exceed 1. `met` and the commands ask for them by themselves.

    Example:
        >>> weights = pu.GNN()(events)
        >>> bool(ak.all((weights >= 0) & (weights <= 1)))
        True
    """

    FOR_MET: ClassVar[dict[str, Any]] = {"for_met": True}

    model: str | Path | Model = "default"
    device: str = "auto"
    for_met: bool = False
    stored: Model = field(init=False)

    def __post_init__(self) -> None:
        check_device(self.device)
        object.__setattr__(self, "stored", self.model if isinstance(self.model, Model) else Model.load(self.model))

    def __repr__(self) -> str:
        settings = f"model={str(self.model)!r}, device={self.device!r}" + ", for_met=True" * self.for_met
        return f"GNN({settings}, sha256={self.stored.sha256[:16]!r})"

    def deciding_settings(self) -> dict[str, Any]:
        """For `identity`: the model's bytes decide the weights, and not where they lie or run."""
        return {"sha256": self.stored.sha256[:16], "for_met": self.for_met}

    @property
    def about(self) -> dict[str, Any]:
        """The model's architecture, its features and how it was trained."""
        return self.stored.about

    def device_name(self) -> str:
        """The device that a call in this process runs on."""
        return describe(find_device(self.device))

    def met_tune(self, events: Events) -> Self:
        """The method that gives its MET."""
        return self._giving(for_met=True) if self.stored.has_met_weights else self

    def jet_tune(self) -> Self:
        """The method that gives its weights for jets."""
        return self._giving(for_met=False)

    def _giving(self, for_met: bool) -> Self:
        variant = copy(self)  # not `replace`, which would read the model's file again
        object.__setattr__(variant, "for_met", for_met)
        return variant

    @weighing
    def __call__(self, events: Events | ak.Array) -> ak.Array:
        events = as_events(events)
        # One pass gives both weights. Those that were not asked for wait with the events until they are.
        waiting = events.memo((GNN, self.stored.sha256, self.device), dict[bool, Array])
        if self.for_met not in waiting:
            seen = version_1.as_released(events) if self.stored.version_1 else events
            both = inference.predict(self.stored, network_inputs(seen, self.stored.columns), find_device(self.device))
            waiting[False], waiting[True] = both
        return events.flat.jagged(waiting.pop(self.for_met))


def network_inputs(events: Events, columns: Sequence[str]) -> Batch:
    """All that a network which reads these further columns is told about the events."""
    flat = events.flat
    core = {"pt": flat.pt, "eta": flat.eta, "phi": flat.phi, "label": events.label}
    further = {name: column(events, name) for name in columns}
    return inference.make_batch(core | further, flat.offsets, events.tracker_eta)


def _puppi(events: Events) -> Array:
    """From the labels alone, so that no verdict of the stored PUPPI reaches a network."""
    return events.flat_weights(
        Puppi(cuts=False, follow_tracker=True)(replace(events, flat=replace(events.flat, further={})))
    )


DERIVED = {"puppi": _puppi}
"""The columns that are computed from the others, and so after any masking."""


def column(events: Events, name: str) -> Array:
    if name in DERIVED:
        return DERIVED[name](events)
    values = events.flat.columns.get(name)
    if isinstance(values, np.ndarray):
        return values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
    if len(events.label) and not (name in COLUMNS and COLUMNS[name].optional):
        raise UserError(f"The network reads the particles' field {name!r}, which these events do not have as numbers")
    return np.full(len(events.label), np.nan, np.float32)
