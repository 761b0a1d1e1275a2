"""How a model does on held-out events, beside PUPPI, with no use of truth."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any

import hist
import numpy as np

from coffea_pu.events import Events
from coffea_pu.methods.calling import Method, apply
from coffea_pu.methods.puppi import Puppi
from coffea_pu.particles import Array
from coffea_pu.physics import scores
from coffea_pu.physics.balanced import HARD_Z, recoils
from coffea_pu.physics.histograms import AXES
from coffea_pu.physics.met import missing
from coffea_pu.training.intake import PUPPI_LABEL
from coffea_pu.training.masking import masked
from coffea_pu.training.recipe import Recipe
from coffea_pu.training.store import Store

_BATCH_EVENTS = 50
_CALIBRATION_EDGES = (0.0, 0.02, 0.1, 0.3, 0.6, 0.9, 1.0)


def validate(networks: Mapping[str, Method], store: Store, held_out: Array) -> dict[str, dict[str, Any]]:
    """Beside PUPPI: AUC and calibration on masked tracks, and the MET width and Z recoil in balanced events."""
    methods: dict[str, Method] = {**networks, "PUPPI": Puppi(), "PUPPI, no cuts": Puppi(cuts=False)}
    return {name: _validate(method, store, held_out) for name, method in methods.items()}


def _as_seen_by(method: Method, events: Events) -> Events:
    if not isinstance(method, Puppi):
        return events
    label = np.where(events.flat.charge != 0, events.flat.further[PUPPI_LABEL], events.label)
    return replace(events, label=label, flat=replace(events.flat, further={}))


def _validate(method: Method, store: Store, held_out: Array) -> dict[str, Any]:
    rng = np.random.default_rng(0)  # every method sees the same masks
    roc = hist.Hist(*AXES["roc"], storage="weight")
    calibration = np.zeros((3, len(_CALIBRATION_EDGES) - 1))  # tracks, their weights, LV tracks
    met, z = [], []
    for start in range(0, len(held_out), _BATCH_EVENTS):
        events = store.get(held_out[start : start + _BATCH_EVENTS])
        with_masks, particles, labels = masked(events, Recipe(()), rng)
        weights = events.flat_weights(method(_as_seen_by(method, with_masks)))[particles]
        roc.fill("LV", weights[labels]).fill("PU", weights[~labels])
        for row, values in zip(calibration, (None, weights, labels * 1.0), strict=True):
            row += np.histogram(weights, _CALIBRATION_EDGES, weights=values)[0]
        events, z_momentum = recoils(events)
        met.append(missing(events.flat, apply("", method, _as_seen_by(method, events), "the held-out events")[1]))
        z.append(z_momentum)

    found: dict[str, Any] = {
        "calibration": [
            {"weights": list(edges), "tracks": int(tracks), "mean_weight": total / tracks, "lv_share": hard / tracks}
            for edges, (tracks, total, hard) in zip(pairwise(_CALIBRATION_EDGES), calibration.T, strict=True)
            if tracks
        ]
    }
    if np.isfinite(area := scores.auc(roc).value):
        found["track_auc"] = area
    recoil, z_momentum = np.concatenate(met), np.concatenate(z)
    if len(z_momentum) >= scores.MIN_ENTRIES:
        low, _, high = np.quantile(recoil - z_momentum, scores.LEVELS)
        found["met_width"] = (high - low) / 2
    hard = np.hypot(*z_momentum.T) > HARD_Z
    if hard.sum() >= scores.MIN_ENTRIES:
        found["z_recoil_response"] = np.median(
            (recoil * z_momentum)[hard].sum(axis=1) / (z_momentum[hard] ** 2).sum(axis=1)
        )
    return found


def kept_the_start(training: Mapping[str, Any]) -> str:
    return f"The new network is not better: {training['not_better']}. The model file holds the starting weights."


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
        rows.append(
            [title, *(f"{found[key]:.3f}" if key in found else "too few events" for found in validation.values())]
        )
    for edges in pairwise(_CALIBRATION_EDGES):
        cells = (
            [
                f"{row['mean_weight']:.3f} / {row['lv_share']:.3f}"
                for row in found["calibration"]
                if row["weights"] == list(edges)
            ]
            for found in validation.values()
        )
        rows.append(
            [f"Mean weight / LV share, weights {edges[0]:g}–{edges[1]:g}", *("".join(cell) or "–" for cell in cells)]
        )
    lines = [f"{title:<46}" + "".join(f"{cell:>22}" for cell in cells) for title, *cells in rows]
    return "\n".join([*lines, "", kept_the_start(training)] if training.get("not_better") else lines)
