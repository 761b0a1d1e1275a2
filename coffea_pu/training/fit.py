"""The optimisation, and the choice of the epoch that does best on held-out events."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext

import numpy as np
import torch
from torch import Tensor
from tqdm.auto import tqdm

from coffea_pu.errors import UserError
from coffea_pu.nn.gpu.arithmetic import deterministic, full_precision
from coffea_pu.nn.network import Network
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.training.recipe import Recipe

Objective = Callable[[Events, np.random.Generator], Tensor | None]
"""The loss on a batch of events, or None if they have nothing to teach."""


def train_only(network: Network, met: bool) -> None:
    """Fix all parameters but those of the weights for MET, or but those of the weights for jets."""
    for name, parameter in network.named_parameters():
        parameter.requires_grad_(name.startswith("met.") == met)


class Optimiser:
    """Adam, and Muon where the recipe asks for it, over a known number of steps."""

    def __init__(self, network: Network, recipe: Recipe, steps: int) -> None:
        self._parameters = [parameter for parameter in network.parameters() if parameter.requires_grad]
        self._recipe, self._steps, self._step = recipe, steps, 0
        hidden = [p for p in self._parameters if recipe.muon_rate and p.ndim == 2 and min(p.shape) > 1]
        rest = [p for p in self._parameters if not any(p is other for other in hidden)]
        self._rates: dict[torch.optim.Optimizer, float] = {torch.optim.Adam(rest, fused=True): recipe.learning_rate}
        if hidden:
            self._rates[torch.optim.Muon(hidden, weight_decay=0.01)] = recipe.muon_rate

    def step(self, loss: Tensor | None) -> None:
        self._step += 1
        if loss is None:
            return
        done = self._step / (self._steps + 1)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0, error_if_nonfinite=True, foreach=True)
        for optimiser, rate in self._rates.items():
            optimiser.param_groups[0]["lr"] = rate * min(done / self._recipe.warm_up, 1 - done)
            optimiser.step()
            optimiser.zero_grad()


def fit(
    network: Network,
    objectives: Sequence[Objective],
    recipe: Recipe,
    batches: Callable[[Array], Iterator[Events]],
    training: Array,
    held_out_loss: Callable[[], Array],
    epochs: int,
    rng: np.random.Generator,
    progress: bool,
) -> list[float]:
    """Train the network in place on the objectives' sum, and return each epoch's held-out loss."""
    steps = math.ceil(len(training) / recipe.batch_events)
    optimiser, history = Optimiser(network, recipe, epochs * steps), list[float]()
    with (
        full_precision(),
        deterministic() if next(network.parameters()).is_cuda else nullcontext(),
        tqdm(total=epochs * steps, desc="training", unit="step", disable=not progress) as bar,
    ):
        for _ in range(epochs):
            for events in batches(rng.permutation(training)):
                losses = [loss for objective in objectives if (loss := objective(events, rng)) is not None]
                optimiser.step(torch.stack(losses).sum() if losses else None)
                bar.update()
            history.append(float(held_out_loss().mean()))
            if not any(earlier < history[-1] for earlier in history):  # also where the loss is unknown
                best = copy.deepcopy(network.state_dict())
            bar.set_postfix(held_out_loss=f"{history[-1]:.4f}")
    network.load_state_dict(best)
    return history


@torch.no_grad()
def held_out_losses(objective: Objective, held_out: Iterator[Events]) -> Array:
    same_masks = np.random.default_rng(0)
    with full_precision():
        losses = [float(loss) for events in held_out if (loss := objective(events, same_masks)) is not None]
    if not losses:
        raise UserError("The events hold too few labelled particles to learn from")
    return np.array(losses)
