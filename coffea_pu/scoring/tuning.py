"""The scan that defines best-tuned PUPPI, and how any candidates are scored on events with truth."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import awkward as ak

from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.errors import UserError
from coffea_pu.methods.calling import Method, met_tune
from coffea_pu.methods.puppi import Puppi
from coffea_pu.record.events import Events
from coffea_pu.scoring import scores
from coffea_pu.scoring.histograms import Book, Truth
from coffea_pu.scoring.paired import MIN_ENTRIES, Value, plain
from coffea_pu.scoring.tables import Field, by_row, text_table

CONES = (0.14, 0.2, 0.3, 0.4)
CENTRAL_CUT_SCALES = (0.5, 1.0, 1.4, 2.0, 3.0)
FORWARD_CUT_SCALES = (1.0, 2.0, 3.0, 5.0)
FINALISTS = 5
BETAS = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
OBSERVABLES = {"met": "MET", "jet_pt": "Jet pT", "jet_mass": "Jet mass"}


@dataclass(frozen=True, repr=False)
class Tuning:
    """A scan over methods. It prints as a table of the best ones."""

    candidates: Mapping[str, Any]
    scores: Mapping[str, Mapping[str, float]]
    """Each candidate's scores, as in `Results.scores`."""
    histograms: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    account: Mapping[str, Any] = field(default_factory=dict)
    """Of a scan over files: the events that were processed and selected, and what was `skipped`."""

    @classmethod
    def of(cls, candidates: Mapping[str, Any], histograms: Mapping[str, Mapping[str, Any]]) -> Tuning:
        """From the sum of `fill`'s outputs."""
        return cls(
            candidates, {name: plain(scores.of_method(hists, "")) for name, hists in histograms.items()}, histograms
        )

    @property
    def best_names(self) -> dict[str, str]:
        """For each of `met`, `jet_pt` and `jet_mass` that the events can score, the candidate of best resolution."""
        return {observable: names[0] for observable in OBSERVABLES if (names := self.ranked(observable))}

    def ranked(self, observable: str) -> list[str]:
        """The candidates that have a resolution in this observable, the best first."""
        key = f"{observable}_resolution"
        return sorted(
            (name for name, row in self.scores.items() if key in row), key=lambda name: self.scores[name][key]
        )

    @property
    def best(self) -> dict[str, Any]:
        """The same, as methods that are ready to call."""
        return {name: self.candidates[best] for name, best in self.best_names.items()}

    @property
    def why_unscored(self) -> str:
        """For a scan without a best candidate."""
        hists = next(iter(self.histograms.values()), {})
        few = scores.too_few_entries(hists, "")
        found = ", ".join(f"{OBSERVABLES[name]} has {entries:.1f}" for name, entries in few.items())
        return (
            f"A resolution needs {MIN_ENTRIES} effective entries, which is (Σw)² / Σw² of their generator weights; "
            f"{found or 'there are none'}"
        )

    def gain(self, observable: str, candidate: str, rival: str) -> Value:
        """One candidate's gain in resolution over another, with its paired error."""
        ours, theirs = (scores.pick(self.histograms[name][f"{observable}_groups"], "") for name in (candidate, rival))
        return scores.gain(ours, theirs)

    def __repr__(self) -> str:
        first = next(iter(self.scores))
        rows = {}
        for observable, best in self.best_names.items():
            resolution = Field("", f"{observable}_resolution")
            cells = {"first": resolution.cell(self.scores[first]), "best": resolution.cell(self.scores[best])}
            rows[f"{OBSERVABLES[observable]} resolution"] = cells | {"with": best}
        return text_table(by_row("", rows, [Field(first, "first"), Field("best", "best"), Field("with", "with")]))


@dataclass(frozen=True)
class Once:
    """A method whose weights are computed once a chunk, however many candidates use them."""

    method: Method

    def met_tune(self, events: Events) -> Once:
        return events.memo(("its MET tune", id(self.method)), lambda: Once(met_tune(self.method, events)))

    def __call__(self, events: Events) -> ak.Array:
        return events.memo(("once", id(self.method)), lambda: self.method(events))


def fill(candidates: Mapping[str, Method], radii: list[float], events: Events, source: str) -> dict[str, Any]:
    """Each candidate's histograms, as the method `""`."""
    if events.flat_truth is None:
        raise UserError(f"{source}: {events.why_no_truth or 'no generator particles, which tuning needs'}")
    # With nothing beyond the tracker the forward cuts do nothing, so such candidates share their histograms.
    beyond_tracker = (events.unlabelled & (abs(events.flat.eta) >= events.flat.spread(events.tracker_eta))).any()
    truth, filled, outputs = Truth(events, radii), dict[Any, Any](), {}
    for name, method in candidates.items():
        key = replace(method, forward_cut_scale=1.0) if isinstance(method, Puppi) and not beyond_tracker else name
        if key not in filled:
            book = Book(events, events.weight, "", radii)
            reconstruction = Reconstruction.of_method(events, name, method, source)
            book.met("", reconstruction.met, truth)
            for radius in radii:
                book.jets("", radius, reconstruction.jets(radius).jets, truth)
            filled[key] = {title: histogram for title, histogram in book.hists.items() if "_vs_" not in title}
        outputs[name] = dict(filled[key])
    return outputs


def puppi_candidates() -> dict[str, Puppi]:
    """The first round of `scan_puppi`: the CMS tune, and then every cone and cut without the photon rule."""
    grid = product(CONES, CENTRAL_CUT_SCALES, FORWARD_CUT_SCALES)
    return _named([Puppi(), *(Puppi(*settings, photon_pt=math.inf) for settings in grid)])


def scan_puppi(score: Callable[[Mapping[str, Puppi]], Tuning]) -> Tuning:
    """The scan that defines best-tuned PUPPI. `score` scores the candidates that it is given, on the same events.

    The photon rule is tried only on each observable's best few. It comes second because, where lone photons are often
    fakes, they would blur the ranking of the cones and cuts.
    """
    first = score(puppi_candidates())
    best = (first.candidates[name] for observable in OBSERVABLES for name in first.ranked(observable)[:FINALISTS])
    with_rule = _named(replace(puppi, photon_pt=Puppi().photon_pt) for puppi in best)
    finalists = {name: puppi for name, puppi in with_rule.items() if name not in first.candidates}
    if not finalists:
        return first
    second = score(finalists)
    return Tuning(
        {**first.candidates, **second.candidates},
        {**first.scores, **second.scores},
        {**first.histograms, **second.histograms},
        first.account,
    )


def _named(puppis: Iterable[Puppi]) -> dict[str, Puppi]:
    def name(puppi: Puppi) -> str:
        scanned = ["cone", "central_cut_scale", "forward_cut_scale"] + ["photon_pt"] * math.isinf(puppi.photon_pt)
        return f"Puppi({', '.join(f'{setting}={getattr(puppi, setting):g}' for setting in scanned)})"

    return {"CMS tune" if puppi == Puppi() else name(puppi): puppi for puppi in puppis}
