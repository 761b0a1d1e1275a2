"""CMS's events against a reference, as a table: the truth, or the event before pileup was added."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import coffea_pu as pu
from coffea_pu.scoring import paired
from coffea_pu.scoring.tables import Field, with_gain
from coffea_pu.scoring.validation.reference import Outcome, Reference
from workflows.markdown import score_table


def scores(weights: Mapping[str, Any], events: pu.Events, reference: Reference, rescaled: bool) -> paired.Samples:
    """From each method's flat `weights` for jets and for MET. However few the events are, and with fakes as a count."""
    resamples = paired.Resamples.of(np.ones(len(events)), least=1)
    found = {}
    for name, (for_jets, for_met) in weights.items():
        found[name] = Outcome.of(for_jets, for_met, events.flat, reference).scores(resamples, rescaled)
        found[name]["fakes"] *= len(events)
    return found


def compare(title: str, found: paired.Samples, rival: str, recoil: str) -> str:
    """With each method set against the rival."""
    fields = [
        with_gain(f"{recoil} error, GeV", "recoil", rival, digits=1),
        with_gain("Jet pT resolution", "jet_pt", rival, digits=3),
        _with_difference("Forward jets found", "forward", digits=2),
        _with_difference("Fakes", "fakes", digits=0),
    ]
    stored = paired.stored(found, [(method, rival) for method in found], compared=("recoil", "jet_pt"))
    for method in found.keys() - {rival}:
        differences = {f"{key}_difference": found[method][key] - found[rival][key] for key in ("forward", "fakes")}
        stored[method] |= paired.plain({key: paired.estimate(samples) for key, samples in differences.items()})
    return score_table(title, stored, fields)


def _with_difference(title: str, key: str, digits: int) -> Field:
    difference = Field("", f"{key}_difference", digits=digits, signed=True)
    return Field(title, key, digits=digits, with_error=False, bracket=difference)
