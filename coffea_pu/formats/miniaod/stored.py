"""CMS's own jets and METs, for the event record."""

from collections.abc import Mapping
from functools import partial

import awkward as ak

from coffea_pu.formats import cms
from coffea_pu.formats.miniaod.interpretation import PRESENT
from coffea_pu.formats.miniaod.products import latest
from coffea_pu.formats.miniaod.tables import JETS, METS
from coffea_pu.io.branches import Columns, NanoColumns, TreeColumns
from coffea_pu.io.files import reading
from coffea_pu.record.on_demand import OnDemand
from coffea_pu.record.particles import Array, Particles

_METS = {f"{prefix}{name}": product for name, product in METS.items() for prefix in ("Raw", "")}
_PRODUCTS = JETS | _METS
_FOUR_MOMENTUM = ("pt", "eta", "phi", "mass")

BRANCHES = tuple(f"{product}*{PRESENT}" for product in (JETS | METS).values())
FIELDS = tuple(f"{name}_{field}" for name in _PRODUCTS for field in _FOUR_MOMENTUM)


def _branch(columns: Columns, name: str) -> str | None:
    product = latest(columns.names, _PRODUCTS[name])
    return product and columns.first(product.removesuffix(".obj") + PRESENT)


def _has(columns: Columns, name: str) -> bool:
    if isinstance(columns, TreeColumns):
        return _branch(columns, name) is not None
    return name in columns.names or f"{name}_pt" in columns.names


def _named(columns: Columns, name: str) -> Columns:
    """Columns in which this collection has NanoAOD's names, as NanoEvents have already."""
    if not isinstance(columns, TreeColumns):
        return columns
    start, stop = columns.bounds
    with reading(columns.source, name):
        branch = columns.branch(_branch(columns, name) or name)
        collections = branch.array(entry_start=start, entry_stop=stop, array_cache=None)
    return NanoColumns(ak.with_parameter(collections, "metadata", {"filename": columns.source}), columns.entries)


def _met(columns: Columns, name: str) -> Array:
    return cms.stored_met(_named(columns, name), name)


def _jets(columns: Columns, name: str) -> Particles:
    return _named(columns, name).particles({field: f"{name}_{field}" for field in _FOUR_MOMENTUM}, charge=0, pdgId=0)


def met(columns: Columns) -> Mapping[str, Array]:
    return OnDemand([name for name in _METS if _has(columns, name)], partial(_met, columns))


def jets(columns: Columns) -> Mapping[str, Particles]:
    return OnDemand([name for name in JETS if _has(columns, name)], partial(_jets, columns))
