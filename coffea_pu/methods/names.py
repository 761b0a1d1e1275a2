"""The methods by the names that the commands know them by."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.methods.chs import CHS
from coffea_pu.methods.constituent_subtraction import ConstituentSubtraction
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.puppi import Puppi
from coffea_pu.methods.softkiller import SoftKiller
from coffea_pu.methods.stored_puppi import StoredPuppi

_CLASSES: dict[str, Callable[..., Any]] = {
    "gnn": GNN,
    "puppi": Puppi,
    "stored": StoredPuppi,
    "chs": CHS,
    "softkiller": SoftKiller,
    "subtraction": ConstituentSubtraction,
}


def named_methods(
    names: Iterable[str], model: str | Path | Sequence[str | Path] | None = None, device: str = "auto"
) -> dict[str, Any]:
    """Each of these methods with its default settings. With several models, `gnn` is one method for each."""
    models = list(dict.fromkeys([model] if isinstance(model, str | Path) else model or []))
    methods: dict[str, Any] = {}
    for name in dict.fromkeys(names):
        if name not in _CLASSES:
            raise UserError(f"Unknown method {name!r}. Choose from: {', '.join(_CLASSES)}.")
        if name != "gnn":
            methods[name] = _CLASSES[name]()
        elif len(models) < 2:
            methods[name] = GNN(models[0], device) if models else GNN(device=device)
        else:
            methods |= {each: GNN(path, device) for each, path in zip(_model_names(models), models, strict=True)}
    if models and not any(isinstance(method, GNN) for method in methods.values()):
        raise UserError(f"The model {models[0]} would not be used: add --method gnn")
    return methods


def _model_names(models: Sequence[str | Path]) -> list[str]:
    """Such as `gnnPaper`: letters and digits only, since they become branch names. Equal ones get their number."""
    names = ["gnn" + re.sub("[^A-Za-z0-9]", "", Path(model).stem.title()) for model in models]
    distinct = len(set(names)) == len(names)
    return names if distinct else [f"{name}N{number}" for number, name in enumerate(names, 1)]


def name_of(method: Any) -> str:
    """The commands' name for a method of this class, or else its own."""
    known = {maker: name for name, maker in _CLASSES.items()}
    return known.get(type(method)) or getattr(method, "__name__", type(method).__name__)
