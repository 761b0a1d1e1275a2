"""The steps of a calibration: each measures all events with what the one before it found."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pu.calibration import measurements, noise, tables
from coffea_pu.calibration.corrected import is_data
from coffea_pu.calibration.measurements import BALANCE_ETA, DATA, ETA, SIMULATION
from coffea_pu.calibration.residual import Residual
from coffea_pu.calibration.simulated import RAW_PT, TRUE_PT, Simulated
from coffea_pu.calibration.stored import TAG, Calibration, configuration, jet_type
from coffea_pu.methods.calling import Method, apply, flat_weights
from coffea_pu.physics import area
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

OFFSET, RESPONSE, EVENTS = "offset", "response", "MET and balance"


@dataclass(frozen=True)
class Step:
    """One pass over the events. Its `repr` says all that decides its histograms."""

    title: str
    name: str
    method: Method
    radius: float
    share: tuple[float, ...] = ()
    calibration: Calibration | None = None
    balance: bool = False

    def __call__(self, events: Events, dataset: str, weight: Array, source: str, data: bool = False) -> dict[str, Any]:
        """A chunk's histograms, and its events by their role. With `data`, its truth is not looked at."""
        role = DATA if data or is_data(events) else SIMULATION
        has_truth = role == SIMULATION and events.flat_truth is not None
        output: dict[str, Any] = {"roles": {role: {dataset: len(events)}}}
        if not len(events) or not (has_truth or self.balance):
            return output
        if self.calibration is None:
            weights = flat_weights(self.name, self.method, events, source)
            if self.title == OFFSET:
                return output | measurements.offset(events, weights, self.radius, dataset)
            return output | measurements.response(events, weights, self.radius, np.array(self.share), weight, dataset)
        weights, met_weights = apply(self.name, self.method, events, source)
        if has_truth:
            output |= measurements.noise(events, weights, met_weights, self.calibration, weight, dataset)
        if self.balance:
            output |= measurements.balance(events, weights, self.calibration, weight, (dataset, role))
        return output


def derive(measure: Callable[[Step], Mapping[str, Any]], name: str, method: Method, radius: float) -> Calibration:
    """`measure` gives the sum of a step's outputs over all chunks."""
    share = np.zeros(len(ETA) - 1)
    if area.needs_subtraction(method) and "offset" in (measured := measure(Step(OFFSET, name, method, radius))):
        offset, rho_area = measured["offset"].values().sum(axis=(0, 1)).T
        share = np.round(offset / np.maximum(rho_area, 1), 4)

    measured = measure(Step(RESPONSE, name, method, radius, tuple(share.tolist())))
    simulated = Simulated(measured.get("response"), measured.get("response_sums"))
    statistical, non_closure, of_resolution = simulated.uncertainties()
    corrections = {
        "L1FastJet": tables.after_offset(ETA, RAW_PT, simulated.rho, simulated.pileup(), share),
        "L1RC": tables.after_offset(ETA, RAW_PT[:1], simulated.rho[:1], np.ones((len(share), 1, 1)), share),
        "L2Relative": tables.against_pt(ETA, RAW_PT, simulated.relative()),
        "PtResolution": tables.against_pileup(ETA, TRUE_PT, simulated.rho, simulated.resolution()),
        "ScaleFactor": tables.scale_factor(ETA, TRUE_PT, of_resolution),
    }
    events = {
        role: {dataset: count for dataset, count in sorted(measured["roles"].get(role, {}).items()) if count}
        for role in (SIMULATION, DATA)
    }
    about: dict[str, Any] = {
        "method": name,
        "configuration": configuration(method),
        "radius": radius,
        "tag": TAG,
        "jet_type": jet_type(name, radius),
        "uses_area": bool(share.any()),
        "rho_range": np.round(simulated.rho[[0, -1]], 2).tolist(),
        "events": events,
        "jets": simulated.jets,
        "notes": list(simulated.notes()),
    }
    skipped = measured.get("skipped", [])

    so_far = Calibration.of(corrections, about, "simulation")
    measured = measure(Step(EVENTS, name, method, radius, calibration=so_far, balance=bool(events[DATA])))
    about["skipped"] = skipped + [item for item in measured.get("skipped", []) if item not in skipped]
    about["met_noise"] = noise.fit(measured["noise"], measured["noise_sums"])
    sources = {"SimulationStat": statistical, "NonClosure": non_closure, "ResidualStat": np.zeros_like(statistical)}
    if events[DATA]:
        residual = Residual(measured)
        factor, error = residual.at(TRUE_PT)
        corrections["L2L3Residual"] = tables.against_pt(BALANCE_ETA, TRUE_PT, factor)
        sources["ResidualStat"] = error[np.searchsorted(BALANCE_ETA, ETA[:-1], side="right") - 1]
        about |= {"residual": residual.summary(), "notes": [*about["notes"], *residual.notes()]}
    else:
        about["notes"].append("No data was given, so data gets simulation's correction, and no uncertainty for that.")
    sources["Total"] = np.minimum(np.linalg.norm(list(sources.values()), axis=0), 0.9)
    corrections |= {source: tables.against_pt(ETA, TRUE_PT, values) for source, values in sources.items()}
    return Calibration.of(corrections, about, "calibration")
