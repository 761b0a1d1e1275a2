"""The scores, read from the histograms: one definition for every method, the report and the workflows."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import hist
import numpy as np

from coffea_pu.physics import regions
from coffea_pu.physics.matching import COUNTED_PT
from coffea_pu.physics.quantiles import LEVELS, binned_quantiles
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import MIN_ENTRIES, UNKNOWN, Resamples, Value, estimate

MIN_MEDIAN_ENTRIES = 3
PAIRED = ("met", "jet_pt", "jet_mass", "jet_every")
COUNTED_JETS = slice(COUNTED_PT * 1j, None, sum)
"""On the pT axis of `jet_every`."""
_MIN_GROUPS = 10
_GROUP_RESAMPLES = 200
_LOST_RESPONSE = 0.01  # a median below it says that most jets were lost


def pick(histogram: hist.Hist, method: str, dataset: str | None = None, radius: str | None = None) -> hist.Hist | None:
    """One method's histogram: of one dataset or of their sum, and of one jet radius, by default the first."""
    axes = histogram.axes
    if method not in list(axes["method"]) or dataset not in [None, *axes["dataset"]]:
        return None
    # By position: hist would read a * in a name as a wildcard, and copy every dataset to give one.
    where = {"method": method} | ({"radius": radius or axes["radius"][0]} if "radius" in axes.name else {})
    places: dict[str, Any] = {name: axes[name].index(label) for name, label in where.items()}
    first = 0 if dataset is None else axes["dataset"].index(dataset)
    places["dataset"] = slice(None) if dataset is None else slice(first, first + 1)
    view = histogram.view(flow=True)[tuple(places.get(name, slice(None)) for name in axes.name)]
    rest = [each for each in axes if each.name not in where]
    position = [each.name for each in rest].index("dataset")
    picked = hist.Hist(*rest[:position], *rest[position + 1 :], storage=histogram.storage_type())
    picked.view(flow=True)[...] = view.sum(axis=position)
    return picked


def entries(histogram: hist.Hist) -> float:
    """The number of unweighted entries that would be as precise."""
    total = histogram.sum(flow=True)
    return paired.effective_entries(total.value, total.variance)


def enough(histogram: hist.Hist, least: int = MIN_ENTRIES) -> bool:
    return paired.enough(entries(histogram), least)


def quantiles(histogram: hist.Hist, levels: Array) -> Array:
    """Quantiles of a one-dimensional histogram, linear within a bin; NaN where they lie outside the axis."""
    return binned_quantiles(histogram.values(flow=True), histogram.axes[0].edges, levels)


@cache
def _level_noise(levels: tuple[float, ...]) -> Array:
    """Fixed draws of how the sample quantiles of one uniform entry scatter; they shrink with √entries."""
    covariance = np.minimum.outer(levels, levels) - np.outer(levels, levels)
    return np.random.default_rng(0).standard_normal((1000, len(levels))) @ np.linalg.cholesky(covariance).T


def _resampled(histogram: hist.Hist, levels: Array) -> Array:
    """Row 0 holds the quantiles; the others hold them as they would come out of other samples of this size.

    One histogram has no events to resample, so this is the bootstrap's limit for many entries.
    """
    noise = _level_noise(tuple(levels)) / math.sqrt(max(entries(histogram), 1))
    return quantiles(histogram, np.vstack([levels, np.clip(levels + noise, 1e-9, 1 - 1e-9)]))


def quantile(histogram: hist.Hist, level: float) -> Value:
    return estimate(_resampled(histogram, np.array([level]))[:, 0])


def median_and_width(histogram: hist.Hist, relative: bool = False) -> tuple[Value, Value]:
    """The median, and half the central 68% interval, each as a `value` with its `error`.

    Args:
        histogram: One-dimensional, with weighted storage.
        relative: Divide the width by the median.

    Example:
        >>> import hist
        >>> flat = hist.Hist.new.Reg(100, 0, 1).Weight().fill([n / 1000 for n in range(1000)])
        >>> [round(score.value, 2) for score in pu.median_and_width(flat)]
        [0.5, 0.34]
    """
    if not enough(histogram, MIN_MEDIAN_ENTRIES):
        return UNKNOWN, UNKNOWN
    samples = _resampled(histogram, LEVELS).T
    return estimate(samples[1]), estimate(paired.resolution(samples) if relative else paired.width(samples))


