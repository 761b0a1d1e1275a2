"""The histograms of a calibration. They add across chunks, so its memory does not grow with the events."""

import math
from typing import Any, NamedTuple

import hist
import numpy as np
from hist import axis

from coffea_pu.calibration.pileup_weights import MOST_VERTICES
from coffea_pu.physics.quantiles import LEVELS, binned_quantiles
from coffea_pu.record.particles import Array

SIMULATION, DATA = "simulation", "data"
QUARK, GLUON, NO_FLAVOUR = "quark", "gluon", "other"
ETA = np.array([0, 0.5, 1, 1.3, 1.6, 1.9, 2.15, 2.35, 2.5, 2.65, 2.8, 3, 3.2, 3.5, 4, 4.5, 5.2])
"""The bins of |η|, narrow where trackers and calorimeters end."""
PT = np.array([12, 15, 19, 24, 30, 38, 48, 62, 80, 110, 160, 250, 400, 700, 1300, 14000.0])
BALANCE_ETA = np.array([0, 1.3, 1.9, 2.5, 3, 5.2])
"""The first is the barrel, where a dijet's tag lies."""
BALANCE_BIN = np.searchsorted(BALANCE_ETA, ETA[:-1], side="right") - 1
"""Of each bin of `ETA`."""
BALANCE_PT = np.array([30, 45, 60, 85, 130, 200, 350, 600, 1000, 4000.0])
EXTRA_JET = 0.3
"""The most pT of a further jet beside a balanced pair, as a share of the pair's."""
RECOIL_PT = np.array([20, 30, 42, 60, 85, 120, 180, 300, 600, 4000.0])

Hists = dict[str, hist.Hist]
Labels = tuple[str, str]


def _axis(name: str, edges: Any) -> Any:
    return axis.Variable(np.round(edges, 4), name=name, underflow=False, overflow=False)


def _numbered(name: str, count: int) -> Any:
    return axis.Integer(0, count, name=name, flow=False)


_RHO = _axis("rho", [0, 4, 8, 13, 20, 30, 43, 60, 85, 130, 1000])
_CELL = (_axis("eta", ETA), _axis("pt", PT), _RHO)
_RESPONSE = _axis("response", np.r_[np.arange(0, 0.8, 0.04), np.arange(0.8, 1.19, 0.0125), np.geomspace(1.2, 12, 20)])
_NOISE_CELL = (
    _axis("variance", np.r_[0, np.geomspace(16, 16**4, 13), 1e8]),
    _RHO,
    _axis("sum_et", np.r_[0, np.geomspace(50, 6400, 8), 1e5]),
)
_BALANCE_CELL = (_axis("eta", BALANCE_ETA), _axis("pt", BALANCE_PT))
_BALANCE = _axis("balance", np.linspace(-1.5, 1.5, 151))
AXES = {
    "vertices": (_numbered("vertices", MOST_VERTICES + 1), _numbered("moment", 2)),
    "offset": (_axis("eta", ETA), _numbered("moment", 2)),
    "response": (*_CELL, _RESPONSE),
    "response_sums": (*_CELL, _numbered("moment", 3)),
    "recoil_sums": (_numbered("harmonic", 3), _axis("pt", RECOIL_PT), _RHO, _numbered("moment", 5)),
    "noise": (*_NOISE_CELL, _axis("error", np.r_[0, np.geomspace(0.5, 2000, 49)])),
    "noise_sums": (*_NOISE_CELL, _numbered("moment", 4)),
    "met_error_sums": (_numbered("moment", 5),),
    "met_shift_sums": (_numbered("data", 2), _numbered("component", 2), _numbered("moment", 6)),
    "z_balance": (*_BALANCE_CELL, _BALANCE),
    "dijet_balance": (*_BALANCE_CELL, _BALANCE),
    "dijet_width": (*_BALANCE_CELL, _axis("extra", [0, EXTRA_JET / 2, EXTRA_JET]), _numbered("stretch", 3), _BALANCE),
}
"""After `dataset` and `method`, which here is a role, a flavour or a form of MET. `…_sums` give a cell's means."""


def filled(name: str, labels: Labels, *values: Array, weight: Array) -> Hists:
    """Values beyond an axis go to its outermost bin."""
    leading = (
        axis.StrCategory([label], name=n, growth=True) for n, label in zip(("dataset", "method"), labels, strict=True)
    )
    histogram = hist.Hist(*leading, *AXES[name], storage="weight")
    inside = (
        value if isinstance(each, axis.Integer) else np.clip(value, each.edges[0], each.centers[-1])
        for value, each in zip(values, AXES[name], strict=True)
    )
    if len(weight):
        histogram.fill(*labels, *inside, weight=weight)
    return {name: histogram}


def sums(name: str, labels: Labels, cell: tuple[Array, ...], *summed: Array) -> Hists:
    moment = np.repeat(np.arange(len(summed)), len(summed[0]))
    return filled(name, labels, *(np.tile(value, len(summed)) for value in cell), moment, weight=np.concatenate(summed))


def of_label(histogram: hist.Hist, label: str) -> Any:
    """The values and variances of one `method`, with the datasets on the first axis. Zeros if it has none."""
    view, labels = histogram.view(), list(histogram.axes[1])
    return view[:, labels.index(label)] if label in labels else view[:, 0] * 0


def by_precision(view: Any) -> Array:
    """The sum of the datasets' distributions, each scaled to its effective entries and not by its weights."""
    scale = np.maximum(view.value.sum(axis=-1), 0) / np.maximum(view.variance.sum(axis=-1), 1e-300)
    return (scale[..., None] * view.value).sum(axis=0)


class Median(NamedTuple):
    value: float
    error: float
    width: float
    """Half the central 68% interval."""
    entries: float

    @classmethod
    def of(cls, counts: Array, edges: Array) -> Median:
        low, median, high = binned_quantiles(np.pad(counts, 1), edges, LEVELS)
        width = (high - low) / 2
        return cls(median, math.sqrt(math.pi / 2 / max(counts.sum(), 1)) * width, width, counts.sum())
