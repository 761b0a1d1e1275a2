"""The training of any architecture, label-free or supervised."""

import copy
import math
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.events import Array
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.puppi import Puppi
from coffea_pu.nn import inference, script
from coffea_pu.nn.model_file import ARCHITECTURES, Model, build
from coffea_pu.nn.network import Network
from coffea_pu.processor import PerEvent
from coffea_pu.running.fileset import Files, resolve
from coffea_pu.storage import require_new
from coffea_pu.training import losses
from coffea_pu.training.intake import Intake
from coffea_pu.training.store import Store
from coffea_pu.training.validation import describe, validate

HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 2000
BATCH_EVENTS, LEARNING_RATE = 4, 0.01
Loss = Callable[[Array, np.random.Generator], Tensor | None]


def train(
    files: Files,
    output: str | Path,
    *,
    architecture: str = "paper",
    supervised: bool = False,
    seed: int = 0,
    epochs: int | None = None,
    validation: Files | None = None,
    selection: PerEvent | Mapping[str, PerEvent] | None = None,
    golden_json: str | Path | None = None,
    device: str = "cpu",
    overwrite: bool = False,
    progress: bool = True,
) -> GNN:
    """Train."""
    if architecture not in ARCHITECTURES:
        raise UserError(f"Unknown architecture {architecture!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    require_new(output, overwrite)
    where, rng = inference.find_device(device), np.random.default_rng(seed)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build(ARCHITECTURES[architecture]).to(where)
    with closing(Store()) as store, script.one_thread():
        intake = Intake(store, supervised, selection, golden_json, progress)
        training = rng.permutation(intake.read(resolve(files)))
        if validation is None:
            held_out, training = np.split(training, [min(math.ceil(HELD_OUT_SHARE * len(training)), MAX_HELD_OUT)])
        else:
            held_out = np.array(intake.read(resolve(validation)))

        def loss(which: Array, rng: np.random.Generator) -> Tensor | None:
            events = store.get(which)
            question = losses.from_truth(events) if supervised else losses.masked(events, rng)
            return losses.cross_entropy(network, question, where)

        history = _fit(network, loss, training, held_out, epochs or 8, rng, progress)
        about: dict[str, Any] = {"supervised": supervised, "seed": seed, "held_out_loss": history}
        Model.of(network, ARCHITECTURES[architecture], about).save(output)
        about["validation"] = validate({"gnn": GNN(Path(output)), "puppi": Puppi()}, store, held_out)
        print(describe(about["validation"]))
    return GNN(Path(output))


def _fit(
    network: Network,
    loss: Loss,
    training: Array,
    held_out: Array,
    epochs: int,
    rng: np.random.Generator,
    progress: bool,
) -> list[float]:
    """Leave in `network` the epoch that did best on the held-out events, and return each epoch's loss on them."""
    steps = math.ceil(len(training) / BATCH_EVENTS)
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, fused=True)
    history: list[float] = []
    with tqdm(total=epochs * steps, desc="training", unit="step", disable=not progress) as bar:
        for epoch in range(epochs):
            for step, which in enumerate(np.array_split(rng.permutation(training), steps), epoch * steps):
                done = (step + 1) / (epochs * steps + 1)
                optimiser.param_groups[0]["lr"] = LEARNING_RATE * min(done / 0.03, 1 - done)
                if (value := loss(which, rng)) is not None:
                    optimiser.zero_grad()
                    value.backward()
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, foreach=True)
                    optimiser.step()
                bar.update()
            with torch.no_grad():
                same_masks = np.random.default_rng(0)
                values = (
                    loss(which, same_masks)
                    for which in np.array_split(held_out, math.ceil(len(held_out) / BATCH_EVENTS))
                )
                history.append(float(np.mean([float(value) for value in values if value is not None])))
            if history[-1] <= min(history):
                best = copy.deepcopy(network.state_dict())
            bar.set_postfix(held_out_loss=f"{history[-1]:.4f}")
    network.load_state_dict(best)
    return history
