"""One file a network class, and the named architectures: a class with its settings."""

from collections.abc import Mapping
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.nn.architectures.cascade import Cascade
from coffea_pu.nn.architectures.two_layers import TwoLayers
from coffea_pu.nn.features import WHERE_TO_DEFINE
from coffea_pu.nn.legacy.context import Context
from coffea_pu.nn.network import Network

KINDS: dict[str, type[Network]] = {"cascade": Cascade, "two_layers": TwoLayers, "context": Context}
PAPER_FEATURES = ["log_pt", "is_pu", "is_lv", "is_unlabelled"]
SLIDES_FEATURES = [*PAPER_FEATURES, "track_charge", "puppi_weight"]
_PAPER = {"kind": "two_layers", "features": PAPER_FEATURES, "layer": "gated", "radius": 0.4, "width": 20, "mean": False}
_SLIDES = _PAPER | {"features": SLIDES_FEATURES, "radius": 0.8, "mean": True}
ARCHITECTURES: dict[str, dict[str, Any]] = {
    "default": {
        "kind": "cascade",
        "features": [
            "bounded_log_pt",
            "is_photon",
            "is_loose",
            "dz_closeness",
            "log_dz",
            "centred_abs_eta",
            "is_lepton",
            "in_other_fit",
            "nearest_to_lv",
            "fits_its_vertex",
            "log_dxy",
        ],
        "radii": [0.8, 0.3, 0.7],
        "widths": [32, 48],
        "rounds": 2,
        "gate": [0.2, 0.4],
        "negligible": [0.06, 0.11],
        "floor": [50.0, 150.0],
        "doubt": 0.4,
        "lepton_pt": 10.0,
        "met": {"radius": 0.4, "widths": [24, 16], "gate": [0.15, 0.25], "soft_pt": 40.0},
    },
    "paper": _PAPER,
    "slides": _SLIDES,
    "graphsage": _SLIDES | {"layer": "sage"},
}


def register_architecture(name: str, network: type[Network] | str, **settings: Any) -> None:
    """Name a network for `train(architecture=name)`.

    Args:
        name: The architecture's name.
        network: A subclass of `Network`, or the name of an architecture to vary.
        settings: The class's arguments, or those that differ. The model file stores them, so they must suit JSON.

    Example:
        >>> pu.extend.register_architecture("wide_paper", "paper", width=40)
    """
    if isinstance(network, str):
        architecture = named(network) | settings
    else:
        architecture = {"kind": f"{network.__module__}.{network.__qualname__}", **settings}
        KINDS[architecture["kind"]] = network
    if ARCHITECTURES.setdefault(name, architecture) != architecture:
        raise UserError(f"The architecture {name!r} is already defined otherwise. Choose another name.")


def named(name: str) -> dict[str, Any]:
    if name not in ARCHITECTURES:
        raise UserError(f"Unknown architecture {name!r}. Choose from: {', '.join(ARCHITECTURES)}.")
    return ARCHITECTURES[name]


def build(architecture: Mapping[str, Any]) -> Network:
    """A network with fresh weights."""
    settings = dict(architecture)
    if (kind := settings.pop("kind")) not in KINDS:
        raise UserError(f"The network {kind!r} is not defined. {WHERE_TO_DEFINE}")
    return KINDS[kind](**settings)
