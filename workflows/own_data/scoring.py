"""Models against the truth of test events, each with its paired gain over the first."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from coffea.processor import accumulate

import coffea_pu as pu
from coffea_pu.scoring import tuning
from coffea_pu.scoring.paired import Stored, gain_key, plain
from coffea_pu.scoring.tuning import Tuning
from workflows.markdown import resolution_table

_CHUNK = 500


def _chunks(paths: Iterable[Path]) -> Iterable[pu.Events]:
    for events in map(pu.read, paths):
        yield from (events[start : start + _CHUNK] for start in range(0, len(events), _CHUNK))


def score(models: Mapping[str, Any], znunu: Iterable[Path], hbb: Iterable[Path]) -> Stored:
    first, *others = models
    found: Stored = {name: {} for name in models}
    for paths, radii, observables in ((znunu, [], ["met"]), (hbb, [0.7], ["jet_pt", "jet_mass"])):
        scan = Tuning.of(models, accumulate(tuning.fill(models, radii, events, "test") for events in _chunks(paths)))
        for observable in observables:
            for name in models:
                found[name] |= {key: value for key, value in scan.scores[name].items() if key.startswith(observable)}
            for name in others:
                found[name] |= plain({gain_key(observable, first): scan.gain(observable, name, first)})
    return found


def describe(title: str, found: Stored) -> str:
    return resolution_table(title, found, rival=next(iter(found)))
