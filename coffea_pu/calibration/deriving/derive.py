"""The steps of a calibration: each measures all events with what the one before it found."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from coffea_pu.calibration import tables
from coffea_pu.calibration.deriving import measurements, noise
from coffea_pu.calibration.deriving.measurements import BALANCE_ETA, DATA, ETA, SIMULATION
from coffea_pu.calibration.deriving.residual import Residual
from coffea_pu.calibration.deriving.simulated import RAW_PT, TRUE_PT, Simulated
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import TAG, Calibration, jet_type
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, origin
from coffea_pu.methods.identity import identity
from coffea_pu.physics import area
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array

OFFSET, RESPONSE, EVENTS = "offset", "response", "MET and balance"
_ACCEPTANCE = ("tracker_eta", "max_eta")


@dataclass(frozen=True)
class Step:
    """One pass over the events. Its fields are all that decides its histograms."""

    title: str
    name: str
    method: Method
    radius: float
    share: tuple[float, ...] = ()
    calibration: Calibration | None = None
    balance: bool = False

    def __call__(self, events: Events, dataset: str, weight: Array, source: str, data: bool = False) -> dict[str, Any]:
        """A chunk's histograms, and its events by their role. With `data`, they are data whatever they hold."""
        if not len(events):
            return {"roles": {}, "acceptance": {}}
        if not data and events.is_data is None:
            raise UserError(
                f"{source}: nothing tells whether it is data or simulation. "
                "Keep its branch `run`; or, if it is data, name it with --data (data=)."
            )
        role = DATA if data or events.is_data else SIMULATION
        has_truth = role == SIMULATION and events.flat_truth is not None
        output: dict[str, Any] = {
            "roles": {role: {dataset: len(events)}},
            "acceptance": {name: dict.fromkeys(getattr(events, name).tolist(), 1) for name in _ACCEPTANCE},
        }
        reconstruction = Reconstruction.of_method(events, self.name, self.method, source, data=False)
        if self.calibration is not None:
            if has_truth:
                output |= measurements.noise(reconstruction, self.calibration, weight, dataset)
            if self.balance:
                output |= measurements.balance(
                    events, reconstruction.weights, self.calibration, weight, (dataset, role)
                )
        elif has_truth and self.title == OFFSET:
            output |= measurements.offset(events, reconstruction.weights, self.radius, dataset)
        elif has_truth:
            share = np.array(self.share)
            output |= measurements.response(events, reconstruction.weights, self.radius, share, weight, dataset)
            if (inner := origin(self.method(events[:1]))) is not None and inner is not self.method:
                output["hands_on"] = {json.dumps(identity(inner)): 1}
        return output


def derive(
    measure: Callable[[Step], Mapping[str, Any]], name: str, method: Method, radius: float, given: Collection[str] = ()
) -> Calibration:
    """`measure` gives the sum of a step's outputs over all chunks. `given` names the acceptance that the user set."""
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
        "identity": identity(method),
        "hands_on": sorted(map(json.loads, measured.get("hands_on", {})), key=str),
        "acceptance": {
            name: {"given": name in given, "values": sorted(values)} for name, values in measured["acceptance"].items()
        },
        "radius": radius,
        "tag": TAG,
        "jet_type": jet_type(name, radius),
        "uses_area": bool(share.any()),
        "rho_range": np.round(simulated.rho[[0, -1]], 2).tolist(),
        "events": events,
        "jets": simulated.jets,
        "notes": list(simulated.notes()),
    }

    so_far = Calibration.of(corrections, about, "simulation")
    measured = measure(Step(EVENTS, name, method, radius, calibration=so_far, balance=bool(events[DATA])))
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
