"""Simulated samples, weighted to the pileup of the data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from coffea_pu.calibration import pileup_weights
from coffea_pu.record.particles import Array
from coffea_pu.scoring.validation import survey
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.report import Sample


def to_the_data(samples: Sequence[Sample]) -> list[Sample]:
    """By the number of vertices in all selected events of all data."""
    data = [sample.survey["events"].values() for sample in samples if sample.simulated is False]
    return [_weighted(sample, np.sum(data, axis=0)) if data and sample.simulated else sample for sample in samples]


def _mean(counts: Array) -> float:
    return float(np.arange(len(counts)) @ counts / (counts.sum() or np.nan))


def _weighted(sample: Sample, data: Array) -> Sample:
    before = sample.survey["vertices"].values()
    factors = pileup_weights.table(data, sample.survey["events"].values(), before)
    means = f"It has {_mean(before):.1f} vertices on average, and the data {_mean(data):.1f}."
    if factors is None:
        return replace(
            sample, notes=[*sample.notes, f"{means} Too few events overlap to weight it to the data's pileup."]
        )
    rows, embedding = sample.comparison.imbalance, sample.comparison.embedding
    rows = replace(rows, weight=rows.weight * factors[pileup_weights.place(rows.vertices)])
    if embedding is not None:
        embedding = replace(
            embedding, weight=embedding.weight * factors[pileup_weights.place(embedding.vertices[:, 0])]
        )
    note = f"{means} Weighted to the data's pileup, as here, it has {_mean(before * factors):.1f}."
    weighted = survey.reweighted(sample.survey, factors)
    return replace(sample, comparison=Comparison(rows, embedding), notes=[*sample.notes, note], survey=weighted)
