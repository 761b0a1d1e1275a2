"""The MET's error in simulation. One component's variance is a·(the jets' variance) + b + c·ρ + d·sumEt."""

import hist
import numpy as np
from scipy.optimize import nnls

from coffea_pu.calibration.deriving.histograms import Hists, Labels, filled, of_label, sums
from coffea_pu.calibration.met import CalibratedMET
from coffea_pu.physics import area
from coffea_pu.physics.met import parallel_and_perpendicular
from coffea_pu.record.particles import Array

RESPONSE_PT = 50.0
"""The least true recoil of the events that show a MET's response."""
TERMS = ("jets", "rho", "sum_et", "constant")
_OUTLIER = 4.0  # in σ; a larger error counts as this one, so that a few lost jets do not set the width
_STEPS, _LEAST_VARIANCE, _LEAST_EVENTS = 30, 0.25, 20


def measure(met: CalibratedMET, true: Array, used: Array, labels: Labels) -> Hists:
    """The error on the principal axes of the jets' covariance."""
    variance, component = (values.T.ravel() for values in met.principal_axes(met.before_shift - true))
    rho, sum_et, used = (np.tile(values, 2) for values in (area.rho(met.corrected.events), met.sum_et, used * 1.0))
    cell = (variance, rho, sum_et)
    found = sums("noise_sums", labels, cell, used, *(used * value for value in cell))
    return found | filled("noise", labels, *cell, np.abs(component), weight=used)


def measure_error(error: Array, true_recoil: Array, labels: Labels) -> Hists:
    true_pt = np.hypot(*true_recoil.T)
    hard, parallel = true_pt > RESPONSE_PT, parallel_and_perpendicular(-error, true_recoil)[0]
    summed = (np.ones(len(error)), np.hypot(*error.T), hard * 1.0, hard * true_pt, hard * parallel)
    return sums("met_error_sums", labels, (), *summed)


def error_and_response(error_sums: hist.Hist, label: str) -> dict[str, float]:
    """The mean distance from the true MET, in GeV; and the response of the recoil, if enough events have one."""
    events, error, hard, true_pt, excess = of_label(error_sums, label).value.sum(axis=0).tolist()
    return {"error": round(error / events, 3)} | (
        {"response": round(1 + excess / true_pt, 4)} if hard >= _LEAST_EVENTS else {}
    )


def fit(noise: hist.Hist, noise_sums: hist.Hist, form: str) -> dict[str, float]:
    """The coefficients of greatest Gaussian likelihood, none of them negative."""
    moments = of_label(noise_sums, form).value.sum(axis=0)
    occupied = moments[..., 0] > 0
    counts, entries = of_label(noise, form).value.sum(axis=0)[occupied], moments[occupied][:, 0]
    design = np.roll(moments[occupied], -1, axis=1) / entries[:, None]
    squares = noise.axes[-1].centers ** 2
    coefficients = np.array([1.0, 1.0, 0.3, 25.0])
    for _ in range(_STEPS):
        variance = design @ coefficients
        seen = (counts * np.minimum(squares, _OUTLIER**2 * variance[:, None])).sum(axis=1) / entries
        weight = np.sqrt(entries) / variance
        coefficients = (coefficients + nnls(design * weight[:, None], seen * weight)[0]) / 2
        coefficients[-1] = max(coefficients[-1], _LEAST_VARIANCE)
    return {name: float(f"{value:.4g}") for name, value in zip(TERMS, coefficients, strict=True)}
