"""Whether a fine-tuned network is better than the one it started from, on the same held-out events."""

import math
from collections.abc import Iterable

import numpy as np

from coffea_pu.methods.calling import Method
from coffea_pu.physics import matching
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering
from coffea_pu.physics.met import parallel_and_perpendicular
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import MIN_ENTRIES, Resamples, Value
from coffea_pu.scoring.tables import gain_field
from coffea_pu.scoring.validation.comparison import Comparison

NETWORK, START = "network", "start"
_BETTER, _WORSE = 2.0, 1.5  # in paired errors
_SCALE_DRIFT = 0.02
_JET_CHANGE, _LARGE_GAIN = 0.03, 0.2
_JET_MASS = "embedded jets' mass"
_EMBEDDED = {
    "embedded recoil": "embedded_recoil",
    "embedded jets' pT": "embedded_jet_pt",
    _JET_MASS: "embedded_jet_mass",
}


def _said(what: str, gain: Value) -> str:
    return f"{gain_field(what, what).cell(paired.plain({what: gain}))} in the {what}"


def _shortfall(gains: dict[str, Value]) -> str | None:
    if any(gain.value > _BETTER * gain.error for gain in gains.values()):
        return None
    return f"it gains {', '.join(_said(*item) for item in gains.items())}, short of two errors"


def by_loss(ours: Array, start: Array) -> str | None:
    """Why the network is not better by its loss on each batch, or None if it is."""
    if len(ours) < MIN_ENTRIES:
        return f"the held-out loss was measured on {len(ours)} batches, and {MIN_ENTRIES} are needed to show a gain"
    batches = Resamples.of(np.ones(len(ours)))
    return _shortfall({"held-out loss": paired.gain(batches.mean(ours), batches.mean(start))})


def by_physics(found: Comparison, jet_change: float) -> str | None:
    """Why the network is not better in balance or embedding, or None if it is.

    Its loss cannot tell: a network that predicts its labels better may give worse jets.
    """
    rows, samples, scale = found.imbalance, found.samples, _scale(found)
    # Both at one scale, the Z's if it is known, so that shrinking the weights gains nothing.
    response = samples[START]["z_recoil_response"][0]
    response = response if response > 0 else 1.0
    errors = (found.balanced.mean(rows.met(*each)) for each in ((NETWORK, scale * response), (START, response)))
    gains = {"imbalance of Z and dijet events": paired.gain(*errors)}
    if found.embedding and found.embedding.against_chs:  # otherwise it only shows stability
        gains |= {what: paired.gain(samples[NETWORK][key], samples[START][key]) for what, key in _EMBEDDED.items()}
    gains = {what: gain for what, gain in gains.items() if math.isfinite(gain.value)}
    if not gains:
        return _too_few(found.balanced.weight)
    for what, gain in gains.items():
        if gain.value < -_WORSE * gain.error:
            return f"it gains {_said(what, gain)}, which is a loss"
    best = max(gains, key=lambda what: gains[what].value)
    if reason := _shortfall(gains) or _drift(found, scale, gains[best].value):
        return reason
    if _JET_MASS not in gains and jet_change > _JET_CHANGE and gains[best].value < _LARGE_GAIN:
        return (
            f"it gains {_said(best, gains[best])}, but moves jets' masses by {jet_change:.0%}, which nothing here can "
            f"check. That is worth it only for a gain of {_LARGE_GAIN:.0%}"
        )
    return None


def _too_few(weight: Array) -> str:
    counted = f"{len(weight)} of the held-out events are Z(μμ) or dijets"
    if paired.unequal(effective := paired.effective(weight), len(weight)):
        counted += f", but their generator weights leave {effective:.1f} effective events"
    return f"{counted}, and {MIN_ENTRIES} are needed to show a gain"


def jet_change(network: Method, start: Method, batches: Iterable[Events]) -> float:
    """By how much the mass of an event's leading jet differs between the two, in the median."""
    changes = [np.empty(0)]
    for events in batches:
        ours, theirs = (
            Clustering(events.flat, events.flat_weights(method(events))).jets(DEFAULT_RADIUS, matching.PARTNER_PT)
            for method in (network, start)
        )
        index = matching.scored_jets(theirs, events.tracker_eta, DEFAULT_RADIUS)
        mass = np.append(ours.mass, 0)[matching.nearest(theirs, index, ours, matching.PARTNER_DELTA_R)]
        changes.append(np.abs(mass / theirs.mass[index] - 1))
    change = np.concatenate(changes)
    return float(np.median(change)) if len(change) else 0.0


def _scale(found: Comparison) -> float:
    """The network's over the start's, in the recoil of a Z and in dijets; failing those, in embedded jets."""
    rows = found.imbalance
    ours, start = (
        parallel_and_perpendicular(rows.hadronic_met[name], rows.z)[0].sum() + rows.jet_pt[name].sum()
        for name in (NETWORK, START)
    )
    if not found.balanced.enough and found.embedding:
        ours, start = (found.embedding.outcomes[name].response.sum() for name in (NETWORK, START))
    return float(ours / start) if min(ours, start) > 0 else 1.0


def _drift(found: Comparison, scale: float, gain: float) -> str | None:
    """A calibration can undo a change of scale, so a large gain is worth a small one. A Z may support any."""
    offsets = [abs(found.samples[name]["z_recoil_response"][0] - 1) for name in (NETWORK, START)]
    drift = offsets[0] - offsets[1] if np.isfinite(offsets).all() else abs(scale - 1)
    if drift > max(_SCALE_DRIFT, gain / 3):
        return f"it moves the jets' scale by {100 * (scale - 1):+.1f}%, which no Z recoil supports"
    return None
