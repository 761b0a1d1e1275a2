"""From files to a model file: any architecture, label-free or supervised."""

import math
import sys
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from coffea_pu.chunk_processor import PerEvent
from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import architectures, devices, script
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.running.fileset import Files, Input, identity, resolve
from coffea_pu.running.golden_json import GoldenJson
from coffea_pu.storage import require_new
from coffea_pu.training import objectives, verdict
from coffea_pu.training.fit import batches, fit, held_out_losses
from coffea_pu.training.intake import Intake
from coffea_pu.training.recipe import Recipe
from coffea_pu.training.store import Store
from coffea_pu.training.validation import kept_the_start, validate

HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 2000
MIN_BALANCED = 20


def train(
    files: Files | Events,
    output: str | Path,
    *,
    architecture: str | None = None,
    supervised: bool = False,
    balance: bool = False,
    start_from: str | Path | None = None,
    seed: int = 0,
    epochs: int | None = None,
    validation: Files | Events | None = None,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    golden_json: str | Path | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
) -> GNN:
    """Train a network, write it to `output`, and return it as a method.

    The returned method's `about["training"]` holds the recipe, the cutflow and a validation beside PUPPI.

    Args:
        files: Files, named as for `run`; or an event record.
        output: The model file.
        architecture: `"default"`, `"paper"`, `"slides"`, `"graphsage"`, or one that you registered.
        supervised: Learn from truth. Otherwise no generator particle's momentum and no generator weight is read.
        balance: Also learn from the momentum balance of Z(μμ) and dijet events.
        start_from: A bundled model's name or a model file to go on from. If the result is not better on the held-out
            events, the file holds the starting weights, and `about["training"]["not_better"]` says why.
        seed: On one kind of CPU, the same seed and files give the same model.
        epochs: Passes over the events: by default 8, and more for few events.
        validation: The files or events that choose the checkpoint; by default a tenth of the events.
        selection: As for `PileupProcessor`.
        golden_json: Keep only these runs and luminosity blocks.
        device: `"cpu"`, `"cuda"` or `"auto"`.
        overwrite: Replace the model file if it exists.
        progress: Show progress bars.

    Example:
        >>> gnn = pu.train("znunu.root", "mine.safetensors", architecture="paper", epochs=1, progress=False)
        >>> gnn.about["training"]["recipe"]["objectives"]
        ['masking']
    """
    if epochs is not None and epochs < 1:
        raise UserError(f"epochs must be at least 1, got {epochs}")
    start = None if start_from is None else Model.load(start_from)
    layout, network = _network(architecture, start, seed)
    recipe = Recipe.of(objectives.choose(network, supervised, balance), fine_tuning=start is not None)
    inputs, validation_inputs = _inputs(files, validation)
    cuts: dict[str, PerEvent] = {} if golden_json is None else {"golden JSON": GoldenJson.load(golden_json)}
    if selection is not None:
        cuts |= selection if isinstance(selection, Mapping) else {"selection": selection}
    place(network, devices.find_device(device), training=True)
    rng = np.random.default_rng(seed)
    require_new(output, overwrite)

    with closing(Store()) as store, script.one_thread():
        intake = Intake(store, network.columns, recipe.objectives, cuts, selection is not None, progress)
        training, cutflow = rng.permutation(intake.read(inputs)), dict(intake.cutflow)
        counts = "".join(f"\n  {cut}: {count}" for cut, count in cutflow.items())
        if balance and intake.n_balanced < MIN_BALANCED:
            raise UserError(
                f"Momentum balance needs at least {MIN_BALANCED} Z(μμ) or dijet events to train on.{counts}"
            )
        if validation_inputs is None:
            held_out, training = np.split(training, [min(math.ceil(HELD_OUT_SHARE * len(training)), MAX_HELD_OUT)])
        else:
            held_out = np.array(intake.read(validation_inputs))
        if not (len(training) and len(held_out)):
            raise UserError(f"Too few events are left to train and validate on.{counts}")
        epochs = epochs or int(np.clip(8000 // len(training), 8, 40))
        losses = [objectives.OBJECTIVES[name](network, recipe) for name in recipe.objectives]
        before = held_out_losses(losses[0], batches(store, held_out, recipe)) if start else np.empty(0)
        history = fit(network, losses, recipe, store, training, held_out, epochs, rng, progress)
        about: dict[str, Any] = {
            "supervised": supervised,
            "balance": balance,
            "started_from": start and {"sha256": start.sha256, "training": start.about["training"]},
            "recipe": asdict(recipe),
            "seed": seed,
            "epochs": epochs,
            "cutflow": cutflow,
            "events": len(training),
            "held_out_events": len(held_out),
            "held_out_loss": history,
        }
        methods = {"network": GNN(Model.of(network, layout, about), device)}
        if start is not None:
            methods["start"] = GNN(start, device)
            if recipe.objectives[0] == "decays":
                reason = verdict.by_balance(methods["network"], methods["start"], batches(store, held_out, recipe))
            else:
                reason = verdict.by_loss(held_out_losses(losses[0], batches(store, held_out, recipe)), before)
            about["not_better"] = reason
        checks = validate(methods, store, held_out)
    kept = methods["start" if about.get("not_better") else "network"]
    kept.stored.with_training(about | {"validation": checks}).save(output)
    if progress and about.get("not_better"):
        print(kept_the_start(about), file=sys.stderr)
    return GNN(Path(output))


def _network(architecture: str | None, start: Model | None, seed: int) -> tuple[dict[str, Any], Network]:
    layout = architectures.named(architecture or "default")
    if start is not None:
        if architecture and layout != start.architecture:
            raise UserError(f"The model to start from does not have the architecture {architecture!r}")
        return start.architecture, start.network()
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return layout, architectures.build(layout)


def _inputs(
    files: Files | Events, validation: Files | Events | None
) -> tuple[list[Input] | Events, list[Input] | Events | None]:
    training = files if isinstance(files, Events) else resolve(files)
    held_out = validation if validation is None or isinstance(validation, Events) else resolve(validation)
    if isinstance(training, list) and isinstance(held_out, list):
        trained_on = {identity(item.path) for item in training}
        for item in held_out:
            if identity(item.path) in trained_on:
                raise UserError(f"{item.path} is named for both training and validation")
    return training, held_out
