"""The sources of the scale's uncertainty, as tables against |η|, pT and ρ."""

import numpy as np

from coffea_pu.calibration import tables
from coffea_pu.calibration.deriving.histograms import BALANCE_BIN, ETA
from coffea_pu.calibration.deriving.residual import Residual
from coffea_pu.calibration.deriving.simulated import MAX_UNCERTAINTY, TRUE_PT, Simulated
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.particles import Array

PT = np.r_[3, 6, 9, TRUE_PT, 7000]
FLAVOUR = "Flavour"

_BEYOND = np.array([1.5, 4, 10, 30])  # in √ρ: the nodes past the highest pileup
_DRIFT, _FORWARD_DRIFT, _DRIFT_PT = 0.025, 0.05, 50.0
_MAX_TOTAL = 0.9


def _pileup_drift(simulated: Simulated, rho: Array) -> Array:
    """How far the response may move beyond the simulation's pileup, where the correction is held level.

    It may go on as it did. And a narrow range shows no trend, so a drift of the size of PUPPI's is added, which grows
    with the pileup's fluctuations, as √ρ, and counts for less in a harder jet.
    """
    held = rho.clip(*simulated.rho[[0, -1]])
    size = np.where(is_forward(ETA[1:]), _FORWARD_DRIFT, _DRIFT)[:, None] * np.sqrt(_DRIFT_PT / PT)
    unseen = size[..., None] * (np.sqrt(rho) - np.sqrt(held))
    return np.hypot(simulated.pileup_slope(PT)[..., None] * (rho - held), unseen)


def sources(simulated: Simulated, residual: Residual | None) -> tuple[dict[str, tables.Node], list[str]]:
    """Every source's table and `Total`; and the names of those that are not zero."""
    rho = np.unique(np.r_[0, simulated.rho, (np.sqrt(simulated.rho[-1]) + _BEYOND) ** 2])
    flavour, non_closure = simulated.flavour(PT), simulated.non_closure(PT)
    found = {"SimulationStat": simulated.statistical(PT, rho.clip(*simulated.rho[[0, -1]]))}
    if flavour is not None:  # which explains a part of the datasets' differences
        found[FLAVOUR], non_closure = flavour, np.sqrt(np.maximum(non_closure**2 - flavour**2, 0))
    found["NonClosure"] = non_closure
    found["ResidualStat"] = np.zeros_like(non_closure) if residual is None else residual.at(PT)[1][BALANCE_BIN]
    in_pt = 0 if residual is None else residual.extrapolation(PT)[:, None]
    found["Extrapolation"] = np.minimum(np.hypot(_pileup_drift(simulated, rho), in_pt), MAX_UNCERTAINTY)
    total = np.minimum(np.sqrt(sum(np.atleast_3d(values) ** 2 for values in found.values())), _MAX_TOTAL)
    nodes = {name: tables.uncertainty(ETA, PT, rho, values) for name, values in (found | {"Total": total}).items()}
    return nodes, [name for name, values in found.items() if values.any()]
