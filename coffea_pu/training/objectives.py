"""The objectives by name, and which of them a training uses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.nn.network import Network
from coffea_pu.training import masking
from coffea_pu.training.balance import Balance
from coffea_pu.training.decays import Decays
from coffea_pu.training.fit import Objective
from coffea_pu.training.flow import Flow
from coffea_pu.training.recipe import Recipe

OBJECTIVES: dict[str, Callable[[Any, Recipe], Objective]] = {
    "masking": partial(masking.CrossEntropy, masking.masked),
    "decays": Decays,
    "balance": Balance,
    "origin": partial(masking.CrossEntropy, masking.origin),
    "flow": Flow,
}
_LABEL_FREE, _SUPERVISED = ("decays", "masking"), ("flow", "origin")


def choose(network: Network, supervised: bool, balance: bool) -> tuple[str, ...]:
    """The first chooses the checkpoint."""
    offered = [name for name in (_SUPERVISED if supervised else _LABEL_FREE) if name in network.objectives]
    if not network.objectives:
        raise UserError(
            "This model has the default architecture of format 1, which still runs but is no longer trained. "
            "Start from the bundled default instead."
        )
    if not offered:
        raise UserError(f"This architecture has no {'supervised' if supervised else 'label-free'} objective")
    if balance and "balance" not in network.objectives:
        raise UserError("Momentum balance trains only the default architecture")
    return (offered[0], "balance") if balance else (offered[0],)
