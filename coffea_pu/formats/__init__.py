"""Files and NanoEvents to the event record. No other code knows a branch name."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import awkward as ak
import numpy as np

from coffea_pu.errors import InputError, UserError
from coffea_pu.formats import bad_candidates, completeness, delphes, miniaod, nanoaod
from coffea_pu.formats.arrays import from_arrays, no_events
from coffea_pu.formats.protocol import Format
from coffea_pu.io import lazy
from coffea_pu.io.branches import Columns, NanoColumns, TreeColumns
from coffea_pu.io.files import find_tree, open_file, split_tree
from coffea_pu.record.events import Events, is_data
from coffea_pu.record.particles import Array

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
    events = form.read(columns, truth, tracker_eta=tracker_eta, max_eta=max_eta)
    bad_candidates.check_file(events, columns, form)
    identified: dict[str, Any] = identify(columns)
    return completeness.checked(replace(events, entries=columns.entries, **identified), columns, form)


def identify(columns: Columns) -> dict[str, Any]:
    """The events' numbers and `is_data`, as fields of the record, without reading any particle."""
    form = FORMATS[detect(columns)]
    numbers = form.numbers(columns)
    return numbers | {"is_data": is_data(numbers.get("run"), form.simulated(columns))}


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

    On dask-awkward the record is lazy, and so are the weights, jets and MET made of it; `compute()` gives the record.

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
    if lazy.is_lazy(nano):
        read = partial(from_nanoevents, tracker_eta=tracker_eta, max_eta=max_eta)
        return cast(Events, lazy.LazyEvents(lazy_branches(nano, {}), read))
    columns = NanoColumns(nano)
    present = columns.present
    events = from_columns(columns.masked(present), tracker_eta=tracker_eta, max_eta=max_eta)
    return events if present.all() else events.take(np.where(present, np.cumsum(present) - 1, -1))


def lazy_branches(nano: Any, further: Mapping[str, Callable[[Any], Any]], stored: bool = False) -> Any:
    """dask-awkward NanoEvents, checked, and cut down to the branches of their format and these further fields."""
    none = NanoColumns(lazy.without_events(nano))
    from_columns(none)
    form = FORMATS[detect(none)]
    return lazy.project(nano, form.branches + form.stored * stored, further)


def as_events(events: Events | ak.Array) -> Events:
    """The record itself, or that of NanoEvents."""
    if isinstance(events, Events):
        return events
    if lazy.is_lazy(events):
        raise UserError("This takes no events on dask. Compute them first: pu.from_nanoevents(nano).compute()")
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


def survey(tree: Any, source: str) -> tuple[str, Array, Array]:
    """Check that a file is usable. Return its format, how many particles each event holds, and where baskets end."""
    columns = TreeColumns(tree, source, None, None)
    if not len(columns):
        return "PFNano", np.empty(0, np.int64), np.empty(0, np.int64)
    name = detect(columns)
    from_columns(TreeColumns(tree, source, 0, 0))  # no entry, but every branch that is needed
    return name, *measure(columns)


def measure(columns: Columns) -> tuple[Array, Array]:
    """About how many particles each event holds, the generator's included; and the entries at which baskets end."""
    leading, counters = FORMATS[detect(columns)].sizes(columns)
    if not isinstance(columns, TreeColumns):
        return ak.to_numpy(ak.fill_none(ak.num(columns[leading]), 0)), np.empty(0, np.int64)
    if counted := [columns.flat(counter) for counter in counters if counter in columns]:
        return np.sum(counted, axis=0), columns.basket_ends(leading)
    first = TreeColumns(columns.tree, columns.source, 0, 100)  # which stand for all
    return np.full(len(columns), first.counts(leading).max()), columns.basket_ends(leading)
