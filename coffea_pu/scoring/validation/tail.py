"""The balanced events with the largest MET, by their numbers, so that someone can look at them."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from coffea_pu.credentials import public_address
from coffea_pu.record.events import NUMBERS, Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring.tables import Rows
from coffea_pu.scoring.validation.balance import TAIL, Imbalance

MOST_EVENTS = 50
Listed = dict[str, Any]


def find(events: Events, kept: Array, rows: Imbalance, methods: Collection[str], source: str) -> list[Listed]:
    """Those in which one of the `methods` has a MET above 50 GeV. `rows` are of the events in the mask `kept`."""
    mets = {name: rows.met(name) for name in rows.hadronic_met}
    largest = np.max([mets[name] for name in methods], axis=0)
    numbers = {name: getattr(events, name) for name in NUMBERS} | {"entry": events.entries}
    known = {name: values[kept] for name, values in numbers.items() if values is not None}
    return [
        {name: int(values[row]) for name, values in known.items()}
        | {
            "file": public_address(source),
            "kind": "dijet" if rows.dijet[row] else "Z",
            "largest": round(float(largest[row]), 1),
        }
        | {"met": {name: round(float(values[row]), 1) for name, values in mets.items()}}
        for row in np.flatnonzero(largest > TAIL)
    ]


def worst(listed: Iterable[Listed]) -> list[Listed]:
    return sorted(listed, key=lambda event: (-event["largest"], event["file"], event.get("entry", 0)))[:MOST_EVENTS]


def table(listed: list[Listed]) -> Rows:
    """The numbers are written as CMS's edmPickEvents.py takes them."""
    names = list(dict.fromkeys(name for event in listed for name in event["met"]))
    rows = [
        [
            ":".join(str(event[name]) for name in NUMBERS if name in event),
            event["kind"],
            *(f"{event['met'][name]:.0f}" if name in event["met"] else "" for name in names),
            event["file"].rpartition("/")[2],
            str(event.get("entry", "")),
        ]
        for event in listed
    ]
    return [["Run:block:event", "Kind", *names, "File", "Entry"], *rows]
