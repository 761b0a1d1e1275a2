"""The objectives by name, and which of them a training uses."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.nn.network import Network
from coffea_pu.physics.balanced import CANDIDATES
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.training.fit import Objective
from coffea_pu.training.intake import FORWARD, listed
from coffea_pu.training.objectives import masking
from coffea_pu.training.objectives.balance import Balance
from coffea_pu.training.objectives.decays import Decays
from coffea_pu.training.objectives.flow import Flow
from coffea_pu.training.objectives.mixing import Mixing
from coffea_pu.training.recipe import Recipe

MIN_BALANCED = 20
_ALONE: dict[str, Callable[[Any, Recipe], Objective]] = {
    "masking": partial(masking.CrossEntropy, masking.masked),
    "decays": Decays,
    "balance": Balance,
    "origin": partial(masking.CrossEntropy, masking.origin),
    "flow": Flow,
}
_LABEL_FREE, _SUPERVISED = ("decays", "masking"), ("flow", "origin")


def build(name: str, network: Any, recipe: Recipe, pool: PileupPool | None) -> Objective:
    if name == "mixing" and pool is not None:
        return Mixing(network, recipe, pool)
    return _ALONE[name](network, recipe)


def basic(network: Network, supervised: bool, balance: bool, mixing: bool) -> str:
    """The objective that any events offer this network, once it is known to take the others that were asked for."""
    offered = [name for name in (_SUPERVISED if supervised else _LABEL_FREE) if name in network.objectives]
    if not network.objectives:
        raise UserError(
            "This model has the default architecture of format 1, which still runs but is no longer trained. "
            "Start from the bundled default instead."
        )
    if not offered:
        raise UserError(f"This architecture has no {'supervised' if supervised else 'label-free'} objective")
    if mixing and supervised:
        raise UserError("Event mixing trains only without truth")
    for name, asked in {"balance": balance, "mixing": mixing}.items():
        if asked and name not in network.objectives:
            raise UserError(f"This architecture does not declare the objective {name!r}, as the default one does")
    return offered[0]


def choose(
    network: Network, basic: str, balance: bool | None, mixing: bool, cutflow: Mapping[str, int]
) -> tuple[str, ...]:
    """Every signal that the events offer and that helps. The first chooses the checkpoint."""
    enough = sum(cutflow[cut] for cut in CANDIDATES) >= MIN_BALANCED
    if balance and not enough:
        raise UserError(
            f"Momentum balance needs at least {MIN_BALANCED} Z(μμ) or dijet events to train on.{listed(cutflow)}"
        )
    if balance is None:  # where tracks cover every particle, it only adds noise to what they teach
        balance = basic == "decays" and "balance" in network.objectives and enough and cutflow[FORWARD] >= MIN_BALANCED
    return ("mixing" if mixing else basic, *["balance"] * balance)
