"""What the figures of `validate` show: scores and distributions, in bins that suit the sample."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np

from coffea_pu.physics.balanced import HARD_Z
from coffea_pu.physics.regions import FORWARD_ETA, is_forward
from coffea_pu.plots.validation import bins
from coffea_pu.record.particles import Array
from coffea_pu.scoring.paired import Resamples, effective, effective_entries, estimate
from coffea_pu.scoring.validation.balance import BARREL, Imbalance
from coffea_pu.scoring.validation.reference import Outcome
from coffea_pu.scoring.validation.report import Sample
from coffea_pu.scoring.validation.survey import W_LEPTON_PT

Points = dict[str, Array]
"""By method: a row of values and a row of errors, one column a bin."""
Z, MET, DIJETS, EMBEDDING = SECTIONS = ("Z recoil", "MET", "Jets", "Embedding")

_VERTICES = (*range(0, 20, 2), 20, 25, 30, 35, 40, 50, 65, 85, 120, 160, 250)
_Z_PT = (10, 13, 16, 20, 25, 30, 40, 50, 75, 100, 150, 250, 500)
_JET_PT = (25, 30, 40, 50, 60, 70, 85, 100, 120, 180, 300, 600)
_ETA = (0, 0.8, BARREL, 1.9, FORWARD_ETA, 3.0, 3.5, 4.0, 5.0)
_RECOIL = {
    "response": "Recoil response",
    "parallel": r"$\sigma(u_\parallel)$ / response [GeV]",
    "perpendicular": r"$\sigma(u_\perp)$ / response [GeV]",
}
_TAIL_EDGES = np.arange(0.0, 201, 10)
_LEAST_IN_TAIL = 3
_LEAST_IN_DISTRIBUTION = {"w_mass": 60, "met_phi": 200}  # entries a bin


@dataclass(frozen=True)
class Plot:
    section: str
    name: str
    x_label: str
    y_label: str
    edges: Array
    points: Callable[[Sample], Points]
    log: bool = False
    """For a tail: the scale is logarithmic, and each point belongs to the middle of its bin."""
    steps: bool = False
    """For a distribution."""

    @property
    def log_x(self) -> bool:
        return self.name.endswith("_pt")


def plots(sample: Sample) -> Iterator[Plot]:
    """With the bins that this sample fills. Another sample can be drawn in the same."""
    yield from _of_z(sample)
    yield Plot(MET, "met_tail", "MET in Z and dijet events [GeV]", "Share above", _TAIL_EDGES, _met_tail, log=True)
    yield _distribution(sample, "w_mass", f"$m_T$ of MET and a lone lepton above {W_LEPTON_PT:g} GeV [GeV]")
    yield _distribution(sample, "met_phi", r"$\phi$ of the MET")
    yield from _of_dijets(sample)
    if sample.comparison.embedding is not None:
        yield from _of_embedding(sample)


def _for_points(events: Resamples) -> Resamples:
    return replace(events, least=bins.LEAST_ENTRIES)


def _in_bins(edges: Array, x: Array, score: Callable[[Array], Array]) -> Array:
    """A point whose error exceeds its value says nothing, and would take the scale from the others."""
    found = np.reshape([estimate(score((x >= low) & (x < high))) for low, high in pairwise(edges)], (-1, 2)).T
    return np.where(found[1] <= np.abs(found[0]), found, np.nan)


def _balanced(
    sample: Sample,
    edges: tuple[float, ...],
    x: Callable[[Imbalance], Array],
    measure: Callable[..., Mapping[str, Array]],
    score: str,
) -> tuple[Array, Callable[[Sample], Points]]:
    """A plot's edges and points. `x` is NaN for an event that takes no part."""
    filled = bins.merged(edges, x(sample.comparison.imbalance), sample.comparison.balanced.weight, finest=edges == _ETA)

    def points(drawn: Sample) -> Points:
        rows, events = drawn.comparison.imbalance, _for_points(drawn.comparison.balanced)

        def of(method: str) -> Array:
            return _in_bins(filled, x(rows), lambda among: measure(rows, method, events, among)[score])

        return {method: of(method) for method in (rows.hadronic_met if measure is Imbalance.recoil else rows.jet_pt)}

    return filled, points


def _of_z(sample: Sample) -> Iterator[Plot]:
    z_pt, weight = sample.comparison.imbalance.z_pt, sample.comparison.balanced.weight
    least_pt = next((pt for pt in (HARD_Z, 20) if effective(weight[z_pt > pt]) >= 3 * bins.LEAST_ENTRIES), _Z_PT[0])
    axes: dict[str, tuple[str, tuple[float, ...], Callable[[Imbalance], Array]]] = {
        "z_pt": ("Z $p_T$ [GeV]", _Z_PT, lambda rows: rows.z_pt),
        "vertices": (
            f"Vertices, for a Z above {least_pt:g} GeV",
            _VERTICES,
            lambda rows: np.where(rows.z_pt > least_pt, rows.vertices, np.nan),
        ),
    }
    for against, (x_label, edges, x) in axes.items():
        for score, label in _RECOIL.items():
            yield Plot(
                Z, f"z_{score}_vs_{against}", x_label, label, *_balanced(sample, edges, x, Imbalance.recoil, score)
            )


