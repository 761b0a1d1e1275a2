"""Choosing PUPPI's settings, or a hybrid's β, on events with truth. Score the choice on other events."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import awkward as ak
from coffea.processor import accumulate

from coffea_pu import formats
from coffea_pu.errors import UserError
from coffea_pu.events import Events
from coffea_pu.methods.hybrid import Hybrid
from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics.histograms import Book, Truth
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.physics.scores import figures
from coffea_pu.processor import Method, apply
from coffea_pu.results import ROWS, format_figure, plain
from coffea_pu.running import executors
from coffea_pu.running.fileset import Files, resolve
from coffea_pu.running.ledger import Ledger

CONES = (0.14, 0.2, 0.3, 0.4)
CENTRAL_CUT_SCALES = (0.5, 1.0, 1.4, 2.0, 3.0)
FORWARD_CUT_SCALES = (1.0, 2.0, 3.0, 5.0)
BETAS = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
OBSERVABLES = ("met", "jet_pt", "jet_mass")


@dataclass(frozen=True, repr=False)
class Tuning:
    """A scan over methods. It prints as a table of the best ones."""

    candidates: Mapping[str, Any]
    scores: Mapping[str, Mapping[str, float]]
    """Each candidate's figures, as in `Results.scores`."""

    @property
    def best_names(self) -> dict[str, str]:
        """For each of `met`, `jet_pt` and `jet_mass` that the events can score, the candidate of best resolution."""
        best = {}
        for name in OBSERVABLES:
            found = {own: row[f"{name}_resolution"] for own, row in self.scores.items() if f"{name}_resolution" in row}
            if found:
                best[name] = min(found, key=found.__getitem__)
        return best

    @property
    def best(self) -> dict[str, Any]:
        """The same, as methods that are ready to call."""
        return {name: self.candidates[own] for name, own in self.best_names.items()}

    def __repr__(self) -> str:
        first = next(iter(self.scores))
        lines = [f"{'':<21}{first:>18}{'best':>18}   with"]
        for name, own in self.best_names.items():
            cells = (format_figure(self.scores[which], f"{name}_resolution") for which in (first, own))
            lines.append(f"{ROWS[f'{name}_resolution']:<21}{''.join(f'{cell:>18}' for cell in cells)}   {own}")
        return "\n".join(lines)


@dataclass(frozen=True)
class _Once:
    """A method whose weights are computed once a chunk, however many candidates use them."""

    method: Method

    def __call__(self, events: Events) -> ak.Array:
        return events.memo(("once", id(self.method)), lambda: self.method(events))


def _score_chunk(candidates: Mapping[str, Method], radii: list[float], nano: ak.Array) -> dict[str, Any]:
    events, source = formats.from_nanoevents(nano), nano.metadata["filename"]
    if events.flat_truth is None:
        raise UserError(f"{source}: no generator particles, which tuning needs to compare with")
    # With nothing beyond the tracker the forward cuts do nothing, so such candidates share their histograms.
    forward = (events.unlabelled & (abs(events.flat.eta) >= events.flat.spread(events.tracker_eta))).any()
    truth, filled, outputs = Truth(events, radii), dict[Any, Any](), {}
    for name, method in candidates.items():
        key = replace(method, forward_cut_scale=1.0) if isinstance(method, Puppi) and not forward else name
        if key not in filled:
            book = Book(events, events.weight, "", radii)
            book.method("", apply(name, method, events, source), truth)
            filled[key] = {own: histogram for own, histogram in book.hists.items() if "_vs_" not in own}
        outputs[name] = dict(filled[key])
    return outputs


def scan(
    files: Files,
    candidates: Mapping[str, Method],
    *,
    radius: float | None = DEFAULT_RADIUS,
    executor: Any = None,
    workers: int | None = None,
    progress: bool = True,
) -> Tuning:
    """Score every candidate on the files. With `radius=None` only MET is scored, which is several times faster."""
    task, inputs = partial(_score_chunk, candidates, [] if radius is None else [radius]), resolve(files)
    with executors.start(executor, workers) as pool:
        ledger = Ledger(pool, progress=progress)
        opened = ledger.open(inputs, None)
        tasks = ledger.plan(opened, {file.input: [] for file in opened})
        total = accumulate(result for *_, result in ledger.process(tasks, task)) or {}
    return Tuning(candidates, {name: plain(figures(total[name], "")) for name in candidates if name in total})


def puppi_candidates() -> dict[str, Puppi]:
    """The scan that defines best-tuned PUPPI, the CMS tune first."""
    candidates = {"CMS tune": Puppi()}
    for cone, central, forward in product(CONES, CENTRAL_CUT_SCALES, FORWARD_CUT_SCALES):
        if (puppi := Puppi(cone, central, forward)) != Puppi():
            candidates[f"Puppi(cone={cone:g}, central_cut_scale={central:g}, forward_cut_scale={forward:g})"] = puppi
    return candidates


def tune_puppi(files: Files, **options: Any) -> Tuning:
    """The best cone and cuts for each observable on its own. `options` are `radius`, `executor` and `workers`."""
    return _scorable(scan(files, puppi_candidates(), **options))


def _scorable(found: Tuning) -> Tuning:
    if not found.best:
        raise UserError("Too few events to tune on: none of MET, jet pT and jet mass can be scored")
    return found


def tune_hybrid(
    files: Files, gnn: Method, puppi: Method | None = None, *, betas: Sequence[float] = BETAS, **options: Any
) -> Hybrid:
    """The hybrid whose resolutions on these validation events have the least product."""
    puppi = Puppi() if puppi is None else puppi
    found = _scorable(scan(files, {str(beta): Hybrid(_Once(gnn), _Once(puppi), beta) for beta in betas}, **options))

    def badness(beta: float) -> float:
        return math.prod(found.scores[str(beta)].get(f"{name}_resolution", math.inf) for name in found.best)

    return Hybrid(gnn, puppi, min(betas, key=badness))
