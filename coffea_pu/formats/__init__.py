"""NanoAOD and Delphes, read and written. No other code knows a branch name."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np
import uproot

from coffea_pu.errors import InputError, UserError
from coffea_pu.events import Array, Events
from coffea_pu.formats import delphes, nanoaod
from coffea_pu.formats.arrays import from_arrays, no_events
from coffea_pu.formats.columns import Columns, NanoColumns, TreeColumns, reading

__all__ = ["BRANCHES", "from_arrays", "from_columns", "from_nanoevents", "no_events", "read"]

TREE_NAMES = ("Events", "Delphes")
BRANCHES = (*nanoaod.BRANCHES, *delphes.BRANCHES)
"""Patterns that cover every branch that a reader may ask for."""


def open_file(source: str) -> Any:
    """Open a ROOT file, by its path or by a `root://` or `https://` address."""
    if source.startswith("root://") and find_spec("fsspec_xrootd") is None:
        raise UserError(f'{source}: reading over XRootD needs an extra. In the source folder: pip install ".[xrootd]"')
    if "://" not in source:
        if not Path(source).is_file():
            raise InputError(f"{source}: {'is a folder, not a file' if Path(source).is_dir() else 'no such file'}")
        with reading(source, "it"), Path(source).open("rb") as stream:
            if stream.read(4) != b"root":
                raise InputError(f"{source}: not a ROOT file. Give a PFNano, Delphes or simulated .root file.")
    with reading(source, "it"):
        # As a dict, so that a colon in the name is not taken for an object path.
        file = uproot.open({source: None})
        if file.file.source.num_bytes < file.file.fEND:
            size = f"{file.file.source.num_bytes} of {file.file.fEND} bytes"
            raise InputError(f"{source}: the file is cut short ({size}). Copy or produce it again.")
        return file


def find_tree(file: Any, source: str, treename: str | None = None) -> tuple[str, Any]:
    """The name of the file's TTree or RNTuple of events, and the tree itself."""
    with reading(source, "its tree"):
        trees = file.keys(filter_classname=["TTree", "*RNTuple"], cycle=False)
        wanted = [treename.strip("/")] if treename else TREE_NAMES
        for name in wanted:
            if name in trees:
                return name, file[name]
    raise InputError(f"{source}: no tree named {' or '.join(wanted)}; it has {', '.join(trees) or 'no tree'}")


def from_columns(
    columns: Columns, *, truth: bool = True, tracker_eta: float | None = None, max_eta: float | None = None
) -> Events:
    """Find the format of these branches and read them."""
    if tracker_eta is not None and max_eta is not None and tracker_eta > max_eta:
        raise UserError(f"tracker_eta ({tracker_eta:g}) lies beyond max_eta ({max_eta:g}). Are the two swapped?")
    if delphes.is_delphes(columns):
        return delphes.read(columns, truth, tracker_eta=tracker_eta, max_eta=max_eta)
    if nanoaod.is_nanoaod(columns):
        return nanoaod.read(columns, truth, tracker_eta=tracker_eta, max_eta=max_eta)
    raise InputError(
        f"{columns.source}: found neither PFNano's PFCands nor Delphes' particle-flow branches. "
        "For another format, build the events with coffea_pu.from_arrays."
    )


def read(
    path: str | Path,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    *,
    treename: str | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
) -> Events:
    """Read a PFNano, scouting, Delphes or simulated file, or a range of its entries.

    `tracker_eta` and `max_eta` override where the tracker and the acceptance end in |η|.
    """
    _, tree = find_tree(open_file(str(path)), str(path), treename)
    columns = TreeColumns(tree, str(path), entry_start, entry_stop)
    return from_columns(columns, tracker_eta=tracker_eta, max_eta=max_eta)


def from_nanoevents(nano: ak.Array, *, tracker_eta: float | None = None, max_eta: float | None = None) -> Events:
    """The event record of NanoEvents, or of a selection of them: `BaseSchema`, `PFNanoAODSchema` or `DelphesSchema`."""
    return from_columns(NanoColumns(nano), tracker_eta=tracker_eta, max_eta=max_eta)


def generator_weights(columns: Columns) -> Array | None:
    """The generator weights, if the file has them, without reading any particle."""
    return columns.event_weights(columns.first(delphes.WEIGHT) or nanoaod.WEIGHT)


def luminosity_sections(columns: Columns) -> tuple[Array, Array]:
    """Each event's run and luminosity block."""
    return columns.flat("run"), columns.flat("luminosityBlock")


def event_sizes(tree: Any, source: str) -> tuple[Array, Array]:
    """Check that a file is usable. Return how many particles each event holds, and where the baskets end."""
    from_columns(TreeColumns(tree, source, 0, 0))  # no entry, but every branch that is needed
    columns = TreeColumns(tree, source, None, None)
    counters = [columns.flat(name) for name in (*nanoaod.COUNTERS, *delphes.COUNTERS) if name in columns]
    leading = columns.first(*nanoaod.LEADING_BRANCHES, *delphes.LEADING_BRANCHES)
    assert leading is not None
    if not counters:  # the first events stand for all
        counters = [np.full(tree.num_entries, TreeColumns(tree, source, 0, 100).counts(leading).max(initial=0))]
    return np.sum(counters, axis=0), columns.basket_ends(leading)
