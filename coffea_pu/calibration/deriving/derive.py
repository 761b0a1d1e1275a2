"""From the passes over the events to a calibration."""

import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import hist
import numpy as np

from coffea_pu.calibration import pileup_weights, tables
from coffea_pu.calibration.deriving import met_shift, noise, pileup_jets, recoil_response, resolution, uncertainties
from coffea_pu.calibration.deriving.histograms import BALANCE_BIN, BALANCE_ETA, DATA, ETA, SIMULATION, of_label
from coffea_pu.calibration.deriving.residual import Residual
from coffea_pu.calibration.deriving.simulated import RAW_PT, TRUE_PT, Simulated
from coffea_pu.calibration.deriving.steps import EVENTS, OFFSET, RAW, RESPONSE, Step
from coffea_pu.calibration.stored import BY_RESPONSE, TAG, TYPE_1, Calibration, jet_type
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, is_network, jet_tune
from coffea_pu.methods.identity import identity
from coffea_pu.physics import area
from coffea_pu.record.particles import Array

Measured = Mapping[str, Any]


@dataclass
class _Draft:
    """A calibration while it grows."""

    about: dict[str, Any]
    corrections: dict[str, tables.Node]
    for_data: dict[str, tables.Node] = field(default_factory=dict)

    def note(self, *notes: str) -> None:
        self.about["notes"] += notes

    def calibration(self) -> Calibration:
        return Calibration.of(self.corrections, self.about, "calibration", self.for_data)


def derive(
    measure: Callable[[Step], Measured], name: str, method: Method, radius: float, given: Collection[str] = ()
) -> Calibration:
    """`measure` gives the sum of a step's outputs over all chunks. `given` names the acceptance that the user set."""
    method = jet_tune(method)
    step = partial(Step, name=name, method=method, radius=radius)
    share = np.zeros(len(ETA) - 1)
    if area.needs_subtraction(method) and "offset" in (measured := measure(step(OFFSET))):
        offset, rho_area = measured["offset"].values().sum(axis=(0, 1)).T
        share = np.round(offset / np.maximum(rho_area, 1), 4)

    measured = measure(step(RESPONSE, share=tuple(share.tolist())))
    about = {
        "method": name,
        "identity": identity(method),
        "radius": radius,
        "tag": TAG,
        "jet_type": jet_type(name, radius),
    }
    about |= _inputs(measured, given)
    simulated = Simulated(measured.get("response"), measured.get("response_sums"))
    draft = _of_jets(about, simulated, share)
    if is_network(method):
        _add_recoil_factor(draft, measured["recoil_sums"], simulated)

    counts: Any = about["events"]
    factors = _pileup_factors(draft, measured["vertices"]) if counts[DATA] else {}
    jet_share = min(pileup_jets.MOST_EVENTS / sum(counts[SIMULATION].values()), 1.0)
    last = step(EVENTS, calibration=draft.calibration(), balance=bool(counts[DATA]))
    measured = measure(replace(last, pileup_factors=factors, jet_share=jet_share))
    _add_met(draft, measured)
    residual = Residual(measured) if counts[DATA] else None
    _add_data(draft, measured, residual, simulated)
    sources, draft.about["sources"] = uncertainties.sources(simulated, residual)
    draft.corrections |= sources
    if uncertainties.FLAVOUR not in sources:
        draft.note("No flavour source: too few jets match a quark or gluon of the hard process in the files.")
    if learnt := pileup_jets.fit(measured["pileup_jets"]):
        draft.about["pileup_id"] = learnt
    else:
        draft.note(f"No puIdDisc: it needs {pileup_jets.MIN_JETS} pileup jets above 15 GeV, and as many real ones.")
    return draft.calibration()


def _inputs(measured: Measured, given: Collection[str]) -> dict[str, Any]:
    """What the file records of the events that it saw."""
    if len(kinds := measured["kinds"]) > 1:
        found = "; ".join(f"{kind} in {', '.join(sorted(datasets))}" for kind, datasets in sorted(kinds.items()))
        raise UserError(f"A calibration holds for one kind of input, but the files have several: {found}.")
    return {
        "kind": next(iter(kinds), None),
        "hands_on": sorted(map(json.loads, measured.get("hands_on", {})), key=str),
        "acceptance": {
            name: {"given": name in given, "values": sorted(values)} for name, values in measured["acceptance"].items()
        },
        "events": {
            role: {dataset: count for dataset, count in sorted(measured["roles"].get(role, {}).items()) if count}
            for role in (SIMULATION, DATA)
        },
    }


