"""Weights, jets and MET, entry for entry with an input file, as a ROOT friend tree or as Parquet."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu.record.particles import Array

TREE = "Events"
SELECTED = "coffeaPU_selected"
BAD_CANDIDATES = "coffeaPU_badCandidates"
_COUNTS = ("nConstituents", "nElectrons", "nMuons")


def clashes(methods: Iterable[str]) -> list[str]:
    """The collections that two of these methods would share, as `a` and `aJet` do."""
    counts = Counter(name + suffix for name in methods for suffix in ("", "Jet", "MET"))
    return [name for name, count in counts.items() if count > 1]


def columns(method: str, weights: ak.Array, jets: ak.Array, met: ak.Array) -> dict[str, ak.Array]:
    """One method's columns. Names carry the method, so that none hides a branch of the input."""
    return {f"{method}_weight": weights} | _fields(f"{method}Jet", jets) | _fields(f"{method}MET", met)


def rows(selected: Mapping[str, Any], keep: Array, entries: Array | None) -> ak.Array:
    """One row an entry, from the columns of the events in the mask `keep`. The others get empty lists, 0 or NaN."""
    filled = {"entry": entries, SELECTED: keep}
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
            found[f"{name}{source}{way.title()}"] = objects[source][way][name]
    return {
        f"{prefix}_{name}": ak.values_astype(values, "int32" if name in _COUNTS else "float32")
        for name, values in found.items()
    }


def write_parquet(path: Path, chunks: Iterable[ak.Array]) -> None:
    import pyarrow.parquet  # which takes a while, and few jobs need

    tables = (ak.to_arrow_table(chunk, extensionarray=False) for chunk in chunks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema, compression="zstd", use_dictionary=False) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def write_root(path: Path, chunks: Iterable[ak.Array]) -> None:
    with uproot.recreate(path, compression=uproot.ZSTD(1)) as file:
        tree = None
        for chunk in chunks:
            branches = _grouped(chunk)
            if tree is None:
                tree = file.mktree(TREE, {name: ak.type(values).content for name, values in branches.items()})
            if len(chunk):
                tree.extend(branches)


def _grouped(chunk: ak.Array) -> dict[str, ak.Array]:
    """Jagged columns with one prefix as one collection, so that they share a counter as in NanoAOD."""
    flat, collections = {}, dict[str, dict[str, ak.Array]]()
    for name in chunk.fields:
        if chunk[name].ndim == 1:
            flat[name] = chunk[name]
        else:
            prefix, _, field = name.partition("_")
            collections.setdefault(prefix, {})[field] = chunk[name]
    return flat | {prefix: ak.zip(fields) for prefix, fields in collections.items()}


WRITERS = {"root": write_root, "parquet": write_parquet}
