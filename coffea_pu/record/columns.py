"""The further per-particle columns, by name, and what masking a track does to each."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from coffea_pu.errors import UserError
from coffea_pu.record.labels import UNLABELLED

CORE = ("pt", "eta", "phi", "mass", "charge", "pdgId", "label")
"""The fields that every particle has."""

STORED_WEIGHTS = ("puppiWeight", "puppiWeightNoLep")
"""The experiment's own. They hold only for the event as it was recorded."""

VERSION_1_LABEL = "labelV1"
"""The labels that a version 1 network is given, on the inputs where they differ from the record's."""


@dataclass(frozen=True)
class Column:
    masked: float | None
    """What a masked track gets, which is what a neutral has. None leaves its value, which must say nothing of it."""
    optional: bool = False
    """Whether a network that reads it can be given NaN for an input that lacks it."""


COLUMNS = {
    "dz": Column(math.nan, optional=True),
    "dxy": Column(math.nan, optional=True),
    "fromPV": Column(-1, optional=True),
    "pvAssocQuality": Column(-1, optional=True),
    "vertex": Column(-1),
    "inJet": Column(0),
    "puppiWeight": Column(math.nan),
    "puppiWeightNoLep": Column(math.nan),
    VERSION_1_LABEL: Column(UNLABELLED),
}


def register_column(name: str, *, masked: float | None, optional: bool = False) -> None:
    """State what masking a track does to a further column. Without this, masking erases it: NaN, or 0 for integers.

    Args:
        name: The field of `events.particles`.
        masked: The value that a masked track gets. None keeps the track's value: choose it only for a quantity that
            neutrals have too, measured as well as for tracks.
        optional: Give a network NaN where an input lacks the column, instead of refusing that input.

    Example:
        >>> pu.extend.register_column("pixel_hits", masked=0)
    """
    column = Column(masked, optional)
    if name in CORE or repr(COLUMNS.setdefault(name, column)) != repr(column):
        raise UserError(f"The column {name!r} is already defined otherwise. Choose another name.")


def masked(name: str, values: NDArray[Any], tracks: NDArray[Any]) -> NDArray[Any]:
    """A column, once `tracks` are masked."""
    erased = math.nan if values.dtype.kind == "f" else 0
    value = COLUMNS[name].masked if name in COLUMNS else erased
    if value is None:
        return values
    return np.where(tracks, np.array(erased if math.isnan(value) else value).astype(values.dtype), values)
