"""Substructure: the soft-drop mass and τ21 of the leading R = 0.8 jet, in W(qq) Z(νν) above 300 GeV."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import awkward as ak
import fastjet
import numpy as np

import coffea_pu as pu
from coffea_pu.record.particles import Array
from coffea_pu.scoring import tuning
from coffea_pu.scoring.paired import Resamples, estimate, gain, gain_key, plain
from coffea_pu.scoring.tables import Field, with_gain
from workflows.default_model.simulated import Settings, settings_of
from workflows.markdown import score_table

_MIN_PT, _MAX_ETA, _RADIUS = 250.0, 2.0, 0.8


def _substructure(events: pu.Events, weights: ak.Array, axes: ak.Array) -> Array:
    """Rows of (soft-drop mass, τ21) of the jet nearest to each event's axis."""
    jets = pu.jets(events, weights, _RADIUS, min_pt=20, constituents=True)
    members = jets.constituents[np.arange(len(jets)), ak.argmin(jets.deltaR(axes), axis=1, mask_identity=False)]
    sequence = fastjet.ClusterSequence(ak.to_packed(members), fastjet.JetDefinition(fastjet.cambridge_algorithm, 10))
    mass = sequence.exclusive_jets_softdrop_grooming(R0=_RADIUS).msoftdrop
    tau = ak.to_numpy(sequence.njettiness(njets=[1, 2], R0=_RADIUS))
    return np.stack([ak.to_numpy(mass), tau[:, 1] / np.maximum(tau[:, 0], 1e-9)], 1)


def errors(chunks: Iterable[pu.Events], methods: Mapping[str, Any]) -> dict[str, Array]:
    """By method, rows of (mass over the true one, τ21 minus the true one)."""
    found: dict[str, list[Array]] = {name: [] for name in methods}
    for events in chunks:
        truth = pu.from_arrays(ak.with_field(events.truth, pu.LV, "label"))
        leading = ak.firsts(pu.jets(truth, pu.CHS()(truth), _RADIUS, min_pt=_MIN_PT))
        kept = ak.fill_none(abs(leading.eta) < _MAX_ETA, False).to_numpy()
        events, truth, axes = events[kept], truth[kept], ak.drop_none(leading[kept])
        true = _substructure(truth, pu.CHS()(truth), axes)
        is_w = np.abs(true[:, 0] - 80) < 20
        for name, method in methods.items():
            seen = _substructure(events, method(events), axes)[is_w]
            found[name].append(np.stack([seen[:, 0] / true[is_w, 0], seen[:, 1] - true[is_w, 1]], 1))
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _scores(found: Mapping[str, Array]) -> dict[str, dict[str, Array]]:
    """By score and method."""
    events = Resamples.of(np.ones(len(next(iter(found.values())))))
    return {
        "Soft-drop mass resolution": {name: events.resolution(rows[:, 0]) for name, rows in found.items()},
        "τ21 resolution": {name: events.width(rows[:, 1]) for name, rows in found.items()},
    }


def best_tuned(validation: Iterable[pu.Events]) -> Settings:
    """Every cone and central cut, with and without the photon rule."""
    central = [puppi for puppi in tuning.puppi_candidates().values() if puppi.forward_cut_scale == 1]
    puppis = {repr(each): each for puppi in central for each in (puppi, replace(puppi, photon_pt=pu.Puppi().photon_pt))}
    scores = _scores(errors(validation, puppis))
    return {title: settings_of(puppis[min(puppis, key=lambda name: found[name][0])]) for title, found in scores.items()}


def compare(test: Iterable[pu.Events], best: Settings, model: Any) -> str:
    found = errors(test, {title: pu.Puppi(**settings) for title, settings in best.items()} | {"default": model})
    rows = {}
    for title, samples in _scores(found).items():
        rival, ours = samples[title], samples["default"]
        values = {"puppi": estimate(rival), "default": estimate(ours), gain_key("default", "puppi"): gain(ours, rival)}
        rows[title] = plain(values)
    fields = [
        Field("Best-tuned PUPPI", "puppi", digits=3, with_error=False),
        with_gain("Default", "default", "puppi", 3),
    ]
    return score_table(f"{len(found['default'])} boosted W bosons", rows, fields)