def bias_and_resolution(response: hist.Hist, least: int = MIN_ENTRIES) -> tuple[Value, Value]:
    """Median − 1, and the width over the median, so that shrinking all weights gains nothing."""
    median, resolution = median_and_width(response, relative=True)
    return Value(median.value - 1, median.error), resolution if enough(response, least) else UNKNOWN


def gain(ours: hist.Hist, rival: hist.Hist, least: int = MIN_ENTRIES) -> Value:
    """1 − our resolution over the rival's, from two `…_groups` histograms of the same events.

    The error is the scatter when the groups of events are resampled, together for both.
    """
    tables = [histogram.values(flow=True) for histogram in (ours, rival)]
    filled = tables[0].any(axis=1) | tables[1].any(axis=1)
    if not (enough(ours, least) and enough(rival, least)):
        return UNKNOWN
    groups = Resamples.of(np.ones(filled.sum()), _MIN_GROUPS, _GROUP_RESAMPLES)
    samples = (groups.binned_quantiles(table[filled], ours.axes[1].edges) for table in tables)
    return paired.gain(*(paired.resolution(each, _LOST_RESPONSE) for each in samples))


def gains(
    hists: Mapping[str, Any],
    method: str,
    rival: str,
    dataset: str | None = None,
    radius: str | None = None,
    least: int = MIN_ENTRIES,
) -> dict[str, Value]:
    """One method's gains in resolution over another, as far as these histograms give them."""
    found: dict[str, Value] = {}
    both = [pick(hists["met"], each, dataset) for each in (method, rival)]
    if both[0] is None or not enough(both[0], least):
        return found
    if not math.isclose(*(0 if met is None else met.sum(flow=True).variance for met in both), rel_tol=1e-9):
        return found  # they saw different events
    for name in (name for name in PAIRED if f"{name}_groups" in hists):
        ours, theirs = (pick(hists[f"{name}_groups"], each, dataset, radius) for each in (method, rival))
        if ours is not None and theirs is not None:
            found[f"{name}_gain"] = gain(ours, theirs, least)
    return {name: score for name, score in found.items() if math.isfinite(score.value)}


def mean(histogram: hist.Hist) -> Value:
    """The mean of a count, or of a flag."""
    counts, size = histogram.values(), entries(histogram)
    if size == 0 or counts.sum() <= 0:
        return UNKNOWN
    values = np.arange(len(counts))
    average = counts @ values / counts.sum()
    return Value(float(average), math.sqrt(max(counts @ (values - average) ** 2 / counts.sum(), 0) / size))


def share(histogram: hist.Hist) -> tuple[float, float, float]:
    """The mean of a flag, and its errors down and up: Wilson's 68% interval, which stays open at 0 and at 1."""
    value, size = np.clip(mean(histogram).value, 0, 1), max(entries(histogram), 1)
    centre, half = (size * value + 0.5) / (size + 1), math.sqrt(size * value * (1 - value) + 0.25) / (size + 1)
    return value, max(value - centre + half, 0), max(centre + half - value, 0)


def mean_response(response: hist.Hist) -> Value:
    """Without the jets that were lost, whose bin holds 0. A response beyond the axis counts as its end."""
    edges = response.axes[0].edges
    values = np.r_[edges[0], response.axes[0].centers, edges[-1]]
    counts, variances = (each * (values > 1e-3) for each in (response.values(flow=True), response.variances(flow=True)))
    total = counts.sum()
    if not paired.enough(paired.effective_entries(total, variances.sum())):
        return UNKNOWN
    average = counts @ values / total
    return Value(float(average), math.sqrt(variances @ (values - average) ** 2) / total)


def roc(histogram: hist.Hist) -> tuple[Array, Array]:
    """The shares of PU and of LV particles kept as the cut on the weight falls."""
    kept = (np.cumsum(histogram[{"origin": origin}].values(flow=True)[::-1]) for origin in ("PU", "LV"))
    pileup, hard = (np.concatenate([[0], total / total[-1]]) if total[-1] > 0 else np.full(2, np.nan) for total in kept)
    return pileup, hard


