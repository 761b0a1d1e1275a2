"""Per-particle pileup mitigation for coffea. Names are imported on first use, so that start-up stays quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from coffea_pu import extend as extend
    from coffea_pu import plots as plots
    from coffea_pu.attaching import attach as attach
    from coffea_pu.commands.calibrate import calibrate as calibrate
    from coffea_pu.commands.demo import demo as demo
    from coffea_pu.commands.run import plot as plot
    from coffea_pu.commands.run import run as run
    from coffea_pu.commands.tune import tune_hybrid as tune_hybrid
    from coffea_pu.commands.tune import tune_puppi as tune_puppi
    from coffea_pu.commands.validate import validate as validate
    from coffea_pu.commands.weights import write_weights as write_weights
    from coffea_pu.errors import InputError as InputError
    from coffea_pu.errors import UserError as UserError
    from coffea_pu.executors.clusters import cluster as cluster
    from coffea_pu.formats import from_arrays as from_arrays
    from coffea_pu.formats import from_nanoevents as from_nanoevents
    from coffea_pu.formats import read as read
    from coffea_pu.formats.miniaod.schema import MiniAODSchema as MiniAODSchema
    from coffea_pu.methods.chs import CHS as CHS
    from coffea_pu.methods.constituent_subtraction import ConstituentSubtraction as ConstituentSubtraction
    from coffea_pu.methods.gnn import GNN as GNN
    from coffea_pu.methods.hybrid import Hybrid as Hybrid
    from coffea_pu.methods.puppi import Puppi as Puppi
    from coffea_pu.methods.puppi import Region as Region
    from coffea_pu.methods.pyg import to_pyg as to_pyg
    from coffea_pu.methods.softkiller import SoftKiller as SoftKiller
    from coffea_pu.methods.stored_puppi import StoredPuppi as StoredPuppi
    from coffea_pu.nn.export import export as export
    from coffea_pu.objects import jets as jets
    from coffea_pu.objects import met as met
    from coffea_pu.physics.isolation import isolation as isolation
    from coffea_pu.processor import PileupProcessor as PileupProcessor
    from coffea_pu.record.events import Events as Events
    from coffea_pu.record.labels import LV as LV
    from coffea_pu.record.labels import PU as PU
    from coffea_pu.record.labels import UNLABELLED as UNLABELLED
    from coffea_pu.scoring.results import Results as Results
    from coffea_pu.scoring.scores import median_and_width as median_and_width
    from coffea_pu.simulation.sample import simulate as simulate
    from coffea_pu.training.loop import train as train

__version__ = "0.3.0"
_MODULES = ("extend", "plots")
_HOMES = {
    "CHS": "methods.chs",
    "ConstituentSubtraction": "methods.constituent_subtraction",
    "Events": "record.events",
    "GNN": "methods.gnn",
    "Hybrid": "methods.hybrid",
    "InputError": "errors",
    "LV": "record.labels",
    "MiniAODSchema": "formats.miniaod.schema",
    "PU": "record.labels",
    "PileupProcessor": "processor",
    "Puppi": "methods.puppi",
    "Region": "methods.puppi",
    "Results": "scoring.results",
    "SoftKiller": "methods.softkiller",
    "StoredPuppi": "methods.stored_puppi",
    "UNLABELLED": "record.labels",
    "UserError": "errors",
    "attach": "attaching",
    "calibrate": "commands.calibrate",
    "cluster": "executors.clusters",
    "demo": "commands.demo",
    "export": "nn.export",
    "from_arrays": "formats",
    "from_nanoevents": "formats",
    "isolation": "physics.isolation",
    "jets": "objects",
    "median_and_width": "scoring.scores",
    "met": "objects",
    "plot": "commands.run",
    "read": "formats",
    "run": "commands.run",
    "simulate": "simulation.sample",
    "to_pyg": "methods.pyg",
    "train": "training.loop",
    "tune_hybrid": "commands.tune",
    "tune_puppi": "commands.tune",
    "validate": "commands.validate",
    "write_weights": "commands.weights",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"coffea_pu.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'coffea_pu' has no attribute {name!r}")
    return getattr(import_module(f"coffea_pu.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES]
