"""The columns of a friend file. They follow NanoAOD's rules: a collection's columns share a prefix and a counter."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.record.events import NUMBERS
from coffea_pu.record.particles import Array

TREE = "Events"
ENTRY = "entry"
FLAGS = "coffeaPU"
SELECTED = f"{FLAGS}_selected"
BAD_CANDIDATES = f"{FLAGS}_badCandidates"
JET, MET = "Jet", "MET"
"""After a method's name, these name its collections."""

_SOURCES = {"MET_UnclusteredEnergy": "Unclustered"}  # NanoAOD's names, where they are not coffea's
_NUMBER_TYPES = (np.uint32, np.uint32, np.uint64)


def clashes(methods: Iterable[str]) -> list[str]:
    """The names that these methods would use twice, as `a` and `aJet` do. NanoAOD's counters and offsets count too."""
    taken = Counter([ENTRY, *NUMBERS, FLAGS])
    for name in methods:
        taken.update([name + MET, *(mark + name + suffix for mark in ("", "n", "o") for suffix in ("", JET))])
    return [name for name, count in taken.items() if count > 1]


def of_method(name: str, weights: ak.Array | None, jets: ak.Array, met: ak.Array) -> dict[str, ak.Array]:
    """One method's columns. Names carry the method, so that none hides a branch of the input."""
    per_particle = {} if weights is None else {f"{name}_weight": weights}
    return per_particle | _fields(name + JET, jets) | _fields(name + MET, met)


def numbers(known: Mapping[str, Any], entries: Array) -> dict[str, Array]:
    """Each row's entry and numbers. An input that lacks them gets run 0, block 0, and its entry as the event."""
    stand_ins = (np.zeros(len(entries)), np.zeros(len(entries)), entries)
    found = zip(NUMBERS, stand_ins, _NUMBER_TYPES, strict=True)
    return {ENTRY: entries} | {name: known.get(name, other).astype(dtype) for name, other, dtype in found}


def rows(numbered: Mapping[str, Array], selected: Mapping[str, Any], keep: Array) -> ak.Array:
    """One row an entry, from the columns of the events in the mask `keep`. The others get empty lists, 0 or NaN."""
    filled = {**numbered, SELECTED: keep}
    for name, values in selected.items():
        values = ak.Array(values)
        if keep.all():
            filled[name] = values
        elif values.ndim > 1:
            counts = np.zeros(len(keep), np.int64)
            counts[keep] = ak.num(values)
            filled[name] = ak.unflatten(ak.flatten(values), counts)
        else:
            values = values.to_numpy()
            filled[name] = spread = np.full(len(keep), np.nan if values.dtype.kind == "f" else 0, values.dtype)
            spread[keep] = values
    return ak.Array(filled)


def _fields(prefix: str, objects: ak.Array) -> dict[str, ak.Array]:
    """In single precision. A variation gives what it changes, as `ptJESUp`."""
    found = {name: objects[name] for name in objects.fields if not objects[name].fields}
    varied = ("pt", "mass") if "mass" in found else ("pt", "phi")
    for source in [name for name in objects.fields if name not in found]:
        for way, name in product(objects[source].fields, varied):
            found[f"{name}{_SOURCES.get(source, source).replace('_', '')}{way.title()}"] = objects[source][way][name]
    return {f"{prefix}_{name}": _single(values) for name, values in found.items()}


def _single(values: ak.Array) -> ak.Array:
    is_float = ak.ravel(values[:0]).to_numpy().dtype.kind == "f"
    return ak.values_astype(values, "float32" if is_float else "int32")
