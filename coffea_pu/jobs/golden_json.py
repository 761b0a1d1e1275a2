"""CMS's lists of certified runs and luminosity blocks."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pu import formats
from coffea_pu.errors import InputError, UserError
from coffea_pu.io.branches import NanoColumns
from coffea_pu.jobs.fileset import parse_json
from coffea_pu.record.events import SIMULATED_RUN
from coffea_pu.record.particles import Array

_BLOCKS = 2**32


@dataclass(frozen=True, repr=False)
class GoldenJson:
    """A cut on NanoEvents. Unlike coffea's `LumiMask`, it keeps simulation, and its ranges may overlap."""

    firsts: Array
    lasts: Array
    """Of each range, as run · 2³² + block, both sorted."""

    @classmethod
    def load(cls, path: str | Path) -> GoldenJson:
        runs = parse_json(str(path))
        try:
            ranges = np.array(
                [(int(run), first, last) for run, blocks in runs.items() for first, last in blocks], np.int64
            )
            run, first, last = ranges.reshape(-1, 3).T
            if np.any((first < 0) | (last < first) | (last >= _BLOCKS)):
                raise ValueError("a range ends before it starts, or lies beyond the block numbers")
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise UserError(f'{path}: not a golden JSON, {{"run": [[first, last], …]}} ({error})') from error
        return cls(np.sort(run * _BLOCKS + first), np.sort(run * _BLOCKS + last))

    def __repr__(self) -> str:
        digest = hashlib.sha256(self.firsts.tobytes() + self.lasts.tobytes()).hexdigest()[:16]
        return f"GoldenJson(ranges={len(self.firsts)}, sha256={digest!r})"

    def __call__(self, nano: ak.Array) -> Array:
        columns = NanoColumns(nano)
        known = formats.identify(columns)
        if known["is_data"] is False:
            return np.ones(len(nano), bool)
        if not {"run", "luminosityBlock"} <= known.keys():
            raise InputError(f"{columns.source}: a golden JSON needs the branches run and luminosityBlock")
        run = known["run"].astype(np.int64)
        section = run * _BLOCKS + known["luminosityBlock"].astype(np.int64)
        # A section is certified if more ranges have begun than have ended.
        certified = np.searchsorted(self.firsts, section, side="right") > np.searchsorted(self.lasts, section)
        return certified | (run == SIMULATED_RUN)
