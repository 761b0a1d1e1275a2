"""Files and NanoEvents to the event record. No other code knows a branch name."""

from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError, UserError
from coffea_pu.events import Events
from coffea_pu.formats import completeness, delphes, miniaod, nanoaod
from coffea_pu.formats.arrays import from_arrays, no_events
from coffea_pu.formats.branches import Columns, NanoColumns, TreeColumns
from coffea_pu.formats.files import find_tree, open_file, split_tree
from coffea_pu.formats.protocol import Format
from coffea_pu.particles import Array

__all__ = ["FORMATS", "as_events", "from_arrays", "from_columns", "from_nanoevents", "no_events", "read"]

FORMATS: dict[str, Format] = {
    "MiniAOD": miniaod.FORMAT,
    "Delphes": delphes.FORMAT,
    "PFNano": nanoaod.FORMAT,
}
"""The first that detects a file reads it."""


def detect(columns: Columns) -> str:
    """The name of these branches' format."""
    for name, form in FORMATS.items():
        if form.detect(columns):
            return name
    raise InputError(
        f"{columns.source}: found the particles of none of these formats: {', '.join(FORMATS)}. "
        "For another format, build the events with coffea_pu.from_arrays."
    )


def from_columns(
    columns: Columns, *, truth: bool = True, tracker_eta: float | None = None, max_eta: float | None = None
) -> Events:
    """Find the format of these branches and read them."""
    if tracker_eta is not None and max_eta is not None and tracker_eta > max_eta:
        raise UserError(f"tracker_eta ({tracker_eta:g}) lies beyond max_eta ({max_eta:g}). Are the two swapped?")
    if not len(columns) and columns.tree is not None and not columns.tree.num_entries:
        return no_events()  # CMSSW makes a table's branches with the first event
    form = FORMATS[detect(columns)]
    return completeness.checked(form.read(columns, truth, tracker_eta=tracker_eta, max_eta=max_eta), columns, form)


def read(
    path: str | Path,
    entry_start: int | None = None,
    entry_stop: int | None = None,
    *,
    treename: str | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
) -> Events:
    """Read a MiniAOD, PFNano, scouting, Delphes or simulated file.

    Args:
        path: A path or an address, optionally with its tree: `f.root:Events`.
        entry_start: The first entry.
        entry_stop: The entry after the last.
        treename: The tree, if it is neither `Events` nor `Delphes`.
        tracker_eta: Where the tracker ends in |η|, in place of what the file shows.
        max_eta: Where the acceptance ends in |η|.

    Example:
        >>> len(pu.read("znunu.root", entry_stop=3))
        3
    """
    source, named = split_tree(str(path))
    _, tree = find_tree(open_file(source), source, treename or named)
    return from_columns(TreeColumns(tree, source, entry_start, entry_stop), tracker_eta=tracker_eta, max_eta=max_eta)


def from_nanoevents(nano: ak.Array, *, tracker_eta: float | None = None, max_eta: float | None = None) -> Events:
    """The event record of NanoEvents, or of a selection of them. An event that `ak.mask` hides is empty.

    Args:
        nano: Under `BaseSchema`, `PFNanoAODSchema`, `DelphesSchema` or `MiniAODSchema`.
        tracker_eta: Where the tracker ends in |η|, in place of what the file shows.
        max_eta: Where the acceptance ends in |η|.

    Example:
        >>> from coffea.nanoevents import BaseSchema, NanoEventsFactory
        >>> nano = NanoEventsFactory.from_root({"znunu.root": "Events"}, schemaclass=BaseSchema).events()
        >>> len(pu.from_nanoevents(nano[nano.event <= 4]))
        4
    """
    columns = NanoColumns(nano)
    present = columns.present
    events = from_columns(columns.masked(present), tracker_eta=tracker_eta, max_eta=max_eta)
    return events if present.all() else events.take(np.where(present, np.cumsum(present) - 1, -1))


def as_events(events: Events | ak.Array) -> Events:
    """The record itself, or that of NanoEvents."""
    if isinstance(events, Events):
        return events
    if isinstance(events, ak.Array) and events.ndim == 1 and events.fields:
        return from_nanoevents(events)
    raise UserError(
        f"Expected NanoEvents, or events from read, from_nanoevents or from_arrays, but got {type(events).__name__}"
    )


def generator_weights(columns: Columns) -> Array:
    """Each event's generator weight, or 1, without reading any particle."""
    weights = FORMATS[detect(columns)].weights(columns) if len(columns) else None
    return np.ones(len(columns)) if weights is None else weights.astype(np.float64)


def generated_sumw(columns: Columns) -> float | None:
    """These events' share of the generator weights that their file's `Runs` tree counted before any skim."""
    tree = columns.tree
    total = None if tree is None else nanoaod.runs_sumw(tree, columns.source)
    return None if total is None else total * (len(columns) / tree.num_entries if tree.num_entries else 1)


def luminosity_sections(columns: Columns) -> tuple[Array, Array]:
    """Each event's run and luminosity block."""
    return columns.flat("run"), columns.flat("luminosityBlock")


def survey(tree: Any, source: str) -> tuple[str, Array, Array]:
    """Check that a file is usable. Return its format, how many particles each event holds, and where baskets end."""
    columns = TreeColumns(tree, source, None, None)
    if not len(columns):
        return "PFNano", np.empty(0, np.int64), np.empty(0, np.int64)
    name = detect(columns)
    from_columns(TreeColumns(tree, source, 0, 0))  # no entry, but every branch that is needed
    leading, counters = FORMATS[name].sizes(columns)
    sizes = [columns.flat(counter) for counter in counters if counter in columns]
    if not sizes:  # the first events stand for all
        sizes = [np.full(len(columns), TreeColumns(tree, source, 0, 100).counts(leading).max())]
    return name, np.sum(sizes, axis=0), columns.basket_ends(leading)
