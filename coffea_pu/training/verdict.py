"""Whether new weights are better than those that they started from, on the same held-out events.

There is one rule. They must lose two paired errors in no score. And in some resolution they must gain two errors more
than they move anything that these events cannot judge, since all of such a move may be a loss.
"""

import math
from collections.abc import Iterable, Mapping

import numpy as np

from coffea_pu.methods.calling import Method
from coffea_pu.physics import matching
from coffea_pu.physics.jets import DEFAULT_RADIUS, Clustering
from coffea_pu.physics.met import parallel_and_perpendicular
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import MIN_ENTRIES, Resamples, Value
from coffea_pu.scoring.tables import gain_field
from coffea_pu.scoring.validation.comparison import Comparison

NETWORK, START = "network", "start"
_ERRORS = 2.0
_JET_MASS, _FAKES, _FORWARD = "jets' mass", "fakes", "forward jets"
_AGAINST_MUONS = {"Z recoil": "z_recoil_error", "embedded Z recoil": "embedded_z_recoil"}
_AGAINST_CHS = {"embedded recoil": "embedded_recoil", "jets' pT": "embedded_jet_pt", _JET_MASS: "embedded_jet_mass"}


def judge(
    resolutions: Mapping[str, Value], others: Mapping[str, Value] = {}, unjudged: Mapping[str, float] = {}
) -> str | None:
    """Why the rule fails, or None if it holds. `resolutions` and `others` are gains, and `unjudged` relative moves."""
    for what, gain in {**resolutions, **others}.items():
        if gain.value < -_ERRORS * gain.error:
            return f"it gains {_said(what, gain)}, which is a loss"
    assured = {what: gain.value - _ERRORS * gain.error for what, gain in resolutions.items()}
    best = max(assured, key=assured.__getitem__)
    if not assured[best] > 0:
        return f"it gains {', '.join(_said(*item) for item in resolutions.items())}, short of two errors"
    for what, move in unjudged.items():
        if move > assured[best]:
            gained = _said(best, resolutions[best])
            return f"it gains {gained}, but moves the {what} by {move:.0%}, which these events cannot judge"
    return None


def _said(what: str, gain: Value) -> str:
    return f"{gain_field(what, what).cell(paired.plain({what: gain}))} in the {what}"


def by_loss(ours: Array, start: Array) -> str | None:
    """The rule, on the loss of each batch."""
    if len(ours) < MIN_ENTRIES:
        return f"the held-out loss was measured on {len(ours)} batches, and {MIN_ENTRIES} are needed to show a gain"
    batches = Resamples.of(np.ones(len(ours)))
    return judge({"held-out loss": paired.gain(batches.mean(ours), batches.mean(start))})


def by_physics(found: Comparison, jet_moves: Mapping[str, float]) -> str | None:
    """The rule, on balance and embedding. A network that predicts its labels better may give worse jets."""
    ours, start = found.samples[NETWORK], found.samples[START]
    scale = _scale(found)
    # Both at one scale, the Z's if it is known, so that shrinking the weights gains nothing.
    response = start["z_recoil_response"][0] if start["z_recoil_response"][0] > 0 else 1.0
    scales = {NETWORK: scale * response, START: response}
    imbalances = (found.balanced.mean(found.imbalance.met(*each)) for each in scales.items())
    resolutions = {"imbalance of Z and dijet events": paired.gain(*imbalances)}
    # Against itself, a method's embedded resolutions show only how stable it is.
    keys = _AGAINST_MUONS | (_AGAINST_CHS if found.embedding and found.embedding.against_chs else {})
    resolutions = _known(
        resolutions | {what: paired.gain(ours[key], start[key]) for what, key in keys.items() if key in ours}
    )
    if not resolutions:
        return _too_few(found.balanced.weight)

    others = {}
    if found.embedding:
        others[_FAKES] = _relative_difference(start["embedded_fakes"], ours["embedded_fakes"])
        others[_FORWARD] = _relative_difference(ours["embedded_forward"], start["embedded_forward"])
    others = _known(others)
    unjudged = {what: move for what, move in jet_moves.items() if what not in resolutions | others}
    return judge(resolutions, others, unjudged | {"scale": _drift(found, scale)})


def _known(gains: Mapping[str, Value]) -> dict[str, Value]:
    return {what: gain for what, gain in gains.items() if math.isfinite(gain.value)}


def _relative_difference(first: Array, second: Array) -> Value:
    """Over the larger of the two, so that it is known where one is 0."""
    return paired.estimate((first - second) / max(first[0], second[0], 1e-9))


def _too_few(weight: Array) -> str:
    counted = f"{len(weight)} of the held-out events are Z(μμ) or dijets"
    if paired.unequal(effective := paired.effective(weight), len(weight)):
        counted += f", but their generator weights leave {effective:.1f} effective events"
    return f"{counted}, and {MIN_ENTRIES} are needed to show a gain"


def jet_moves(network: Method, start: Method, batches: Iterable[Events]) -> dict[str, float]:
    """The median change of the leading jet's mass; the jets added and the forward ones lost, as shares of all."""
    changes, total, added, lost = [np.empty(0)], 0, 0, 0
    for events in batches:
        ours, theirs = (
            Clustering(events.flat, events.flat_weights(method(events))).jets(DEFAULT_RADIUS, matching.PARTNER_PT)
            for method in (network, start)
        )
        index = matching.scored_jets(theirs, events.tracker_eta, DEFAULT_RADIUS)
        mass = np.append(ours.mass, 0)[matching.nearest(theirs, index, ours, matching.PARTNER_DELTA_R)]
        changes.append(np.abs(mass / theirs.mass[index] - 1))
        counted, kept = matching.partnered(theirs, ours)
        total += len(counted)
        added += int((~matching.partnered(ours, theirs)[1]).sum())
        lost += int((~kept & is_forward(theirs.eta[counted])).sum())
    change = np.concatenate(changes)
    mass_move = float(np.median(change)) if len(change) else 0.0
    return {_JET_MASS: mass_move, _FAKES: added / max(total, 1), _FORWARD: lost / max(total, 1)}


def _scale(found: Comparison) -> float:
    """The network's over the start's, in the recoil of a Z and in dijets; failing those, in embedded jets.

    Where only the weights for MET differ, the dijets' pT says nothing of their scale.
    """
    rows = found.imbalance
    jets_differ = not np.array_equal(rows.jet_pt[NETWORK], rows.jet_pt[START])
    ours, start = (
        parallel_and_perpendicular(rows.hadronic_met[name], rows.z)[0].sum() + jets_differ * rows.jet_pt[name].sum()
        for name in (NETWORK, START)
    )
    if jets_differ and not found.balanced.enough and found.embedding:
        ours, start = (found.embedding.outcomes[name].response.sum() for name in (NETWORK, START))
    return float(ours / start) if min(ours, start) > 0 else 1.0


def _drift(found: Comparison, scale: float) -> float:
    """How far the scale moves away from a Z's pT; or, without Z events, at all."""
    offsets = [abs(found.samples[name]["z_recoil_response"][0] - 1) for name in (NETWORK, START)]
    return offsets[0] - offsets[1] if np.isfinite(offsets).all() else abs(scale - 1)
