"""Refusing input in which candidates that are no numbers are more than an accident.

CMS's samples hold a few, and the record gives each a pT of 0. Many mean that the file was written wrongly.
"""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from coffea_pu.errors import InputError, RefusedFile
from coffea_pu.formats.protocol import Format
from coffea_pu.io.branches import Columns, TreeColumns
from coffea_pu.record.events import Events

MOST_SHARE = 0.05
LEAST_EVENTS = 3
_BLOCK_EVENTS = 200
_ENTRIES: WeakKeyDictionary[Any, list[int]] = WeakKeyDictionary()
"""By open file, so that each of its chunks does not read all of it again."""


def _too_many(bad: int, events: int) -> bool:
    return bad >= LEAST_EVENTS and bad > MOST_SHARE * events


def check(source: str, entries: list[int], events: int) -> None:
    """`entries` are those of the events that hold one."""
    if _too_many(len(entries), events):
        raise RefusedFile(
            f"{source}: over {MOST_SHARE:.0%} of its {events} events hold a candidate that is NaN, infinite or stuck "
            f"at 65,504 GeV; the first is entry {entries[0]}. Mend what wrote them."
        )


def check_file(events: Events, columns: Columns, form: Format) -> None:
    """The verdict is the file's. All of it is read only if these events are above the limit themselves."""
    bad = np.flatnonzero(events.n_bad)
    if len(bad) <= MOST_SHARE * len(events):
        return
    if (tree := columns.tree) is None:
        check(columns.source, (bad if columns.entries is None else columns.entries[bad]).tolist(), len(events))
        return
    if tree.file not in _ENTRIES:
        _ENTRIES[tree.file] = _bad_entries(tree, columns.source, form)
    check(columns.source, _ENTRIES[tree.file], tree.num_entries)


def _bad_entries(tree: Any, source: str, form: Format) -> list[int]:
    """As far as is needed for the verdict."""
    entries: list[int] = []
    for start in range(0, tree.num_entries, _BLOCK_EVENTS):
        block = TreeColumns(tree, source, start, start + _BLOCK_EVENTS)
        try:
            events = form.read(block, False, tracker_eta=None, max_eta=None)
        except InputError:  # reported by the chunk that holds it
            continue
        entries += (start + np.flatnonzero(events.n_bad)).tolist()
        if _too_many(len(entries), tree.num_entries):
            break
    return entries
