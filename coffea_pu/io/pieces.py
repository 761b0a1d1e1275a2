"""Cutting a range of entries, or a large chunk of NanoEvents, into pieces that fit in memory."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import awkward as ak
import numpy as np
from coffea.nanoevents import NanoEventsFactory
from coffea.nanoevents.util import key_to_tuple, tuple_to_key

from coffea_pu import private
from coffea_pu.io.branches import Columns, NanoColumns, TreeColumns
from coffea_pu.io.garbage import collected
from coffea_pu.record.particles import MAX_PARTICLES, Array

PARTICLES = 1_800_000
"""The most in a piece, which then takes about 0.5 GB. A basket of 500 events at pileup 80 stays whole."""

_EVENT_OVERHEAD = 100  # in particles, so that a piece of near-empty events stays bounded too


def edges(sizes: Array, basket_ends: Array, particles: int) -> list[int]:
    """Where the pieces of events of these sizes start, and the last one ends. They end with a basket if they can."""
    total = np.concatenate([[0], np.cumsum(sizes + _EVENT_OVERHEAD, dtype=np.int64)])
    found = [0]
    while (start := found[-1]) < len(sizes):
        stop = max(int(np.searchsorted(total, total[start] + particles, side="right")) - 1, start + 1)
        aligned = basket_ends[(basket_ends > (start + stop) // 2) & (basket_ends <= stop)]
        found.append(int(aligned[-1]) if len(aligned) and stop < len(sizes) else stop)
    return found


def pieces(nano: ak.Array, measure: Callable[[Columns], tuple[Array, Array]]) -> Iterator[ak.Array]:
    """The same events, a piece at a time. `measure` gives their sizes, and the entries at which baskets end.

    A slice of NanoEvents reads each branch for the whole chunk. So where the events are still as the file has them,
    each piece is made anew, for its own entries only.
    """
    if len(nano) * MAX_PARTICLES <= PARTICLES:
        yield nano
        return
    columns = NanoColumns(nano)
    cuts = []
    if (span := _span(nano, columns)) is not None:
        sizes, basket_ends = measure(TreeColumns(columns.tree, columns.source, *span))
        cuts = edges(sizes, basket_ends - span[0], PARTICLES)
    if len(cuts) == 2:
        yield nano
    elif span is not None and (index := _index(nano, *span)) is not None:
        for start, stop in pairwise(cuts):
            if len(chosen := index[(index >= start) & (index < stop)] - start):
                with collected():
                    piece = _placed(_remade(nano, span[0] + start, span[0] + stop), span[0] + start)
                    yield piece if len(chosen) == stop - start else piece[chosen]
                    del piece
    else:
        for start, stop in pairwise(edges(*measure(columns), PARTICLES)):
            yield _placed(nano[start:stop], None if columns.entries is None else columns.entries[start])


def _span(nano: ak.Array, columns: NanoColumns) -> tuple[int, int] | None:
    """The entries that coffea made these events of, if they are read on demand from a file that is still open."""
    factory = private.events_factory(nano)
    if factory is None or columns.tree is None:
        return None
    parts = private.factory_parts(factory)
    if not parts.reads_on_demand:
        return None
    _, _, entries = key_to_tuple(parts.partition_key)
    first, last = map(int, entries.split("-"))
    return first, last


def _index(nano: ak.Array, first: int, last: int) -> Array | None:
    """Which events of that range these are; None if they were reordered, or a field was changed."""
    index = np.arange(last - first)
    layout = nano.layout
    if layout.is_indexed and not layout.is_option:  # as after `nano[mask]`
        index, layout = np.asarray(layout.index), layout.content
    fresh = _remade(nano, first, last).layout
    same = layout.length == fresh.length and list(_buffers(layout)) == list(_buffers(fresh))
    return index if same and np.all(np.diff(index) > 0) else None


def _buffers(layout: Any) -> Iterator[Any]:
    """The layout's field names, and where each of its buffers comes from. One that was computed has no origin."""
    if layout.is_record:
        yield layout.fields
    # A list with offsets would read its branch to slice them into `starts`.
    for name in ("data", "starts" if isinstance(layout, ak.contents.ListArray) else "offsets", "index", "mask"):
        if (buffer := getattr(layout, name, None)) is not None:
            yield private.buffer_origin(buffer if name == "data" else buffer.data)
    for content in layout.contents if layout.is_record or layout.is_union else [getattr(layout, "content", None)]:
        if content is not None:
            yield from _buffers(content)


def _remade(nano: ak.Array, start: int, stop: int) -> ak.Array:
    parts = private.factory_parts(private.events_factory(nano))
    uuid, treename, _ = key_to_tuple(parts.partition_key)
    key = tuple_to_key((uuid, treename, f"{start}-{stop}"))
    return NanoEventsFactory(parts.schema, parts.mapping, key, mode="virtual").events()


def _placed(piece: ak.Array, start: int | None) -> ak.Array:
    """With its own entries in its metadata, which errors quote."""
    if start is None or not piece.layout.is_record:
        return piece
    parameters = piece.layout.parameters
    metadata = (parameters.get("metadata") or {}) | {"entrystart": int(start), "entrystop": int(start) + len(piece)}
    layout = piece.layout.copy(parameters=parameters | {"metadata": metadata})
    return ak.Array(layout, behavior=piece.behavior, attrs=piece.attrs)
