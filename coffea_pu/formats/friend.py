"""Weights, jets and MET, entry for entry with an input file, as a ROOT friend tree or as Parquet."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak
import pyarrow.parquet
import uproot

TREE = "Events"


def columns(method: str, weights: ak.Array, jets: ak.Array, met: ak.Array) -> dict[str, ak.Array]:
    """One method's columns. Names carry the method, so that none hides a branch of the input."""
    return {
        f"{method}_weight": weights,
        **{f"{method}Jet_{field}": ak.values_astype(jets[field], "float32") for field in jets.fields},
        **{f"{method}MET_{field}": ak.values_astype(met[field], "float32") for field in met.fields},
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
            prefix, _, field = name.rpartition("_")
            collections.setdefault(prefix, {})[field] = chunk[name]
    return flat | {prefix: ak.zip(fields) for prefix, fields in collections.items()}


WRITERS = {"root": write_root, "parquet": write_parquet}
