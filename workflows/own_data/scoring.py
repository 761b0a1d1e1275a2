"""Models against the truth of test events, each with its paired gain over the first."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from coffea.processor import accumulate

import coffea_pu as pu
from coffea_pu.scoring import scores, tuning
from coffea_pu.scoring.paired import Value
from coffea_pu.scoring.tuning import OBSERVABLES, Tuning
from workflows.markdown import table

_CHUNK = 500


class Score(NamedTuple):
    resolution: float
    bias: float
    gain: Value


Found = dict[str, dict[str, Score]]
"""By model and observable."""


def _chunks(paths: Iterable[Path]) -> Iterable[pu.Events]:
    for events in map(pu.read, paths):
        yield from (events[start : start + _CHUNK] for start in range(0, len(events), _CHUNK))


def score(models: Mapping[str, Any], znunu: Iterable[Path], hbb: Iterable[Path]) -> Found:
    found: Found = {name: {} for name in models}
    for paths, radii, observables in ((znunu, [], ["met"]), (hbb, [0.7], ["jet_pt", "jet_mass"])):
        scan = Tuning.of(models, accumulate(tuning.fill(models, radii, events, "test") for events in _chunks(paths)))
        for key in observables:
            groups = [scores.pick(scan.histograms[name][f"{key}_groups"], "") for name in models]
            for name, ours in zip(models, groups, strict=True):
                values = (scan.scores[name][f"{key}_{kind}"] for kind in ("resolution", "bias"))
                found[name][key] = Score(next(values), next(values), scores.gain(ours, groups[0]))
    return found


def describe(title: str, found: Found) -> str:
    def cell(ours: Score, first: bool) -> str:
        gain = "" if first else f" ({100 * ours.gain.value:+.1f} ± {100 * ours.gain.error:.1f}%)"
        return f"{ours.resolution:.4f}{gain}"

    rows = (
        [
            name,
            *(cell(of[key], not number) for key in OBSERVABLES),
            *(f"{of[key].bias:+.1%}" for key in ("met", "jet_pt")),
        ]
        for number, (name, of) in enumerate(found.items())
    )
    return table([title, *OBSERVABLES.values(), "MET bias", "Jet pT bias"], rows)
