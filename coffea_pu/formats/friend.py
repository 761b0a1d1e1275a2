"""Weights, jets and MET, entry for entry with an input file, as a ROOT friend tree or as Parquet."""

from collections.abc import Iterable
from itertools import product
from pathlib import Path

import awkward as ak
import pyarrow.parquet
import uproot

TREE = "Events"
_COUNTS = ("nConstituents", "nElectrons", "nMuons")


def columns(method: str, weights: ak.Array, jets: ak.Array, met: ak.Array) -> dict[str, ak.Array]:
    """One method's columns. Names carry the method, so that none hides a branch of the input."""
    return {f"{method}_weight": weights} | _fields(f"{method}Jet", jets) | _fields(f"{method}MET", met)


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
