"""Scans over files: choosing PUPPI's settings, or a hybrid's β. Score the choice on other events."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import awkward as ak
from coffea.processor import accumulate

from coffea_pu import executors, formats
from coffea_pu.errors import UserError
from coffea_pu.jobs.fileset import Files, resolve
from coffea_pu.jobs.ledger import Ledger
from coffea_pu.methods.calling import Method
from coffea_pu.methods.hybrid import Hybrid
from coffea_pu.methods.puppi import Puppi
from coffea_pu.physics.jets import DEFAULT_RADIUS
from coffea_pu.scoring import tuning
from coffea_pu.scoring.tuning import BETAS, Once, Tuning, puppi_candidates


def _score_chunk(candidates: Mapping[str, Method], radii: list[float], nano: ak.Array) -> dict[str, Any]:
    return tuning.fill(candidates, radii, formats.from_nanoevents(nano), nano.metadata["filename"])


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
    return Tuning.of(candidates, {name: total[name] for name in candidates if name in total})


def tune_puppi(files: Files, **options: Any) -> Tuning:
    """PUPPI's best cone and cuts for each observable on its own.

    Args:
        files: Files with truth, named as for `run`.
        options: `radius`, `executor`, `workers` and `progress`.

    Example:
        >>> isinstance(pu.tune_puppi("znunu.root", radius=None, progress=False).best["met"], pu.Puppi)
        True
    """
    return _scorable(scan(files, puppi_candidates(), **options))


def _scorable(found: Tuning) -> Tuning:
    if not found.best:
        raise UserError("Too few events to tune on: none of MET, jet pT and jet mass can be scored")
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
        options: `radius`, `executor`, `workers` and `progress`.

    Example:
        >>> pu.tune_hybrid("znunu.root", pu.GNN("paper"), betas=[0.5, 1.0], progress=False).beta >= 0.5
        True
    """
    puppi = Puppi() if puppi is None else puppi
    found = _scorable(scan(files, {str(beta): Hybrid(Once(gnn), Once(puppi), beta) for beta in betas}, **options))

    def badness(beta: float) -> float:
        return math.prod(found.scores[str(beta)].get(f"{name}_resolution", math.inf) for name in found.best)

    return Hybrid(gnn, puppi, min(betas, key=badness))
