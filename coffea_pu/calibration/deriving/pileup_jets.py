"""Learning `puIdDisc` from simulated jets, and measuring it on jets that it did not learn from."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from coffea_pu.calibration import pileup_id
from coffea_pu.calibration.corrected import Corrected
from coffea_pu.physics import matching, regions
from coffea_pu.physics.jets import Clustering
from coffea_pu.record.particles import Array

MOST_EVENTS = 100_000
"""Of a larger simulation, a random choice of so many is used."""
MIN_JETS = 50
"""Of each kind, to learn from; and in a region, of real ones to give a working point."""
SCORED_PT = (20.0, 50.0)
EFFICIENCIES = (0.9, 0.95, 0.99)

_MIN_PT, _MOST_JETS, _HELD_OUT = 15.0, 10_000, 1 / 3
_WIDTH, _STEPS, _PENALTY = 12, 150, 1.0
_LOT, _PT, _REAL, _FORWARD, _FEATURES = range(5)


def rows(corrected: Corrected, share: float) -> Array:
    """For the jets of about this share of the events: a lot from 0 to 1, pT, kind, region and features.

    A jet is real if a truth jet above 10 GeV lies within half the radius, and pileup if none lies within the radius.
    """
    truth, jets, radius = corrected.events.flat_truth, corrected.jets, corrected.calibration.radius
    assert truth is not None
    true = Clustering(truth).jets(radius, matching.PARTNER_PT)
    real, near = (matching.nearest(jets, np.arange(len(jets.pt)), true, reach) >= 0 for reach in (radius / 2, radius))
    lot = (truth.total(truth.pt) * 1e3 % 1)[jets.event] / share  # from the event's digits, whatever its chunk
    used = (lot < 1) & (real == near) & (jets.pt > _MIN_PT) & (jets.pt < pileup_id.MAX_PT)
    columns = np.stack([lot, jets.pt, real, regions.is_forward(jets.eta)], axis=1)
    return np.hstack([columns, pileup_id.features(corrected)])[used].astype(np.float32)


def fit(parts: Sequence[Array]) -> dict[str, Any] | None:
    """The network and its working points. None if the jets of either kind are too few."""
    table = np.concatenate(parts)
    table = table[np.lexsort((table[:, _PT], table[:, _LOT]))]
    held_out, training = table[table[:, _LOT] < _HELD_OUT], table[table[:, _LOT] >= _HELD_OUT]
    groups = [
        [training[(training[:, _FORWARD] == forward) & (training[:, _REAL] == real)][:_MOST_JETS] for real in (0, 1)]
        for forward in (0, 1)
    ]
    # In each region both kinds weigh the same, so that a region is judged by its jets and not by its place.
    sizes = [max(min(map(len, pair)), 1) for pair in groups]
    if sum(sizes) < MIN_JETS:
        return None
    weight = [
        np.full(len(jets), size / max(len(jets), 1)) for pair, size in zip(groups, sizes, strict=True) for jets in pair
    ]
    chosen = np.concatenate([jets for pair in groups for jets in pair])
    network = _trained(chosen[:, _FEATURES:], chosen[:, _REAL], np.concatenate(weight))
    return {"working_points": _working_points(network, held_out), "network": network}


def _trained(features: Array, real: Array, weight: Array) -> dict[str, Any]:
    import torch  # which takes seconds, and PUPPI's calibration needs nowhere else

    from coffea_pu.nn.script import one_thread

    low, high = np.quantile(features, [0.001, 0.999], axis=0)
    features = features.clip(low, high)
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3
    x, y, weights = (torch.tensor(each, dtype=torch.float64) for each in ((features - centre) / spread, real, weight))
    rng = np.random.default_rng(0)
    shapes = [(x.shape[1], _WIDTH), (_WIDTH,), (_WIDTH,), ()]
    first, first_bias, second, second_bias = parameters = [
        torch.tensor(rng.normal(0, 0.2, shape), requires_grad=True) for shape in shapes
    ]
    optimiser = torch.optim.LBFGS(parameters, max_iter=_STEPS, history_size=20, line_search_fn="strong_wolfe")

    def loss() -> Any:
        optimiser.zero_grad()
        logits = (x @ first + first_bias).tanh() @ second + second_bias
        errors = torch.nn.functional.binary_cross_entropy_with_logits(logits, y, weights, reduction="sum")
        total = (errors + _PENALTY * (4 * first.square().sum() + second.square().sum())) / weights.sum()
        total.backward()
        return total

    with one_thread(), torch.enable_grad():
        optimiser.step(loss)
    scaled, bias, *output = (each.detach().numpy() for each in parameters)
    scaled = scaled / spread[:, None]
    found = (low, high, scaled, bias - centre @ scaled, *output)
    names = ("low", "high", "first", "first_bias", "second", "second_bias")
    return {name: np.round(values.astype(float), 5).tolist() for name, values in zip(names, found, strict=True)}


def _working_points(network: dict[str, Any], jets: Array) -> list[dict[str, Any]]:
    jets = jets[(jets[:, _PT] > SCORED_PT[0]) & (jets[:, _PT] < SCORED_PT[1])]
    score, points = pileup_id.discriminant(network, jets[:, _FEATURES:]), []
    for forward, region in enumerate(regions.LABELS):
        pileup, real = (score[(jets[:, _FORWARD] == forward) & (jets[:, _REAL] == kind)] for kind in (0, 1))
        for efficiency in EFFICIENCIES if len(real) >= MIN_JETS else ():
            cut = round(float(np.quantile(real, 1 - efficiency)), 4)
            counts = {"real_jets": len(real), "pileup_jets": len(pileup), "pileup_left": int((pileup > cut).sum())}
            points.append({"region": region, "efficiency": efficiency, "cut": cut} | counts)
    return points
