"""What a calibration found, as the tables that `calibrate` prints."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from coffea_pu.calibration.deriving.noise import RESPONSE_PT
from coffea_pu.calibration.deriving.pileup_jets import SCORED_PT
from coffea_pu.calibration.stored import BY_RESPONSE, TYPE_1
from coffea_pu.physics import regions
from coffea_pu.scoring.tables import Field, Rows, by_row


def tables(about: Mapping[str, Any]) -> Iterator[Rows]:
    yield _met(about)
    if "residual" in about:
        yield _of_data(about)
    if shifts := next(iter(about["met"].values()))["shift"]:
        yield _shifts(shifts)
    if about.get("pileup_id", {}).get("working_points"):
        yield _pileup_id(about["pileup_id"]["working_points"])


def _met(about: Mapping[str, Any]) -> Rows:
    scaled = BY_RESPONSE in about["met"]
    titles = {BY_RESPONSE: "Scaled", TYPE_1: "Type 1, of the weights for jets" if scaled else "Type 1"}
    rows = {"Raw": about["raw_met"]} | {titles[form]: found for form, found in about["met"].items()}
    response = Field(f"Response above {RESPONSE_PT:g} GeV", "response", digits=3)
    return by_row("MET in the simulation", rows, [Field("Mean error [GeV]", "error", digits=1), response])


def _of_data(about: Mapping[str, Any]) -> Rows:
    rows: dict[str, dict[str, float]] = {}
    for key in ("residual", "resolution"):
        for row in about.get(key, ()):
            rows.setdefault("{:g} to {:g}".format(*row["eta"]), {}).update(
                {key: row["factor"], f"{key}_error": row["error"]}
            )
    fields = [
        Field("Residual correction", "residual", digits=3),
        Field("Resolution, data / simulation", "resolution", digits=2),
    ]
    return by_row("|η|", rows, fields)


def _shifts(shifts: Mapping[str, Any]) -> Rows:
    rows = {
        role: dict(zip(("x", "y", "x_error", "y_error"), [*found["mean"], *found["error"]], strict=True))
        for role, found in shifts.items()
    }
    return by_row(
        "The MET's mean, which is subtracted", rows, [Field(f"{key} [GeV]", key, signed=True) for key in "xy"]
    )


def _pileup_id(points: list[dict[str, Any]]) -> Rows:
    rows = {}
    for point in points:
        row = rows[f"{regions.LABELS[point['region']]}, efficiency {point['efficiency']:.0%}"] = dict(point)
        if count := point["pileup_jets"]:
            smoothed = (point["pileup_left"] + 0.5) / (count + 1)
            row |= {
                "rejection": 1 - point["pileup_left"] / count,
                "rejection_error": math.sqrt(smoothed * (1 - smoothed) / count),
            }
    fields = [
        Field("puIdDisc above", "cut", digits=3),
        Field("Pileup jets rejected", "rejection", digits=0, percent=True),
        Field("of", "pileup_jets", digits=0),
    ]
    return by_row("Held-out jets of {:g} to {:g} GeV".format(*SCORED_PT), rows, fields)
