"""How a model does on held-out events, beside PUPPI, with no use of truth."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import hist
import numpy as np

from coffea_pu.events import Array
from coffea_pu.physics import scores
from coffea_pu.physics.histograms import AXES
from coffea_pu.physics.met import missing
from coffea_pu.processor import Method
from coffea_pu.training import losses
from coffea_pu.training.store import Store

_BATCH_EVENTS = 50
_CALIBRATION_EDGES = (0.0, 0.02, 0.1, 0.3, 0.6, 0.9, 1.0)


def validate(methods: Mapping[str, Method], store: Store, held_out: Array) -> dict[str, dict[str, Any]]:
    """For each method: AUC and calibration on masked tracks, and the MET width and Z recoil in balanced events."""
    return {name: _validate(method, store, held_out) for name, method in methods.items()}


def _validate(method: Method, store: Store, held_out: Array) -> dict[str, Any]:
    rng = np.random.default_rng(0)  # every method sees the same masks
    roc = hist.Hist(*AXES["roc"], storage="weight")
    calibration = np.zeros((3, len(_CALIBRATION_EDGES) - 1))  # tracks, their weights, LV tracks
    met = []
    for start in range(0, len(held_out), _BATCH_EVENTS):
        which = held_out[start : start + _BATCH_EVENTS]
        events = store.get(which)
        question = losses.masked(events, rng)
        weights = events.flat_weights(method(question.events))[question.particles]
        roc.fill("LV", weights[question.answers]).fill("PU", weights[~question.answers])
        for row, values in zip(calibration, (None, weights, question.answers * 1.0), strict=True):
            row += np.histogram(weights, _CALIBRATION_EDGES, weights=values)[0]
        events = events[store.index["balanced"][which]]
        met.append(missing(events.flat, events.flat_weights(method(events))))

    found: dict[str, Any] = {
        "calibration": [
            {"weights": list(edges), "tracks": int(tracks), "mean_weight": total / tracks, "lv_share": hard / tracks}
            for edges, (tracks, total, hard) in zip(pairwise(_CALIBRATION_EDGES), calibration.T, strict=True)
            if tracks
        ]
    }
    if np.isfinite(area := scores.auc(roc).value):
        found["track_auc"] = area
    hidden = store.index["hidden"][held_out[store.index["balanced"][held_out]]].astype(np.float64)
    recoil = np.concatenate([np.empty((0, 2)), *met])
    if len(hidden) >= scores.MIN_ENTRIES:
        low, _, high = np.quantile(recoil - hidden, scores.LEVELS)
        found["met_width"] = (high - low) / 2
    hard = np.hypot(*hidden.T) > 30
    if hard.sum() >= scores.MIN_ENTRIES:
        found["z_recoil_response"] = np.median((recoil * hidden)[hard].sum(axis=1) / (hidden[hard] ** 2).sum(axis=1))
    return found


def describe(training: Mapping[str, Any]) -> str:
    """A model's cutflow and validation as tables."""
    validation = training["validation"]
    titles = {
        "track_auc": "AUC on masked tracks",
        "met_width": "MET width in balanced events [GeV]",
        "z_recoil_response": "Z recoil / Z pT",
    }
    rows = [["Events"], *([cut, str(count)] for cut, count in training["cutflow"].items()), [""]]
    rows.append([f"Validation on {training['held_out_events']} held-out events", *validation])
    for key, title in titles.items():
        rows.append([title, *(f"{own[key]:.3f}" if key in own else "too few events" for own in validation.values())])
    for edges in pairwise(_CALIBRATION_EDGES):
        cells = (
            [
                f"{row['mean_weight']:.3f} / {row['lv_share']:.3f}"
                for row in own["calibration"]
                if row["weights"] == list(edges)
            ]
            for own in validation.values()
        )
        rows.append(
            [f"Mean weight / LV share, weights {edges[0]:g}–{edges[1]:g}", *("".join(cell) or "–" for cell in cells)]
        )
    return "\n".join(f"{title:<46}" + "".join(f"{cell:>22}" for cell in cells) for title, *cells in rows)
