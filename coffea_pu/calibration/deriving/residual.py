"""The residual correction of data, from one fit to the Z+jet and dijet balances.

ln(response in data / response in simulation) is one number for each bin of |η|, plus a common slope in ln pT. A Z
measures it at the jet's η, and a dijet measures its difference between the probe's η and the barrel.
"""

import math
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from coffea_pu.calibration.deriving.histograms import (
    BALANCE_ETA,
    BALANCE_PT,
    DATA,
    SIMULATION,
    Median,
    by_precision,
    of_label,
)
from coffea_pu.errors import UserError
from coffea_pu.record.particles import Array

MIN_EVENTS = 20
"""In a bin of |η| and pT, in data and in simulation."""

_STEP, _SLOPE = 0.1, 0.02  # the priors on the change from one |η| bin to the next, and on that with ln pT
_BINS = len(BALANCE_ETA) - 1


class Residual:
    """The fit of the `z_balance` and `dijet_balance` histograms."""

    def __init__(self, hists: Mapping[str, Any]) -> None:
        self.events = {name: dict.fromkeys((DATA, SIMULATION), 0.0) for name in ("z_balance", "dijet_balance")}
        rows = []
        for name, counts in self.events.items():
            by_role = [by_precision(of_label(hists[name], role)) for role in counts]
            for eta, pt in np.ndindex(_BINS, len(BALANCE_PT) - 1):
                found = [Median.of(each[eta, pt], hists[name].axes[-1].edges) for each in by_role]
                medians, errors, _, events = np.transpose(found)
                for role, count in zip(counts, events, strict=True):
                    counts[role] += count
                if events.min() >= MIN_EVENTS:
                    log_pt = np.log(BALANCE_PT[pt : pt + 2]).mean()
                    rows.append((name == "z_balance", eta, log_pt, medians[0] - medians[1], math.hypot(*errors)))
        self._found = "; ".join(
            f"{title}: {counts[DATA]:.0f} in data and {counts[SIMULATION]:.0f} in simulation"
            for title, counts in zip(("Z+jet", "dijet"), self.events.values(), strict=True)
        )
        if not rows:
            raise UserError(
                f"Too few balanced events for the residual correction ({self._found}). It needs {MIN_EVENTS} of each "
                "in one bin of η and pT. Give more Z(μμ)+jet or dijet events, or leave the data out."
            )
        is_z, eta, log_pt, shift, error = np.transpose(rows)
        self._measured, self._has_z = set(eta.astype(int).tolist()), bool(is_z.any())
        self._range = (log_pt[is_z > 0].min(), log_pt[is_z > 0].max()) if self._has_z else (0.0, 0.0)
        self._pivot = np.average(log_pt, weights=is_z / error**2) if self._has_z else 0.0

        design = np.column_stack([np.eye(_BINS)[eta.astype(int)], is_z * (log_pt - self._pivot)])
        design[:, 0] -= 1 - is_z
        unit = np.eye(_BINS + 1)
        priors = [*(np.diff(unit[:_BINS], axis=0) / _STEP), unit[-1] / _SLOPE, unit[0] * (not self._has_z) / _STEP]

        def solve(error: Array) -> tuple[float, float]:
            """Fit, and give χ² and its degrees of freedom. A parameter that a prior holds takes less than one."""
            whitened = design / error[:, None]
            self._covariance = np.linalg.inv(whitened.T @ whitened + np.transpose(priors) @ priors)
            self._parameters = self._covariance @ whitened.T @ (shift / error)
            pulls = whitened @ self._parameters - shift / error
            return pulls @ pulls, len(rows) - np.trace(whitened @ self._covariance @ whitened.T)

        chi2, freedom = solve(error)
        self._quality = f"χ² = {chi2:.1f} for {len(rows)} bins"
        # Bins that disagree beyond χ²'s own scatter widen the errors.
        if freedom > 1 and (excess := chi2 / (freedom + math.sqrt(2 * freedom))) > 1:
            solve(error * math.sqrt(excess))

    def at(self, pt: Array) -> tuple[Array, Array]:
        """The factor on data's jets and its relative error, by bin of |η| and at each pT."""
        design = np.zeros((_BINS, len(pt), _BINS + 1))
        design[..., :-1], design[..., -1] = np.eye(_BINS)[:, None], np.clip(np.log(pt), *self._range) - self._pivot
        variance = np.einsum("epi,ij,epj->ep", design, self._covariance, design)
        return np.exp(-design @ self._parameters), np.sqrt(variance)

    def extrapolation(self, pt: Array) -> Array:
        """What holding the slope level beyond the measured pT may cost, relative."""
        slope = math.hypot(self._parameters[-1], math.sqrt(self._covariance[-1, -1]))
        return self._has_z * slope * np.abs(np.log(pt) - np.clip(np.log(pt), *self._range))

    def summary(self) -> list[dict[str, Any]]:
        """Each bin of |η| at the pT where the Z events tell the most."""
        factors, errors = (values[:, 0] for values in self.at(np.exp([self._pivot])))
        return [
            {"eta": list(edges), "factor": round(float(factor), 4), "error": round(float(factor * error), 4)}
            for edges, factor, error in zip(pairwise(BALANCE_ETA.tolist()), factors, errors, strict=True)
        ]

    def notes(self) -> Iterator[str]:
        yield f"Balanced events. {self._found}; {self._quality}."
        if self._has_z:
            low, high = np.exp(self._range)
            yield f"Residual: its slope in pT is fitted from {low:.0f} to {high:.0f} GeV, and held level beyond."
        else:
            yield f"Residual: too few Z+jet events, so the barrel's scale is not measured, and is taken as 1 ± {_STEP}."
        for number, (low, high) in enumerate(pairwise(BALANCE_ETA)):
            if number and number not in self._measured:
                yield f"Residual: too few events in |η| {low:g} to {high:g}, which follows its neighbours."
