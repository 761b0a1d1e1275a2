"""Freeing a chunk's arrays and a closed file's tree, which NanoEvents and uproot hold in reference cycles."""

import gc
import math
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_ALLOCATIONS = 50_000
_GROWTH_BYTES = 100_000_000
_lowest_bytes = math.inf
"""The least memory that this process has held after a block, since the last full collection."""


@contextmanager
def collected() -> Iterator[None]:
    """Collect what the block has made and dropped.

    A full collection would search the million objects of the libraries, for half a second. With a high threshold the
    block's objects stay in the young generations, and only those are searched.
    """
    first, *others = gc.get_threshold()
    if raised := 0 < first < _ALLOCATIONS:
        gc.set_threshold(_ALLOCATIONS, *others)
    try:
        _collect_young()  # which starts the count anew
        yield
        _collect_young()
        _collect_all_if_grown()
    finally:
        if raised:
            gc.set_threshold(first, *others)


def _collect_young() -> None:
    gc.collect(0)  # on early releases of Python 3.14, the next call may pass over the youngest objects
    gc.collect(1)


def _collect_all_if_grown() -> None:
    """Garbage that has grown old is found only by a full collection. Python's own may come a gigabyte too late."""
    global _lowest_bytes
    process = psutil.Process()
    if process.memory_info().rss > _lowest_bytes + _GROWTH_BYTES:
        gc.collect()
        _lowest_bytes = math.inf
    _lowest_bytes = min(_lowest_bytes, process.memory_info().rss)
