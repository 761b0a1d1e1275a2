"""CMS's events against a reference, as a table: the truth, or the event before pileup was added."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import coffea_pu as pu
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.validation.reference import Outcome, Reference
from workflows.markdown import compared, table

Found = Mapping[str, Mapping[str, Array]]
"""By method and score, its samples."""


def scores(weights: Mapping[str, Any], events: pu.Events, reference: Reference, rescaled: bool) -> Found:
    """From each method's flat `weights` for jets and for MET. However few the events are, and with fakes as a count."""
    resamples, found = paired.Resamples.of(np.ones(len(events)), least=1), {}
    for name, (for_jets, for_met) in weights.items():
        found[name] = Outcome.of(for_jets, for_met, events.flat, reference).scores(resamples, rescaled)
        found[name]["fakes"] *= len(events)
    return found


def compare(title: str, found: Found, rival: str, recoil: str) -> str:
    """With each method set against the rival."""
    digits = {"recoil": 1, "jet_pt": 3, "forward": 2, "fakes": 0}

    def cell(score: str, method: str) -> str:
        theirs = None if method == rival else found[rival][score]
        return compared(found[method][score], theirs, digits[score], score in ("recoil", "jet_pt"))

    header = [title, f"{recoil} error, GeV", "Jet pT resolution", "Forward jets found", "Fakes"]
    return table(header, ([method, *(cell(score, method) for score in digits)] for method in found))
