"""The methods by the names that the commands know them by."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.formats.friends.columns import clashes
from coffea_pu.methods.chs import CHS
from coffea_pu.methods.constituent_subtraction import ConstituentSubtraction
from coffea_pu.methods.gnn import GNN
from coffea_pu.methods.hybrid import Hybrid
from coffea_pu.methods.puppi import Puppi, Region
from coffea_pu.methods.puppi_tracks import TrackRules
from coffea_pu.methods.softkiller import SoftKiller
from coffea_pu.methods.stored_puppi import StoredPuppi

_BY_NAME: dict[str, Callable[..., Any]] = {
    "gnn": GNN,
    "puppi": Puppi,
    "puppiV15": Puppi.cms_v15,
    "stored": StoredPuppi,
    "chs": CHS,
    "softkiller": SoftKiller,
    "subtraction": ConstituentSubtraction,
}
CLASSES: dict[str, Any] = {
    each.__name__: each for each in (*_BY_NAME.values(), Hybrid, Region, TrackRules) if isinstance(each, type)
}
"""The methods and their parts, by the names in a stored identity."""


def named_methods(
    names: Iterable[str], model: str | Path | Sequence[str | Path] | None = None, device: str = "auto"
) -> dict[str, Any]:
    """Each of these methods with its default settings. With several models, `gnn` is one method for each."""
    models = list(dict.fromkeys([model] if isinstance(model, str | Path) else model or []))
    methods: dict[str, Any] = {}
    for name in dict.fromkeys(names):
        if name not in _BY_NAME:
            raise UserError(f"Unknown method {name!r}. Choose from: {', '.join(_BY_NAME)}.")
        if name != "gnn":
            methods[name] = _BY_NAME[name]()
        elif len(models) < 2:
            methods[name] = GNN(models[0], device) if models else GNN(device=device)
        else:
            methods |= {each: GNN(path, device) for each, path in zip(_model_names(models), models, strict=True)}
    if models and not any(isinstance(method, GNN) for method in methods.values()):
        raise UserError(f"The model {models[0]} would not be used: add --method gnn")
    return methods


def _model_names(models: Sequence[str | Path]) -> list[str]:
    """Such as `gnnPaper`: letters and digits only, since they become branch names. Ones that clash get their number."""
    names = ["gnn" + re.sub("[^A-Za-z0-9]", "", Path(model).stem.title()) for model in models]
    return [f"{name}N{number}" for number, name in enumerate(names, 1)] if clashes(names) else names


def name_of(method: Any) -> str:
    """The commands' name for a method of this class, or else its own."""
    known = {maker: name for name, maker in _BY_NAME.items()}
    return known.get(type(method)) or getattr(method, "__name__", type(method).__name__)


def former_defaults() -> dict[str, Any]:
    """The methods that `Puppi()` and `GNN()` once were, each by how it is asked for now."""
    return {
        "Puppi.cms_v15(), or --method puppiV15": Puppi.cms_v15(),
        'GNN("default_0_2"), or --model default_0_2': GNN("default_0_2"),
    }


def model_files(method: Any) -> list[str | Path]:
    """The files that a method's networks were loaded from."""
    if isinstance(method, Hybrid):
        return model_files(method.gnn) + model_files(method.puppi)
    return [method.model] if isinstance(method, GNN) and isinstance(method.model, str | Path) else []
