"""Scans over files: choosing PUPPI's settings, or a hybrid's β. Score the choice on other events."""

import math
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from coffea_pu.chunk_processor import DEFAULT_DATASET, Cuts, FunctionProcessor
from coffea_pu.errors import UserError
from coffea_pu.jobs.fileset import Files, resolve
from coffea_pu.jobs.folder import Folder
from coffea_pu.jobs.loop import Execution
from coffea_pu.jobs.selection import all_cuts
from coffea_pu.jobs.sinks.sums import add_up, counted
from coffea_pu.methods.calling import Method
from coffea_pu.methods.hybrid import Hybrid
from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring import tuning
from coffea_pu.scoring.tuning import BETAS, Once, Tuning


def _fill(
    candidates: Mapping[str, Method], radii: list[float], events: Events, dataset: str, weight: Array, source: str
) -> dict[str, Any]:
    return {"candidates": tuning.fill(candidates, radii, events, source) if len(events) else {}}


@contextmanager
def _scorer(
    files: Files,
    *,
    radius: float | None = DEFAULT_RADIUS,
    selection: Cuts = None,
    golden_json: str | Path | None = None,
    tracker_eta: float | None = None,
    max_eta: float | None = None,
    executor: Any = None,
    workers: int | None = None,
    chunksize: int | None = None,
    skip_bad_files: bool = False,
    progress: bool = True,
) -> Iterator[Callable[[Mapping[str, Method]], Tuning]]:
    """A function that scores candidates on the files. All its calls share the workers."""
    execution = Execution(executor, workers, chunksize, skip_bad_files, progress)
    cuts = all_cuts(selection, golden_json)
    inputs = [replace(item, dataset=DEFAULT_DATASET) for item in resolve(files)]  # all are scored together

    def score(candidates: Mapping[str, Method]) -> Tuning:
        fill = partial(_fill, candidates, [] if radius is None else [radius])
        processor = FunctionProcessor(fill, cuts, None, tracker_eta, max_eta)
        with tempfile.TemporaryDirectory() as scratch:
            total, account = add_up(loop, inputs, processor, Folder.of(scratch, "tuning", {}, resumable=False))
        histograms = {name: total["candidates"][name] for name in candidates if name in total["candidates"]}
        return replace(Tuning.of(candidates, histograms), account=counted(total) | account)

    with execution.started() as loop:
        yield score


def scan(files: Files, candidates: Mapping[str, Method], **options: Any) -> Tuning:
    """Score every candidate on the files. With `radius=None` only MET is scored, which is several times faster."""
    with _scorer(files, **options) as score:
        return score(candidates)


def tune_puppi(files: Files, **options: Any) -> Tuning:
    """PUPPI's best cone, cuts and photon rule for each observable on its own.

    Args:
        files: Files with truth, named as for `run`.
        options: `radius`; and those of `run` that choose the events and say where they are processed.

    Example:
        >>> isinstance(pu.tune_puppi("znunu.root", radius=None, progress=False).best["met"], pu.Puppi)
        True
    """
    with _scorer(files, **options) as score:
        return _scorable(tuning.scan_puppi(score))


def _scorable(found: Tuning) -> Tuning:
    if not found.best:
        raise UserError(f"Too few events to tune on. {found.why_unscored}.")
    return found


def tune_hybrid(
    files: Files, gnn: Method, puppi: Method | None = None, *, betas: Sequence[float] = BETAS, **options: Any
) -> Hybrid:
    """The hybrid whose resolutions on these validation events have the least product.

    Args:
        files: Files with truth, named as for `run`.
        gnn: The first method.
        puppi: The second; by default CMS's tune.
        betas: The shares of the first to try.
        options: `radius`; and those of `run` that choose the events and say where they are processed.

    Example:
        >>> pu.tune_hybrid("znunu.root", pu.GNN("paper"), betas=[0.5, 1.0], progress=False).beta >= 0.5
        True
    """
    puppi = Puppi() if puppi is None else puppi
    found = _scorable(scan(files, {str(beta): Hybrid(Once(gnn), Once(puppi), beta) for beta in betas}, **options))

    def badness(beta: float) -> float:
        return math.prod(found.scores[str(beta)].get(f"{name}_resolution", math.inf) for name in found.best)

    return Hybrid(gnn, puppi, min(betas, key=badness))
