"""Writing a friend file, a block of rows at a time."""

from collections.abc import Iterable
from pathlib import Path

import awkward as ak
import uproot

from coffea_pu.formats.friends.columns import TREE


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