def _of_jets(about: Mapping[str, Any], simulated: Simulated, share: Array) -> _Draft:
    found = {
        "uses_area": bool(share.any()),
        "rho_range": np.round(simulated.rho[[0, -1]], 2).tolist(),
        "jets": simulated.jets,
        "met": {TYPE_1: {}},
        "notes": list(simulated.notes()),
    }
    error = simulated.resolution_error(TRUE_PT)
    corrections = {
        "L1FastJet": tables.after_offset(ETA, RAW_PT, simulated.rho, simulated.pileup(), share),
        "L1RC": tables.after_offset(ETA, RAW_PT[:1], simulated.rho[:1], np.ones((len(share), 1, 1)), share),
        "L2Relative": tables.against_pt(ETA, RAW_PT, simulated.relative()),
        "PtResolution": tables.against_pileup(ETA, TRUE_PT, simulated.rho, simulated.resolution()),
        "ScaleFactor": tables.scale_factor(ETA, TRUE_PT, np.ones_like(error), error),
        "UnclusteredEnergy": tables.unclustered_energy(),
    }
    return _Draft({**about, **found}, corrections)


def _add_recoil_factor(draft: _Draft, recoil_sums: hist.Hist, simulated: Simulated) -> None:
    draft.corrections[f"{BY_RESPONSE}Factor"], events = recoil_response.fit(recoil_sums, simulated.rho)
    draft.about["met"] = {BY_RESPONSE: {"events": events}, TYPE_1: {}}
    if events < recoil_response.MIN_EVENTS:
        draft.note(f"MET: {events} events with a recoil or a dijet are too few, so its response is not corrected.")


def _pileup_factors(draft: _Draft, vertices: hist.Hist) -> dict[str, list[float]]:
    data, factors = of_label(vertices, DATA).value.sum(axis=0)[:, 0], {}
    for dataset, counts in sorted(
        zip(vertices.axes[0], of_label(vertices, SIMULATION).value, strict=True), key=lambda pair: pair[0]
    ):
        if (table := pileup_weights.table(data, *counts.T)) is not None:
            factors[dataset] = [float(f"{factor:.6g}") for factor in table]
        elif counts.any():
            draft.note(
                f"{dataset}: too few of its events have the data's pileup, so its balance is not weighted to that."
            )
    return factors


def _add_met(draft: _Draft, measured: Measured) -> None:
    draft.about["raw_met"] = noise.error_and_response(measured["met_error_sums"], RAW)
    for form, found in draft.about["met"].items():
        found |= noise.error_and_response(measured["met_error_sums"], form)
        found["noise"] = noise.fit(measured["noise"], measured["noise_sums"], form)
        found["shift"] = {}
        for role, corrections in {SIMULATION: draft.corrections, DATA: draft.for_data}.items():
            corrections[f"{form}Shift"], shift = met_shift.fit(measured["met_shift_sums"], form, role == DATA)
            found["shift"] |= {role: shift} if shift else {}


def _add_data(draft: _Draft, measured: Measured, residual: Residual | None, simulated: Simulated) -> None:
    """The residual correction, and the resolution's scale factor."""
    if residual is None:
        draft.note("No data was given, so data gets simulation's scale and resolution, and no uncertainty for that.")
        return
    draft.for_data["L2L3Residual"] = tables.against_pt(BALANCE_ETA, TRUE_PT, residual.at(TRUE_PT)[0])
    draft.about["residual"] = residual.summary()
    draft.note(*residual.notes())
    if (rows := resolution.scale_factors(measured["dijet_width"])) is None:
        draft.note(
            f"Too few dijets to measure the resolution in data to {resolution.MAX_ERROR}, so its scale factor is 1."
        )
        return
    draft.about["resolution"] = rows
    factor, error = (np.array([[row[key]] for row in rows])[BALANCE_BIN] for key in ("factor", "error"))
    error = np.minimum(np.hypot(error, simulated.resolution_error(TRUE_PT)), factor)
    draft.corrections["ScaleFactor"] = tables.scale_factor(ETA, TRUE_PT, factor, error)
