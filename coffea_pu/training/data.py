"""The events of a training, and its pileup pool, each split into a part to learn from and a part to judge on."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.physics.balanced import ROLE
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.training.inputs import START_WEIGHT

HELD_OUT_SHARE, MAX_HELD_OUT = 0.1, 2000
JUDGED_SHARE = 0.2
"""Held out of the pool, and of the events if they are to show a gain over the starting model."""


@dataclass(frozen=True)
class Data:
    store: Store
    training: Array
    held_out: Array
    pool: PileupPool | None = None
    held_out_pool: PileupPool | None = None
    pool_note: str | None = None

    @classmethod
    def split(
        cls,
        store: Store,
        rows: Array,
        held_out: Array | None,
        pool: PileupPool | None,
        fine_tuning: bool,
        rng: np.random.Generator,
        counts: str,
    ) -> Self:
        """A pool that is not fit for these events is left out."""
        if held_out is None:
            share = JUDGED_SHARE if fine_tuning else HELD_OUT_SHARE
            held_out, rows = np.split(rows, [min(math.ceil(share * len(rows)), MAX_HELD_OUT)])
        if not (len(rows) and len(held_out)):
            raise UserError(f"Too few events are left to train and validate on.{counts}")
        if pool is None:
            return cls(store, rows, held_out)
        pool = pool.suited_to(store, rows)
        judged, learnt = pool.split(JUDGED_SHARE, rng) if pool.fit else (None, None)
        return cls(store, rows, held_out, learnt, judged, pool.note("event mixing"))

    def batches(self, size: int, columns: Sequence[str], rows: Array) -> Iterator[Events]:
        """With only the further columns that training reads."""
        further = (*columns, ROLE, START_WEIGHT)
        return (self.store.get(part, further) for part in np.array_split(rows, math.ceil(len(rows) / size)))
