"""How a model does on held-out events, beside its rival and PUPPI, with no use of truth."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import hist
import numpy as np

from coffea_pu.methods.calling import Method
from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics import balanced
from coffea_pu.record.events import Events
from coffea_pu.scoring import scores
from coffea_pu.scoring.histograms import AXES
from coffea_pu.scoring.paired import plain
from coffea_pu.scoring.tables import Field, by_row, text_table
from coffea_pu.scoring.validation import comparison
from coffea_pu.scoring.validation.balance import Imbalance
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.embedding import Embedding
from coffea_pu.scoring.validation.rows import joined
from coffea_pu.training.data import Data
from coffea_pu.training.objectives.masking import masked
from coffea_pu.training.recipe import Recipe

_BATCH_EVENTS = 50
_CALIBRATION_EDGES = (0.0, 0.02, 0.1, 0.3, 0.6, 0.9, 1.0)
_SOURCE = "the held-out events"


def compare(
    methods: Mapping[str, Method], data: Data, embed: bool = True, more: Mapping[str, Method] = {}
) -> Comparison:
    """In the held-out events' balance and, if there is a pool, their embedding. `more` are not embedded."""
    batches = data.store.whole(data.held_out, _BATCH_EVENTS)
    rows = [Imbalance.of(events, balanced.find(events), {**methods, **more}, _SOURCE) for events in batches]
    pool = data.held_out_pool if embed else None
    return Comparison(joined(rows), Embedding.of(data.store, data.held_out, pool, methods) if pool else None)


def validate(networks: Mapping[str, Method], data: Data) -> dict[str, Any]:
    """What the model file stores of its scores. The trained network comes first."""
    compared: dict[str, Method] = {**networks, "PUPPI": Puppi()}
    more: dict[str, Method] = {"PUPPI, no cuts": Puppi(cuts=False)}
    found = compare(compared, data, more=more)
    stored: dict[str, dict[str, Any]] = comparison.stored(found.samples, [("network", rival) for rival in compared])
    for name, method in {**compared, **more}.items():
        stored[name] |= _on_masked_tracks(method, data.store.whole(data.held_out, _BATCH_EVENTS))
    notes = [*found.notes(stored), *([found.embedding.note] if found.embedding else [])]
    return {"validation": stored, "validation_notes": notes}


def _on_masked_tracks(method: Method, batches: Iterable[Events]) -> dict[str, Any]:
    rng = np.random.default_rng(0)  # every method sees the same masks
    roc = hist.Hist(*AXES["roc"], storage="weight")
    calibration = np.zeros((3, len(_CALIBRATION_EDGES) - 1))  # tracks, their weights, LV tracks
    for events in batches:
        with_masks, particles, labels = masked(events, Recipe(()), rng)
        weights = events.flat_weights(method(with_masks))[particles]
        roc.fill("LV", weights[labels]).fill("PU", weights[~labels])
        for row, values in zip(calibration, (None, weights, labels * 1.0), strict=True):
            row += np.histogram(weights, _CALIBRATION_EDGES, weights=values)[0]
    found: dict[str, Any] = {
        "calibration": [
            {"weights": list(edges), "tracks": int(tracks), "mean_weight": total / tracks, "lv_share": hard / tracks}
            for edges, (tracks, total, hard) in zip(pairwise(_CALIBRATION_EDGES), calibration.T, strict=True)
            if tracks
        ]
    }
    return found | plain({"track_auc": scores.auc(roc)})


def outcome(training: Mapping[str, Any]) -> str:
    """Of a fine-tuning."""
    said = []
    for stage, title in {"jets": "jets", "met": "MET"}.items():
        if training[stage]:
            reason = training[stage]["not_better"]
            said.append(f"For {title}, the new network is " + (f"not better: {reason}." if reason else "better."))
    if training["not_better"]:
        return " ".join([*said, "The model file holds the starting weights."])
    return " ".join([*said, "The model file holds what is better."])


def _calibration_title(edges: Iterable[float]) -> str:
    low, high = edges
    return f"Mean weight / LV share, weights {low:g}–{high:g}"


def _calibration_cells(of_method: Mapping[str, Any]) -> dict[str, str]:
    return {
        _calibration_title(row["weights"]): f"{row['mean_weight']:.3f} / {row['lv_share']:.3f}"
        for row in of_method["calibration"]
    }


def describe(training: Mapping[str, Any]) -> str:
    """A model's cutflow, objectives and validation."""
    counts = {cut: {"events": count} for cut, count in training["cutflow"].items()}
    cutflow = by_row("Cut", counts, [Field("Events", "events", digits=0)])
    found = {name: of_method | _calibration_cells(of_method) for name, of_method in training["validation"].items()}
    bins = [Field(title, title) for title in map(_calibration_title, pairwise(_CALIBRATION_EDGES))]
    rows = comparison.table(f"Validation on {training['held_out_events']} held-out events", found, bins)
    lines = [text_table(cutflow), "", text_table(rows), "", *training["validation_notes"]]
    learnt = [*training["recipe"]["objectives"], *(training["met"]["recipe"]["objectives"] if training["met"] else ())]
    lines.append(f"The network learnt from: {', '.join(dict.fromkeys(learnt))}.")
    lines += filter(None, [training["pileup"], training["started_from"] and outcome(training)])
    return "\n".join(lines)
