"""The optimisation: Adam on small batches, keeping the epoch that does best on held-out events."""

import copy
import math
from typing import Protocol

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.events import Array
from coffea_pu.nn.network import Network

_WARM_UP = 0.03


class Objective(Protocol):
    batch_events: int

    @property
    def network(self) -> Network: ...

    def __call__(self, which: Array, rng: np.random.Generator) -> Tensor | None:
        """The loss on these events of the store, or None if they have nothing to teach."""


def fit(
    objective: Objective,
    training: Array,
    held_out: Array,
    epochs: int,
    rate: float,
    rng: np.random.Generator,
    progress: bool,
) -> list[float]:
    """Train the objective's network in place, and return each epoch's loss on the held-out events."""
    network, steps = objective.network, math.ceil(len(training) / objective.batch_events)
    optimiser = torch.optim.Adam(network.parameters(), rate, fused=True)
    history: list[float] = []
    with tqdm(total=epochs * steps, desc="training", unit="step", disable=not progress) as bar:
        for epoch in range(epochs):
            for step, which in enumerate(np.array_split(rng.permutation(training), steps), epoch * steps):
                done = (step + 1) / (epochs * steps + 1)
                optimiser.param_groups[0]["lr"] = rate * min(done / _WARM_UP, 1 - done)
                if (loss := objective(which, rng)) is not None:
                    optimiser.zero_grad()
                    loss.backward()
                    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0, error_if_nonfinite=True, foreach=True)
                    optimiser.step()
                bar.update()
            history.append(_held_out_loss(objective, held_out))
            if history[-1] <= min(history):
                best = copy.deepcopy(network.state_dict())
            bar.set_postfix(held_out_loss=f"{history[-1]:.4f}")
    network.load_state_dict(best)
    return history


@torch.no_grad()
def _held_out_loss(objective: Objective, held_out: Array) -> float:
    same_masks = np.random.default_rng(0)
    batches = np.array_split(held_out, math.ceil(len(held_out) / objective.batch_events))
    losses = [float(loss) for which in batches if (loss := objective(which, same_masks)) is not None]
    if not losses:
        raise UserError("The events hold too few labelled particles to learn from")
    return float(np.mean(losses))
