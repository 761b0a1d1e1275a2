"""Our scores beside the published ones, which are in brackets."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

import coffea_pu as pu
from coffea_pu.record.labels import LV, PU
from coffea_pu.scoring.paired import gain_key
from coffea_pu.scoring.run_tables import FIELDS, keyed_by_rival
from coffea_pu.scoring.tables import Field, Scores, gain_field
from coffea_pu.scoring.tuning import OBSERVABLES
from coffea_pu.training.objectives.masking import masked
from coffea_pu.training.recipe import Recipe
from workflows.markdown import score_table, table
from workflows.paper import published

_CMS_TUNE = "PUPPI, CMS tune"
_NETWORKS = ("Paper", "Gated", "GraphSage")
_SLIDES_KEYS = ("auc", *(f"{observable}_{score}" for observable in OBSERVABLES for score in ("bias", "resolution")))


def particles(samples: Mapping[int, Path]) -> str:
    """The paper's table 1."""
    rows = []
    for pileup, path in samples.items():
        events = pu.read(path, 0, 1000)
        assert events.hard_fraction is not None
        hard, neutral = events.hard_fraction > 0.5, events.unlabelled
        kinds = (events.label == LV, events.label == PU, neutral & hard, neutral & ~hard)
        cells = [f"{count.mean():.0f} ± {count.std():.0f}" for count in map(events.flat.total, kinds)]
        labels = masked(events, Recipe(()), np.random.default_rng(0)).labels
        cells += [f"{count / len(events):.0f}" for count in (labels.sum(), (~labels).sum())]
        rows.append([str(pileup), *(f"{a} ({b})" for a, b in zip(cells, published.TABLE_1[pileup], strict=True))])
    return table(["Pileup", "Charged LV", "Charged PU", "Neutral LV", "Neutral PU", "Masked LV", "Masked PU"], rows)


def transfer(results: pu.Results) -> str:
    """The paper's table 2: AUC in percent, trained × tested."""
    scores = [results.scores(dataset) for dataset in results.datasets]
    rows = {}
    for name, theirs in published.TABLE_2.items():
        training = "Supervised" if "supervised" in name else "Label-free"
        title = (
            "PUPPI without cuts" if name.startswith("puppi") else f"{training}, trained at {name.rpartition('_')[2]}"
        )
        row: dict[str, Any] = {}
        for pileup, found, value in zip(published.PILEUPS, scores, theirs, strict=True):
            row[f"{pileup}"] = 100 * found[name]["auc"]
            row[f"{pileup}_error"] = 100 * found[name]["auc_error"]
            row[f"{pileup}_published"] = str(value)
        rows[title] = row
    fields = (Field(f"Tested at {pileup}", str(pileup), digits=1) for pileup in published.PILEUPS)
    return score_table("Model", rows, map(_with_published, fields))


def _with_published(field: Field) -> Field:
    return replace(field, bracket=Field("", f"{field.key}_published"))


def _of_slides(method: str) -> dict[str, float]:
    return dict(zip(_SLIDES_KEYS, published.SLIDES[method], strict=True)) if method in published.SLIDES else {}


def models(scores: Scores) -> str:
    """The slides' table, with the paper's network and the other baselines added."""
    rows = {
        method: {**found, **{f"{key}_published": f"{value:.3f}" for key, value in _of_slides(method).items()}}
        for method, found in scores.items()
    }
    return score_table("Method", rows, (_with_published(FIELDS[key]) for key in _SLIDES_KEYS))


def gains(results: pu.Results) -> str:
    """Each network's gain in resolution over the two PUPPIs: for MET on Z(νν), and for jets on H(bb)."""
    rows: dict[str, dict[str, Any]] = {name: {} for name in results.methods if name.startswith(_NETWORKS)}
    fields = []
    for rival_title in ("CMS tune", "best-tuned"):
        for observable, title in OBSERVABLES.items():
            rival = _CMS_TUNE if rival_title == "CMS tune" else f"tuned for {observable}"
            key, resolution = gain_key(observable, rival), f"{observable}_resolution"
            fields.append(_with_published(gain_field(f"{title} over {rival_title}", key)))
            over_rival = results.gains(rival, "Z(νν)" if observable == "met" else "H(bb)")
            for name, row in rows.items():
                found = keyed_by_rival(over_rival[name], rival)
                row |= {each: found[each] for each in (key, f"{key}_error") if each in found}
                if rival == _CMS_TUNE and name in published.SLIDES:
                    theirs = 1 - _of_slides(name)[resolution] / _of_slides(rival)[resolution]
                    row[f"{key}_published"] = f"{theirs:+.0%}"
    return score_table("Network", rows, fields)