def auc(histogram: hist.Hist) -> Value:
    """The area under the ROC curve, with DeLong's error, which takes the particles as independent."""
    n_pileup, n_hard = (entries(histogram[{"origin": origin}]) for origin in ("PU", "LV"))
    if not (n_pileup and n_hard):
        return UNKNOWN
    pileup, hard = roc(histogram)
    above, beaten = (hard[1:] + hard[:-1]) / 2, 1 - (pileup[1:] + pileup[:-1]) / 2
    area = float(np.diff(pileup) @ above)
    variance = np.diff(pileup) @ (above - area) ** 2 / n_pileup + np.diff(hard) @ (beaten - area) ** 2 / n_hard
    return Value(area, math.sqrt(max(variance, 0)))


def too_few_entries(hists: Mapping[str, Any], method: str, least: int = MIN_ENTRIES) -> dict[str, float]:
    """The effective entries of each response that has some, but too few for a resolution."""
    names = (name for name in ("met", "jet_pt", "jet_mass") if f"{name}_response" in hists)
    responses = {name: pick(hists[f"{name}_response"], method) for name in names}
    return {
        name: entries(response)
        for name, response in responses.items()
        if response is not None and response.variances(flow=True).any() and not enough(response, least)
    }


def has_entries(hists: Mapping[str, Any], name: str) -> bool:
    return name in hists and bool(hists[name].variances(flow=True).any())


def split_at_tracker(hists: Mapping[str, Any]) -> bool:
    """Whether any events' efficiency and fakes are split at the tracker's end, as in results up to 0.2.0."""
    return has_entries(hists, regions.BY_TRACKER["jet_fakes"])


def split_in_two_ways(hists: Mapping[str, Any]) -> bool:
    """In a sum of such results and of newer ones, neither split covers all the events."""
    return split_at_tracker(hists) and has_entries(hists, "jet_fakes")


def of_method(
    hists: Mapping[str, Any],
    method: str,
    dataset: str | None = None,
    radius: str | None = None,
    least: int = MIN_ENTRIES,
) -> dict[str, Value]:
    """Every score that these histograms give for one method. A resolution needs `least` entries and events."""
    picked = {
        name: pick(histogram, method, dataset, radius)
        for name, histogram in hists.items()
        if isinstance(histogram, hist.Hist) and "_vs_" not in name and not name.endswith("_groups")
    }
    filled = {name: histogram for name, histogram in picked.items() if histogram is not None}
    found = {}
    enough_events = "met" in filled and enough(filled["met"], least)
    if "roc" in filled:
        found["auc"] = auc(filled["roc"])
    for name in ("met", "jet_pt", "jet_mass"):
        if f"{name}_response" in filled:
            found[f"{name}_bias"], found[f"{name}_resolution"] = bias_and_resolution(filled[f"{name}_response"], least)
        if name in filled:
            found[f"{name}_median"] = quantile(filled[name], 0.5)
    for name in ("jet_msoftdrop", "jet_tau21"):
        if name in filled:
            found[f"{name}_median"] = quantile(filled[name], 0.5)
    if "met" in filled:
        found["met_99th_percentile"] = quantile(filled["met"], 0.99)
    for name in ("met_along", "met_across"):
        if name in filled:
            found[f"{name}_median"], width = median_and_width(filled[name])
            found[f"{name}_width"] = width if enough(filled[name], least) else UNKNOWN
    if "jet_count" in filled:
        found["jets_per_event"] = mean(filled["jet_count"])
    matched, fakes = regions.BY_TRACKER.values() if split_at_tracker(hists) else ("jet_found", "jet_fakes")
    if matched in filled and not split_in_two_ways(hists):
        for region in regions.LABELS:
            found[f"{region}_efficiency"] = mean(filled[matched][{"region": region}])
            found[f"{region}_fakes"] = mean(filled[fakes][{"region": region}])
    for region, eta in regions.ETA_SLICES.items():
        if "jet_every" in filled:
            bias, resolution = bias_and_resolution(filled["jet_every"][COUNTED_JETS, eta, :], least)
            found[f"{region}_jets_bias"] = bias
            found[f"{region}_jets_resolution"] = resolution if bias.value > -0.9 and enough_events else UNKNOWN
    return {name: score for name, score in found.items() if math.isfinite(score.value)}
