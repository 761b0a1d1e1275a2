"""CMS's lists of certified runs and luminosity blocks."""

from dataclasses import dataclass
from pathlib import Path

import awkward as ak
import numpy as np

from coffea_pu import formats
from coffea_pu.errors import UserError
from coffea_pu.io.branches import NanoColumns
from coffea_pu.jobs.fileset import parse_json
from coffea_pu.record.particles import Array

_BLOCKS = 2**32


@dataclass(frozen=True)
class GoldenJson:
    """A cut on NanoEvents. Unlike coffea's `LumiMask`, it takes ranges in any order, and ones that overlap."""

    firsts: Array
    lasts: Array
    """Of each range, as run · 2³² + block, both sorted."""

    @classmethod
    def load(cls, path: str | Path, keep_simulation: bool = False) -> GoldenJson:
        """CMS gives all simulated events run 1."""
        runs = parse_json(str(path))
        try:
            ranges = np.array(
                [(int(run), first, last) for run, blocks in runs.items() for first, last in blocks], np.int64
            )
            run, first, last = (
                np.append(ranges, [1, 0, _BLOCKS - 1] * keep_simulation).astype(np.int64).reshape(-1, 3).T
            )
            if np.any((first < 0) | (last < first) | (last >= _BLOCKS)):
                raise ValueError("a range ends before it starts, or lies beyond the block numbers")
        except (AttributeError, TypeError, ValueError, OverflowError) as error:
            raise UserError(f'{path}: not a golden JSON, {{"run": [[first, last], …]}} ({error})') from error
        return cls(np.sort(run * _BLOCKS + first), np.sort(run * _BLOCKS + last))

    def __call__(self, nano: ak.Array) -> Array:
        run, block = (numbers.astype(np.int64) for numbers in formats.luminosity_sections(NanoColumns(nano)))
        section = run * _BLOCKS + block  # it is certified if more ranges have begun than have ended
        return np.searchsorted(self.firsts, section, side="right") > np.searchsorted(self.lasts, section)
