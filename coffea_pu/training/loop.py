"""From files to a model file: any architecture, label-free or supervised."""

import math
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coffea_pu.errors import UserError
from coffea_pu.events import Array
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.puppi import Puppi
from coffea_pu.nn import inference, script
from coffea_pu.nn.context import Context
from coffea_pu.nn.model_file import ARCHITECTURES, Model, build
from coffea_pu.nn.network import Network
from coffea_pu.processor import PerEvent
from coffea_pu.running.fileset import Files, identity, resolve
from coffea_pu.storage import require_new
from coffea_pu.training.fit import Objective, fit
from coffea_pu.training.intake import Intake
from coffea_pu.training.leave_one_out import LeaveOneOut
from coffea_pu.training.losses import Masking
from coffea_pu.training.store import Store
from coffea_pu.training.validation import validate

HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 2000
LEARNING_RATE, FINE_TUNING_RATE = 0.01, 0.001
MIN_BALANCED = 20


def train(
    files: Files,
    output: str | Path,
    *,
    architecture: str | None = None,
    supervised: bool = False,
    balance: bool = False,
    start_from: str | Path | None = None,
    seed: int = 0,
    epochs: int | None = None,
    validation: Files | None = None,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    golden_json: str | Path | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
) -> GNN:
    """Train a network on any supported files, write it to `output`, and return it as a method.

    Unless `supervised`, no truth branch is opened. `architecture` is `"default"`, `"paper"`, `"slides"` or
    `"graphsage"`. With `balance` the network also learns from the momentum balance of Z(μμ) and dijet events. The
    checkpoint is chosen on the `validation` files, or on a tenth of the events. The returned method's
    `about["training"]` holds the cutflow and a validation beside PUPPI. On a CPU, a seed repeats exactly.
    """
    if epochs is not None and epochs < 1:
        raise UserError(f"epochs must be at least 1, got {epochs}")
    start = None if start_from is None else Model.load(start_from)
    layout, network = _network(architecture, start, seed)
    if balance and not isinstance(network, Context):
        raise UserError("Momentum balance trains a part that only the default architecture has")
    inputs, others = resolve(files), None if validation is None else resolve(validation)
    trained_on = {identity(item.path) for item in inputs}
    for item in others or ():
        if identity(item.path) in trained_on:
            raise UserError(f"{item.path} is named for both training and validation")
    where, rng = inference.find_device(device), np.random.default_rng(seed)
    require_new(output, overwrite)

    with closing(Store()) as store, script.one_thread():
        intake = Intake(store, supervised, selection, golden_json, progress)
        training, cutflow = rng.permutation(intake.read(inputs)), dict(intake.cutflow)
        if others is None:
            held_out, training = np.split(training, [min(math.ceil(HELD_OUT_SHARE * len(training)), MAX_HELD_OUT)])
        else:
            held_out = np.array(intake.read(others))
        _require_events(store, training, held_out, balance, cutflow)
        epochs = epochs or int(np.clip(8000 // len(training), 8, 40))
        network.to(where)
        objective: Objective = (
            LeaveOneOut(network, store, supervised, balance)
            if isinstance(network, Context)
            else Masking(network, store, supervised)
        )
        history = fit(
            objective, training, held_out, epochs, FINE_TUNING_RATE if start else LEARNING_RATE, rng, progress
        )
        about = {
            "supervised": supervised,
            "balance": balance,
            "started_from": start and {"sha256": start.sha256, "training": start.about["training"]},
            "seed": seed,
            "epochs": epochs,
            "cutflow": cutflow,
            "events": len(training),
            "held_out_events": len(held_out),
            "held_out_loss": history,
        }
        methods: dict[str, Any] = {"network": GNN(Model.of(network, layout, about), device)}
        checks = validate(methods | {"PUPPI": Puppi(), "PUPPI, no cuts": Puppi(cuts=False)}, store, held_out)
    Model.of(network, layout, about | {"validation": checks}).save(output)
    return GNN(Path(output))


def _network(architecture: str | None, start: Model | None, seed: int) -> tuple[dict[str, Any], Network]:
    if architecture not in (None, *ARCHITECTURES):
        raise UserError(f"Unknown architecture {architecture!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    layout = ARCHITECTURES[architecture or "default"]
    if start is not None:
        if architecture and layout != start.about["architecture"]:
            raise UserError(f"The model to start from does not have the architecture {architecture!r}")
        return start.about["architecture"], start.network()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return layout, build(layout)


def _require_events(store: Store, training: Array, held_out: Array, balance: bool, cutflow: dict[str, int]) -> None:
    counts = "".join(f"\n  {cut}: {count}" for cut, count in cutflow.items())
    if not (len(training) and len(held_out)):
        raise UserError(f"Too few events are left to train and validate on.{counts}")
    if balance and store.index["balanced"][training].sum() < MIN_BALANCED:
        raise UserError(f"Momentum balance needs at least {MIN_BALANCED} Z(μμ) or dijet events to train on.{counts}")
