"""The two stages of a training: the weights for jets, and then those for MET. Each is judged on its own."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from coffea_pu.methods.gnn import GNN
from coffea_pu.nn import devices
from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.model_file import Model
from coffea_pu.nn.native import place
from coffea_pu.nn.network import Network
from coffea_pu.physics import balanced
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import MIN_ENTRIES, Resamples
from coffea_pu.scoring.recoil import error_at_equal_response
from coffea_pu.training import objectives, verdict
from coffea_pu.training.data import Data
from coffea_pu.training.fit import fit, held_out_losses, train_only
from coffea_pu.training.objectives.recoil import KNOWN, Known, Recoil
from coffea_pu.training.recipe import Recipe
from coffea_pu.training.validation import compare

_READ_EVENTS = 100


class Candidate(NamedTuple):
    """What a stage has made."""

    method: GNN
    about: dict[str, Any]
    not_better: str | None
    """Why the weights from before the stage are kept."""


@dataclass(frozen=True)
class Stages:
    data: Data
    layout: Mapping[str, Any]
    epochs: int | None
    device: str
    rng: np.random.Generator
    progress: bool

    def _method(self, network: Network) -> GNN:
        return GNN(Model.of(network, self.layout, {}), self.device)

    def for_jets(self, network: Network, names: tuple[str, ...], start: GNN | None, rate: float | None) -> Candidate:
        data, recipe = self.data, Recipe.of(names, fine_tuning=start is not None).at_rate(rate)
        place(network, devices.find_device(self.device), training=True)
        train_only(network, met=False)
        epochs = self.epochs or recipe.epochs(len(data.training), start is not None)
        batches = partial(data.batches, recipe.batch_events, network.columns)
        losses = [objectives.build(name, network, recipe, data.pool) for name in recipe.objectives]
        first = objectives.build(recipe.objectives[0], network, recipe, data.held_out_pool)

        def held_out_loss() -> Array:
            return held_out_losses(first, batches(data.held_out))

        before = held_out_loss() if start else np.empty(0)
        history = fit(network, losses, recipe, batches, data.training, held_out_loss, epochs, self.rng, self.progress)
        trained, not_better = self._method(network), None
        if start is not None and names[0] in ("decays", "mixing"):
            moves = verdict.jet_moves(trained, start, data.store.whole(data.held_out, _READ_EVENTS))
            not_better = verdict.by_physics(compare({verdict.NETWORK: trained, verdict.START: start}, data), moves)
        elif start is not None:
            not_better = verdict.by_loss(held_out_loss(), before)
        return Candidate(trained, {"recipe": asdict(recipe), "epochs": epochs, "held_out_loss": history}, not_better)

    def for_met(self, start: GNN, supervised: bool, rate: float | None) -> Candidate | None:
        """None if the network has no weights for MET, or if too few events have a known recoil."""
        if not start.stored.has_met_weights:
            return None
        data, recipe = self.data, Recipe.for_met("true_recoil" if supervised else "z_recoil").at_rate(rate)
        training, held_out = (rows if supervised else self._z_events(rows) for rows in (data.training, data.held_out))
        if min(len(training), len(held_out)) < MIN_ENTRIES:
            return None
        network, known = start.stored.network(), KNOWN[recipe.objectives[0]]
        place(network, devices.find_device(self.device), training=True)
        train_only(network, met=True)
        epochs = self.epochs or recipe.met_epochs(len(training))
        batches = partial(data.batches, recipe.batch_events, network.columns)
        resamples = Resamples.of(np.ones(len(held_out)))
        # A response that is known only to a fifth would drown the few percent that a tuning gains.
        noise = 3 * float(parallel_and_perpendicular(*_recoils(start, known, batches(held_out)))[1].std())

        def errors(method: GNN) -> Array:
            return error_at_equal_response(*_recoils(method, known, batches(held_out)), resamples, resolution=noise)

        def held_out_loss() -> Array:
            return errors(self._method(network))[:1]

        assert isinstance(network, Cascade)
        loss = Recoil(known, network, recipe, start)
        loss.standardise_once(batches(training))
        history = fit(network, [loss], recipe, batches, training, held_out_loss, epochs, self.rng, self.progress)
        trained = self._method(network)
        if supervised:
            not_better = verdict.judge({"true recoil": paired.gain(errors(trained), errors(start))})
        else:  # the embedding's CHS is no reference for weights that stand in for lost particles
            not_better = verdict.by_physics(compare({verdict.NETWORK: trained, verdict.START: start}, data, False), {})
        about = {"recipe": asdict(recipe), "epochs": epochs, "held_out_loss": history, "recoil_events": len(training)}
        return Candidate(trained, about, not_better)

    def _z_events(self, rows: Array) -> Array:
        is_z = [
            events.flat.total(events.flat.further[balanced.ROLE] == balanced.Z_MUON) > 0
            for events in self.data.batches(_READ_EVENTS, (), rows)
        ]
        return rows[np.concatenate(is_z)]


def _recoils(method: GNN, known: Callable[[Events], Known], batches: Iterable[Events]) -> tuple[Array, Array]:
    """What the method sees, and what is known."""
    seen, true = [], []
    for events, recoil, _ in map(known, batches):
        seen.append(-missing(events.flat, events.flat_weights(method.met_tune(events)(events))))
        true.append(recoil)
    return np.concatenate(seen), np.concatenate(true)
