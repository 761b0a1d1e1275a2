"""Scores that need a row for each event: MET at equal response in bins of the true one, and fake jets."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

import coffea_pu as pu
from coffea_pu.methods.calling import flat_weights, met_tune
from coffea_pu.physics import matching
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples, Stored
from coffea_pu.scoring.recoil import error_at_equal_response
from coffea_pu.scoring.tables import Field, with_gain
from workflows.markdown import score_table

EDGES = (5.0, 12.0, 25.0, 50.0, np.inf)
"""Of the true MET, in GeV. Below the first it has no direction to speak of."""
_BINS = {f"from_{low:g}": (low, high) for low, high in pairwise(EDGES)}


def met_scores(chunks: Iterable[pu.Events], methods: Mapping[str, Any]) -> Stored:
    """Each method's error in each bin and in `all`, with its gains over every other; and its `response` in all."""
    seen, truths = defaultdict[str, list[Array]](list), []
    for events in chunks:
        assert events.flat_truth is not None
        truths.append(missing(events.flat_truth))
        for name, method in methods.items():
            seen[name].append(missing(events.flat, flat_weights(name, met_tune(method, events), events, "test")))
    true = np.concatenate(truths)
    true_pt = np.hypot(*true.T)
    resamples = Resamples.of(np.ones(len(true)))
    masks = {key: (true_pt >= low) & (true_pt < high) for key, (low, high) in _BINS.items()}
    masks["all"] = used = true_pt >= EDGES[0]
    samples = {}
    for name in methods:
        met = np.concatenate(seen[name])
        samples[name] = {key: error_at_equal_response(met[m], true[m], resamples[m]) for key, m in masks.items()}
        parallel = parallel_and_perpendicular(met, true)[0]
        samples[name]["response"] = resamples[used].total(parallel[used]) / resamples[used].total(true_pt[used])
    return paired.stored(samples, [(ours, rival) for ours in methods for rival in methods], masks)


def met_table(title: str, found: Stored, rival: str) -> str:
    titles = {key: f"From {low:g} GeV" for key, (low, _) in _BINS.items()} | {"all": "All"}
    fields = [with_gain(name, key, rival, digits=2) for key, name in titles.items()]
    return score_table(title, found, [*fields, Field("Response", "response", digits=2, with_error=False)])


def jets_found(chunks: Iterable[pu.Events], ours: Any, rival: Any) -> dict[str, float]:
    """Fakes an event, and the share of forward truth jets that are found; each with its difference from a rival."""
    rows = defaultdict[str, list[Array]](list)
    for events in chunks:
        assert events.flat_truth is not None
        true = Clustering(events.flat_truth).jets(DEFAULT_RADIUS, matching.PARTNER_PT)
        for name, method in {"ours": ours, "rival": rival}.items():
            jets = Clustering(events.flat, events.flat_weights(method(events))).jets(
                DEFAULT_RADIUS, matching.PARTNER_PT
            )
            claimed, real = matching.partnered(jets, true)
            wanted, found = matching.partnered(true, jets)
            forward = is_forward(true.eta[wanted])
            counted = (jets.event[claimed[~real]], true.event[wanted[forward & found]], true.event[wanted[forward]])
            rows[name].append(np.stack([np.bincount(each, minlength=len(events)) for each in counted]))
    counts = {name: np.concatenate(parts, axis=1) for name, parts in rows.items()}
    resamples = Resamples.of(np.ones(counts["ours"].shape[1]))
    samples = {
        name: {"fakes": resamples.mean(fakes), "forward": resamples.total(found) / resamples.total(wanted)}
        for name, (fakes, found, wanted) in counts.items()
    }
    differences = {f"{key}_difference": values - samples["rival"][key] for key, values in samples["ours"].items()}
    return paired.plain({key: paired.estimate(values) for key, values in (samples["ours"] | differences).items()})


def jets_table(title: str, found: Stored) -> str:
    fields = [
        Field(name, key, digits=3, with_error=False, bracket=Field("", f"{key}_difference", digits=3, signed=True))
        for key, name in {"fakes": "Fakes an event", "forward": "Forward jets found"}.items()
    ]
    return score_table(title, found, fields)
