"""The rows of a sample's balanced events, gathered from any number of chunks in bounded memory."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from coffea_pu.record.particles import Array
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.rows import joined
from coffea_pu.scoring.validation.survey import Survey
from coffea_pu.scoring.validation.tail import Listed

MOST_ROWS = 50_000
"""Of Z events, and of dijets. Scoring takes about 2 kB a row, and this many give errors of a few per mille."""

_KINDS = {"Z events": False, "dijets": True}
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)  # Fibonacci hashing


def _take(rows: Imbalance, index: Array) -> Imbalance:
    def take(column: Any) -> Any:
        return {name: take(each) for name, each in column.items()} if isinstance(column, Mapping) else column[index]

    return Imbalance(**take(vars(rows)))


def _lots(rows: Imbalance) -> Array:
    """A random number for each row, from its own digits, so that no choice depends on the chunks or their order."""
    digits = (rows.z_pt + rows.axis_pt[:, 0]).astype(np.float32).view(np.uint32)
    return digits.astype(np.uint64) * _SCRAMBLE


@dataclass
class Gathered:
    """Past `MOST_ROWS` of a kind, a random choice of them stands for all."""

    cutflow: Counter[str] = field(default_factory=Counter)
    survey: Survey = field(default_factory=dict)
    tail: list[Listed] = field(default_factory=list)
    _parts: list[Imbalance] = field(default_factory=list)
    _held: int = 0
    _seen: Counter[bool] = field(default_factory=Counter)

    def add(self, rows: Imbalance) -> None:
        # A chunk without balanced events may lack the stored weights for want of particles.
        if len(rows.z) or not self._parts:
            self._parts = [*self._parts, rows] if self._held else [rows]
        self._held += len(rows.z)
        self._seen.update({dijet: int(np.sum(rows.dijet == dijet)) for dijet in _KINDS.values()})
        if self._held > 4 * MOST_ROWS:
            self._parts = [self._chosen()]
            self._held = len(self._parts[0].z)

    def _chosen(self) -> Imbalance:
        rows = joined(self._parts)
        order = np.argsort(_lots(rows), kind="stable")
        return _take(rows, np.concatenate([order[rows.dijet[order] == dijet][:MOST_ROWS] for dijet in _KINDS.values()]))

    def rows(self) -> Imbalance:
        """Each weighted up by the rows that it stands for."""
        rows = self._chosen()
        of_z, of_dijets = (max(self._seen[dijet] / MOST_ROWS, 1) for dijet in _KINDS.values())
        return replace(rows, weight=rows.weight * np.where(rows.dijet, of_dijets, of_z))

    def notes(self) -> Iterator[str]:
        for name, dijet in _KINDS.items():
            if self._seen[dijet] > MOST_ROWS:
                yield f"The scores rest on {MOST_ROWS} of the {self._seen[dijet]} {name}, picked at random."
