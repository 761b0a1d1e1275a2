"""From the response in simulation: the correction, the resolution, and their uncertainties."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from typing import Any

import hist
import numpy as np
from scipy.optimize import brentq

from coffea_pu.calibration.deriving import smoothing
from coffea_pu.calibration.deriving.histograms import BALANCE_BIN, BALANCE_ETA, ETA, GLUON, PT, QUARK, of_label
from coffea_pu.calibration.deriving.smoothing import Points
from coffea_pu.errors import UserError
from coffea_pu.record.particles import Array

MIN_JETS, MIN_REGION_JETS = 100, 20
MIN_CORRECTION, MAX_CORRECTION = 0.2, 3.0
RAW_PT = np.r_[np.geomspace(3, 100, 20)[:-1], np.geomspace(100, 6400, 9)]
TRUE_PT = np.array([13.5, 17, 22, 30, 40, 55, 80, 120, 200, 400, 1000, 3000])
"""The nodes of the tables in uncorrected and in corrected pT."""

_FINE_PT = np.geomspace(TRUE_PT[0], 6400, 48)
_RHO_NODES = 6
_CLOSURE_PT = np.array([PT[0], 30, 62, 160, PT[-1]])
_MIN_CLOSURE_JETS = 50
_ONE_SIGMA = 0.6827
_PEAK, _WIDTH_DENSITY = 0.399, 0.484  # a Gaussian's density at its median times σ, and that of ln |x| at ln σ
MAX_UNCERTAINTY = 0.5


@dataclass(frozen=True)
class _Cells:
    """The distribution of the response in each cell."""

    edges: Array
    cumulative: Array
    entries: Array

    @classmethod
    def of(cls, edges: Array, counts: Array, variances: Array) -> _Cells:
        total = counts.sum(axis=1)
        cumulative = np.cumsum(np.pad(counts, ((0, 0), (1, 0))), axis=1) / total[:, None]
        return cls(edges, cumulative, total**2 / variances.sum(axis=1))

    def below(self, values: Array) -> Array:
        place = np.interp(values, self.edges, np.arange(len(self.edges)))
        index, row = np.minimum(place.astype(int), len(self.edges) - 2), np.arange(len(values))
        return self.cumulative[row, index] * (index + 1 - place) + self.cumulative[row, index + 1] * (place - index)

    def within(self, centre: Array, width: Array) -> Array:
        return self.below(centre + width) - self.below(centre - width)


def _at(pt: Array, by_region: Array) -> Array:
    """From values in the coarse regions to each bin of |η| and each pT. Where there is none at any pT, 0."""
    centres = np.log(np.sqrt(_CLOSURE_PT[:-1] * np.minimum(_CLOSURE_PT[1:], 1000)))
    rows = [
        np.interp(np.log(pt), centres[known], row[known]) if known.any() else np.zeros(len(pt))
        for row, known in zip(by_region, np.isfinite(by_region), strict=True)
    ]
    return np.array(rows)[BALANCE_BIN]


class Simulated:
    """The fit of the `response` and `response_sums` histograms. Tables have a row for each bin of |η|."""

    def __init__(self, response: hist.Hist | None, sums: hist.Hist | None) -> None:
        self.jets = 0 if response is None else int(response.variances().sum())
        if response is None or sums is None or response.values().sum() < MIN_JETS:
            raise UserError(
                f"Too few jets to calibrate: found {self.jets} that match a truth jet above {PT[0]:g} GeV, and need "
                f"{MIN_JETS} at the very least. Give more simulated events with their generator particles."
            )
        self._response, self._edges = response, response.axes[-1].edges
        counts, variances = (values.sum(axis=(0, 1)) for values in (response.values(), response.variances()))
        self._counts, self._filled = counts.sum(axis=-1), counts.sum(axis=-1) > 0
        number, log_pt, rho = sums.values().sum(axis=(0, 1))[self._filled].T
        self._points = points = Points(np.nonzero(self._filled)[0], np.exp(log_pt / number), rho / number)
        cells = _Cells.of(self._edges, counts[self._filled], variances[self._filled])

        width = np.hypot(0.05, 1.2 / np.sqrt(points.pt))
        for _ in range(2):  # the median's precision needs the width, and the width needs the median
            self._median = smoothing.fit(points, cells.below, 0.5, cells.entries, _PEAK / width, 1.0)
            self._log_width = smoothing.fit(
                points,
                lambda values: cells.within(self._median.values, np.exp(values)),
                _ONE_SIGMA,
                cells.entries,
                _WIDTH_DENSITY,
                math.log(0.15),
                scale=4.0,
            )
            width = np.exp(self._log_width.values)

        low, self._typical_rho, high = np.quantile(
            points.rho, [0.005, 0.5, 0.995], weights=number, method="inverted_cdf"
        )
        margin = 0.1 * (high - low) + 1  # a cell's mean lies inside the range of its jets
        self.rho = np.linspace(math.sqrt(max(low - margin, 0)), math.sqrt(high + margin), _RHO_NODES) ** 2
        median = self._on_grid(self._median, _FINE_PT, self.rho)
        self._limited = (median < 1 / MAX_CORRECTION) | (median > 1 / MIN_CORRECTION)
        raw = np.clip(median, 1 / MAX_CORRECTION, 1 / MIN_CORRECTION) * _FINE_PT[:, None]
        least_rise = _FINE_PT[:, None] ** 0.1  # the median must rise with the true pT to be inverted
        self._raw = np.maximum.accumulate(raw / least_rise, axis=1) * least_rise

    @staticmethod
    def _on_grid(function: Callable[[Points], Array], pt: Array, rho: Array) -> Array:
        rows = [
            function(Points(np.full(len(pt) * len(rho), row), np.repeat(pt, len(rho)), np.tile(rho, len(pt))))
            for row in range(len(ETA) - 1)
        ]
        return np.reshape(rows, (-1, len(pt), len(rho)))

    def _factor(self, raw_pt: Array, row: int, node: int) -> Array:
        """Numerical inversion: the true pT whose median is `raw_pt`, over `raw_pt`. Level beyond the fitted range."""
        raw = self._raw[row, :, node]
        return np.interp(np.log(np.maximum(raw_pt, 1e-3)), np.log(raw), _FINE_PT / raw)

    def relative(self) -> Array:
        """L2Relative at `RAW_PT`: the correction at the lowest pileup."""
        return np.array([self._factor(RAW_PT, row, 0) for row in range(len(self._raw))])

    def pileup(self) -> Array:
        """L1FastJet at `RAW_PT` and `rho`: to the pT that the same jet would have at the lowest pileup."""
        table = np.empty((len(self._raw), len(RAW_PT), len(self.rho)))
        for row, node in product(range(len(table)), range(len(self.rho))):
            true = RAW_PT * self._factor(RAW_PT, row, node)
            response = np.interp(np.log(true), np.log(_FINE_PT), self._raw[row, :, 0] / _FINE_PT)
            table[row, :, node] = true * response / RAW_PT
        return table

    def resolution(self) -> Array:
        """At `TRUE_PT` and `rho`: half the central 68% interval of the corrected response."""
        median, log_width = (self._on_grid(each, TRUE_PT, self.rho) for each in (self._median, self._log_width))
        table = np.empty_like(median)
        for row, node in product(range(len(table)), range(len(self.rho))):
            ends = (median[row, :, node] + sign * np.exp(log_width[row, :, node]) for sign in (-1, 1))
            low, high = (end * self._factor(end * TRUE_PT, row, node) for end in ends)
            table[row, :, node] = (high - low) / 2
        return np.clip(table, 0.005, 1)

    def statistical(self, pt: Array, rho: Array) -> Array:
        """The scale's relative error. It grows with the distance from the jets, in pT, η and pileup."""
        median, error = (self._on_grid(each, pt, rho) for each in (self._median, self._median.error))
        return np.minimum(error / np.maximum(median, 1 / MAX_CORRECTION), MAX_UNCERTAINTY)

    def pileup_slope(self, pt: Array) -> Array:
        """The relative change of the response per unit of ρ, from the lowest pileup to the highest."""
        low, high = np.moveaxis(self._on_grid(self._median, pt, self.rho[[0, -1]]), -1, 0)
        return (high - low) / np.maximum(high, 1 / MAX_CORRECTION) / (self.rho[-1] - self.rho[0])

    def resolution_error(self, pt: Array) -> Array:
        """Relative: the statistical error, and the non-closure between the datasets."""
        error = self._on_grid(self._log_width.error, pt, np.array([self._typical_rho]))[..., 0]
        return np.minimum(np.hypot(error, _at(pt, self._non_closure[1])), MAX_UNCERTAINTY)

    def flavour(self, pt: Array) -> Array | None:
        """How far quark or gluon jets alone lie from the fit, and so any mix of them. None if they are too few."""
        shifts = [self._departure(of_label(self._response, name))[0, 0] for name in (QUARK, GLUON)]
        larger = np.fmax(*np.abs(shifts))
        if not len(known := np.flatnonzero(np.isfinite(larger).any(axis=1))):
            return None
        return _at(pt, larger[known[np.abs(np.arange(len(larger))[:, None] - known).argmin(axis=1)]])

    def non_closure(self, pt: Array) -> Array:
        return _at(pt, self._non_closure[0])

    @cached_property
    def _non_closure(self) -> Array:
        """The most that one dataset's median and width differ from the fit, beyond their noise."""
        shifts, errors = np.swapaxes([self._departure(view) for view in self._response.view()], 0, 1)
        noise = max(1, 2 * math.log(len(shifts)))  # the largest χ² that so many datasets give by chance
        return np.fmax.reduce(np.sqrt(np.maximum(shifts**2 - noise * errors**2, 0)))

    def _departure(self, view: Any) -> Array:
        """What `_shifts` gives for some of the jets, in each coarse region of |η| and pT. NaN where they are few."""
        points = self._points
        region = np.stack([BALANCE_BIN[points.eta_bin], np.searchsorted(_CLOSURE_PT, points.pt) - 1], axis=1)
        counts, variances = (values.sum(axis=0)[self._filled] for values in (view.value, view.variance))
        found = np.full((2, 2, len(BALANCE_ETA) - 1, len(_CLOSURE_PT) - 1), np.nan)
        for place in np.ndindex(found.shape[2:]):
            here = (region == place).all(axis=1) & (counts.sum(axis=1) > 0)
            if counts[here].sum() >= _MIN_CLOSURE_JETS:
                found[..., *place] = self._shifts(_Cells.of(self._edges, counts[here], variances[here]), here)
        return found

    def _shifts(self, cells: _Cells, here: Array) -> tuple[Array, Array]:
        """The logarithms of the factors on the fit's median and width that suit these cells, and their errors."""
        median, width = self._median.values[here], np.exp(self._log_width.values[here])
        total = cells.entries.sum()

        def solve(share: Callable[[float], Array], level: float) -> float:
            def excess(shift: float) -> float:
                return float(cells.entries @ share(math.exp(shift)) / total - level)

            bound = MAX_UNCERTAINTY
            return brentq(excess, -bound, bound) if excess(-bound) < 0 < excess(bound) else bound

        shift = solve(lambda factor: cells.below(median * factor), 0.5)
        widening = solve(lambda factor: cells.within(median * math.exp(shift), width * factor), _ONE_SIGMA)
        error = 0.5 / (_PEAK * np.average(np.abs(median) / width, weights=cells.entries))
        width_error = math.sqrt(_ONE_SIGMA * (1 - _ONE_SIGMA)) / _WIDTH_DENSITY
        return np.array([shift, widening]), np.array([error, width_error]) / math.sqrt(total)

    def notes(self) -> Iterator[str]:
        """Where the tables rest on few jets or none."""
        yield f"Pileup: derived for ρ from {self.rho[0]:.1f} to {self.rho[-1]:.1f} GeV, and held level beyond."
        for (low, high), rows in (
            (edges, (ETA[:-1] >= edges[0]) & (ETA[:-1] < edges[1])) for edges in pairwise(BALANCE_ETA)
        ):
            where, counts = f"|η| {low:g} to {high:g}", self._counts[rows].sum(axis=(0, 2))
            enough_above = np.flatnonzero(np.cumsum(counts[::-1])[::-1] >= MIN_REGION_JETS)
            if not len(enough_above):
                yield f"{where}: only {counts.sum():.0f} jets, so extrapolated from other η, with a large uncertainty."
                continue
            first = np.flatnonzero(np.cumsum(counts) >= MIN_REGION_JETS)[0]
            ends = [f"below {PT[first]:g} GeV"] * bool(first) + [
                f"above {PT[min(enough_above[-1] + 1, len(PT) - 2)]:g} GeV"
            ]
            if len(empty := np.flatnonzero(rows & (self._counts.sum(axis=(1, 2)) < MIN_REGION_JETS / 4))):
                ends.append(f"in |η| {ETA[empty[0]]:g} to {ETA[empty[-1] + 1]:g}")
            yield f"{where}: {counts.sum():.0f} jets; extrapolated {' and '.join(ends)}."
            if (limited := self._limited[rows].any(axis=(0, 2)) & (_FINE_PT > 20)).any():
                yield (
                    f"{where}: up to {_FINE_PT[limited][-1]:.0f} GeV the response is so far from 1 that the factor "
                    f"is held within {MIN_CORRECTION:g} to {MAX_CORRECTION:g}, and does not close."
                )
        if sum(each.sum() > 0 for each in self._response.values()) < 2:
            yield "One simulated dataset, so the uncertainty lacks the non-closure between processes. Give several."