def _probe_eta(rows: Imbalance) -> Array:
    return np.where(rows.dijet & (np.abs(rows.axis_eta[:, 0]) < BARREL), np.abs(rows.axis_eta[:, 1]), np.nan)


def _of_dijets(sample: Sample) -> Iterator[Plot]:
    probe = rf"$|\eta|$ of the probe, with a tag inside {BARREL:g}"
    axes: dict[str, tuple[str, tuple[float, ...], Callable[[Imbalance], Array]]] = {
        "pt": ("Mean $p_T$ of the PUPPI jets [GeV]", _JET_PT, lambda rows: rows.axis_pt.mean(axis=1)),
        "vertices": ("Vertices", _VERTICES, lambda rows: np.where(rows.dijet, rows.vertices, np.nan)),
    }
    for against, (x_label, edges, x) in axes.items():
        binned = _balanced(sample, edges, x, Imbalance.dijets, "asymmetry")
        yield Plot(DIJETS, f"dijet_asymmetry_vs_{against}", x_label, "Dijet $p_T$ asymmetry", *binned)
    for name, label, score in (
        ("response", "Probe $p_T$ / tag $p_T$", "relative_response"),
        ("asymmetry", "Dijet $p_T$ asymmetry", "asymmetry"),
    ):
        yield Plot(
            DIJETS, f"dijet_{name}_vs_eta", probe, label, *_balanced(sample, _ETA, _probe_eta, Imbalance.dijets, score)
        )


def _shares_above(events: Resamples, values: Array) -> Array:
    def share(above: Array) -> tuple[float, float]:
        return estimate(events.mean(above)) if above.sum() >= _LEAST_IN_TAIL else (np.nan, np.nan)

    return np.array([share(values > middle) for middle in _TAIL_EDGES[:-1] + np.diff(_TAIL_EDGES) / 2]).T


def _met_tail(sample: Sample) -> Points:
    rows = sample.comparison.imbalance
    return {method: _shares_above(sample.comparison.balanced, rows.met(method)) for method in rows.hadronic_met}


def _distribution(sample: Sample, name: str, x_label: str) -> Plot:
    histogram = sample.survey[name]
    total, axis = histogram.sum(), histogram.axes[-1]
    entries = effective_entries(total.value, total.variance) / max(len(histogram.axes[0]), 1)
    size = bins.grouping(entries, axis.size, _LEAST_IN_DISTRIBUTION[name])

    def points(drawn: Sample) -> Points:
        found = {}
        for method, view in zip(drawn.survey[name].axes[0], drawn.survey[name].view(), strict=True):
            values, variances = (each.sum(axis=0).reshape(-1, size).sum(axis=1) for each in (view.value, view.variance))
            if effective_entries(values.sum(), variances.sum()) >= 4 * bins.LEAST_ENTRIES:
                found[method] = np.array([values, np.sqrt(variances)]) / values.sum()
        return found

    return Plot(MET, name, x_label, "Share of the events", axis.edges[::size], points, steps=True)


def _embedded(score: Callable[[Outcome, Resamples], Array], sample: Sample) -> Points:
    if (embedding := sample.comparison.embedding) is None:
        return {}
    return {
        name: score(outcome, _for_points(sample.comparison.embedded)) for name, outcome in embedding.outcomes.items()
    }


def _of_embedding(sample: Sample) -> Iterator[Plot]:
    assert sample.comparison.embedding is not None
    first = next(iter(sample.comparison.embedding.outcomes.values()))
    weight = first.of_jets(sample.comparison.embedded).weight

    def against(
        name: str,
        labels: tuple[str, str],
        edges: tuple[float, ...],
        x: Callable[[Outcome], Array],
        score: Callable[[Resamples, Array], Array],
    ) -> Plot:
        filled = bins.merged(edges, x(first), weight, finest=edges == _ETA)

        def points(outcome: Outcome, events: Resamples) -> Array:
            jets = outcome.of_jets(events)
            return _in_bins(filled, x(outcome), lambda among: score(jets[among], outcome.response[among]))

        return Plot(EMBEDDING, f"embedded_jet_{name}", *labels, filled, partial(_embedded, points))

    def central_pt(outcome: Outcome) -> Array:
        return np.where(is_forward(outcome.abs_eta), np.nan, outcome.pt)

    def recoil_tail(outcome: Outcome, events: Resamples) -> Array:
        return _shares_above(events, np.hypot(*(outcome.recoil - outcome.reference_recoil).T))

    pt_label, eta_label = rf"Reference jet $p_T$, $|\eta|$ < {FORWARD_ETA} [GeV]", r"Reference jet $|\eta|$"
    yield against("resolution_vs_pt", (pt_label, "Jet $p_T$ resolution"), _JET_PT, central_pt, Resamples.resolution)
    yield against("response_vs_pt", (pt_label, "Jet $p_T$ / reference"), _JET_PT, central_pt, Resamples.median)
    yield against(
        "response_vs_eta", (eta_label, "Jet $p_T$ / reference"), _ETA, lambda each: each.abs_eta, Resamples.median
    )
    label = "Recoil's distance from the reference [GeV]"
    yield Plot(
        EMBEDDING, "embedded_recoil_tail", label, "Share above", _TAIL_EDGES, partial(_embedded, recoil_tail), log=True
    )
