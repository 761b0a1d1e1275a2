"""Freeing a chunk's arrays, which NanoEvents hold in reference cycles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_ALLOCATIONS = 50_000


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
        gc.collect(1)  # which starts the count anew
        yield
        gc.collect(1)
    finally:
        if raised:
            gc.set_threshold(first, *others)
