"""The methods by the names that the commands know them by."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.methods.chs import CHS
from coffea_pu.methods.constituent_subtraction import ConstituentSubtraction
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.puppi import Puppi
from coffea_pu.methods.softkiller import SoftKiller
from coffea_pu.methods.stored_puppi import StoredPuppi


def named_methods(names: Iterable[str], model: str | Path | None = None, device: str = "auto") -> dict[str, Any]:
    """Each of these methods with its default settings."""
    makers: dict[str, Callable[[], Any]] = {
        "gnn": lambda: GNN(device=device) if model is None else GNN(model, device),
        "puppi": Puppi,
        "stored": StoredPuppi,
        "chs": CHS,
        "softkiller": SoftKiller,
        "subtraction": ConstituentSubtraction,
    }
    methods = {name: makers[name]() for name in names}
    if model is not None and "gnn" not in methods:
        raise UserError(f"The model {model} would not be used: add --method gnn")
    return methods
