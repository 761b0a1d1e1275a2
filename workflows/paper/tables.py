"""Our scores beside the published ones, which are in brackets."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

import coffea_pu as pu
from coffea_pu.record.labels import LV, PU
from coffea_pu.scoring.scores import format_score
from coffea_pu.scoring.tuning import OBSERVABLES
from coffea_pu.training.masking import masked
from coffea_pu.training.recipe import Recipe
from workflows.markdown import gain, table
from workflows.paper import published

Scores = Mapping[str, Mapping[str, float]]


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
    scores, rows = [results.scores(dataset) for dataset in results.datasets], []
    for name, theirs in published.TABLE_2.items():
        training = "Supervised" if "supervised" in name else "Label-free"
        title = (
            "PUPPI without cuts" if name.startswith("puppi") else f"{training}, trained at {name.rpartition('_')[2]}"
        )
        ours = (f"{100 * found[name]['auc']:.1f} ± {100 * found[name]['auc_error']:.1f}" for found in scores)
        rows.append([title, *(f"{a} ({b})" for a, b in zip(ours, theirs, strict=True))])
    return table(["Model", *(f"Tested at {pileup}" for pileup in published.PILEUPS)], rows)


def models(scores: Scores) -> str:
    """The slides' table, with the paper's network and the other baselines added."""
    keys = ["auc", *(f"{name}_{figure}" for name in OBSERVABLES for figure in ("bias", "resolution"))]
    rows = []
    for name, found in scores.items():
        theirs = [f" ({value:.3f})" for value in published.SLIDES[name]] if name in published.SLIDES else [""] * 7
        rows.append([name, *(format_score(found, key) + note for key, note in zip(keys, theirs, strict=True))])
    titles = (f"{name} {figure}" for name in ("MET", "Jet pT", "Jet mass") for figure in ("bias", "resolution"))
    return table(["Method", "AUC", *titles], rows)


def gains(scores: Scores) -> str:
    """Each network's gain in resolution over the two PUPPIs."""
    rows, rivals = [], ("PUPPI, CMS tune", "PUPPI, best-tuned")
    for name in (name for name in scores if name.startswith(("Paper", "Gated", "GraphSage"))):
        cells = [gain(scores[name], scores[rival], observable) for rival in rivals for observable in OBSERVABLES]
        if name in published.SLIDES:
            for place in range(3):
                ours, puppi = (published.SLIDES[method][2 + 2 * place] for method in (name, rivals[0]))
                cells[place] += f" ({1 - ours / puppi:+.0%})"
        rows.append([name, *cells])
    titles = (f"{name} over {rival}" for rival in ("CMS tune", "best-tuned") for name in ("MET", "Jet pT", "Mass"))
    return table(["Network", *titles], rows)
