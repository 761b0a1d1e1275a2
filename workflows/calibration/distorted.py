"""Simulation with a known distortion, given to a calibration as data."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from coffea.processor import accumulate

from coffea_pu.calibration.deriving import met_shift, resolution
from coffea_pu.calibration.deriving.derive import derive
from coffea_pu.calibration.deriving.histograms import BALANCE_ETA, DATA
from coffea_pu.calibration.deriving.measurements import hadronic_truth_jets
from coffea_pu.calibration.deriving.residual import Residual
from coffea_pu.calibration.deriving.steps import EVENTS, Step
from coffea_pu.calibration.stored import Calibration
from coffea_pu.methods.calling import Method
from coffea_pu.physics import area, matching
from coffea_pu.physics.jets import Jets
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array, is_lepton
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.tables import Field
from workflows.calibration.closure import Found
from workflows.calibration.samples import BALANCE, Samples
from workflows.markdown import score_table

SCALE, WIDER, MODULATION = 1.05, 1.2, 0.02
TRIALS = 6
_SCORED_PT = (60, 130)  # of the jets in which the truth shows what the distortion does: where the balance measures it


def distorted(events: Events, calibration: Calibration, rng: np.random.Generator) -> Events:
    """All but the leptons lose 5% of their pT and are modulated in φ, and those about each truth jet share a noise."""
    flat, true = events.flat, hadronic_truth_jets(events, calibration.radius, 12.0)
    width = calibration.evaluate("PtResolution", true.eta, true.pt, area.rho(events)[true.event])
    noise = np.append(1 + math.sqrt(WIDER**2 - 1) * width * rng.standard_normal(len(width)), 1).clip(0.1)
    particles = Jets(flat.offsets, flat.event, flat.pt, flat.eta, flat.phi, flat.mass)
    factor = noise[matching.nearest(particles, np.arange(len(flat.pt)), true, 1.25 * calibration.radius)]
    factor *= (1 + MODULATION * np.cos(flat.phi - 1)) / SCALE
    return replace(
        events, flat=flat.with_columns(pt=flat.pt * np.where(is_lepton(flat.pdg_id), 1, factor).astype("f4"))
    )


@dataclass
class Study:
    samples: Samples
    method: Method
    of_simulation: Calibration
    """Whose resolution sets the size of the noise."""
    trials: dict[int, Any] = field(default_factory=lambda: defaultdict(dict))
    """The last pass's output, for each of some disjoint parts of the events."""

    def _chunks(self, role: str) -> Iterator[tuple[str, Events]]:
        rng = np.random.default_rng(0)
        for sample in BALANCE[role]:
            for events in self.samples.chunks(sample):
                yield sample.process, distorted(events, self.of_simulation, rng) if role == DATA else events

    def _outputs(self, step: Step) -> Iterator[dict[str, Any]]:
        for role in BALANCE:
            for number, (process, events) in enumerate(self._chunks(role)):
                yield (output := step(events, f"{process} {role}", events.weight, process, role == DATA))
                if step.title == EVENTS:
                    self.trials[number % TRIALS] = accumulate([output], self.trials[number % TRIALS])

    def _needed(self, calibration: Calibration) -> dict[str, Array]:
        """What the distortion does by the truth. The weights answer to it too, so this is not quite what was put in."""
        plain = calibration.with_about(
            {"met": {form: found | {"shift": {}} for form, found in calibration.about["met"].items()}}
        )
        before = Found.of(self.samples.chunks(*BALANCE[DATA]), self.method, plain)
        after = Found.of((events for _, events in self._chunks(DATA)), self.method, plain)

        def quantiles(found: Found, low: float, high: float) -> Array:
            pt, eta = found.true["pt"], found.true["eta"]
            response = found.true["response"][(pt > _SCORED_PT[0]) & (pt < _SCORED_PT[1]) & (eta >= low) & (eta < high)]
            resamples = Resamples.of(np.ones(len(response)), resamples=1)
            return np.r_[1 / resamples.median(response), resamples.resolution(response)]

        scale, width = np.transpose([quantiles(after, *eta) / quantiles(before, *eta) for eta in pairwise(BALANCE_ETA)])
        shift = (after.events["calibrated"] - before.events["calibrated"]).mean(axis=0)
        return {"residual": scale, "resolution": width, "shift": shift}

    def tables(self) -> Iterator[str]:
        calibration = derive(
            lambda step: accumulate(self._outputs(step)), "method", self.method, self.of_simulation.radius
        )
        about, needed = calibration.about, self._needed(calibration)
        form = next(iter(about["met"]))
        found = _measured(about["residual"], about.get("resolution"), about["met"][form]["shift"].get(DATA))
        trials = [
            _measured(
                Residual(each).summary(),
                resolution.scale_factors(each["dijet_width"]),
                met_shift.fit(each["met_shift_sums"], form, True)[1],
            )
            for each in self.trials.values()
        ]
        regions = [f"{low:g} to {high:g}" for low, high in pairwise(BALANCE_ETA)]
        names = {"residual": regions, "resolution": regions, "shift": ["x, GeV", "y, GeV"]}
        rows = {
            f"{key.title()}, {name}": {"found": value, "found_error": error, "needed": true}
            for key, (values, errors) in found.items()
            for name, value, error, true in zip(names[key], values, errors, needed[key], strict=True)
        }
        yield score_table("Distorted data", rows, [Field("Found", "found"), Field("By the truth", "needed", digits=3)])
        coverage = {}
        for key in found:
            covered = [np.abs(trial[key][0] - needed[key]) < trial[key][1] for trial in trials if key in trial]
            coverage[key.title()] = {"covered": np.sum(covered), "of": np.size(covered)}
        fields = [Field("Within their error of the truth", "covered", digits=0), Field("Of", "of", digits=0)]
        yield score_table(f"{TRIALS} disjoint trials", coverage, fields)


def _measured(residual: Any, factors: Any, shift: Any) -> dict[str, Array]:
    """Of each that was measured: a row of values and a row of errors."""
    by_eta = {"residual": residual, "resolution": factors}
    found = {key: np.transpose([(row["factor"], row["error"]) for row in rows]) for key, rows in by_eta.items() if rows}
    return found | ({"shift": np.array([shift["mean"], shift["error"]])} if shift else {})
