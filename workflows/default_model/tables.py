"""The model card's tables."""

from collections.abc import Mapping
from typing import Any

from coffea_pu.results import format_figure
from coffea_pu.running.tuning import OBSERVABLES, Tuning
from workflows.default_model.checks import Scores
from workflows.markdown import gain, table

TITLES = ("MET", "Jet pT", "Jet mass")
CMS_TUNE = "CMS tune"


def best_tuned(validation: Scores, test: Scores) -> dict[str, float]:
    """For each observable, the test figures of the PUPPI that was best on the validation events."""
    best = Tuning({}, validation).best_names
    return {key: value for name, own in best.items() for key, value in test[own].items() if key.startswith(name)}


def _resolutions(own: Mapping[str, float], rival: Mapping[str, float] | None = None) -> list[str]:
    gains = ["" if rival is None else f" ({gain(own, rival, name)})" for name in OBSERVABLES]
    return [format_figure(own, f"{name}_resolution") + more for name, more in zip(OBSERVABLES, gains, strict=True)]


def headline(title: str, validation: Scores, puppis: Scores, models: Scores) -> str:
    """Every model, with its gain over best-tuned PUPPI; and the best that the scan could have done on these events."""
    rival = best_tuned(validation, puppis)
    rows = [["PUPPI, CMS tune", *_resolutions(puppis[CMS_TUNE])], ["PUPPI, best-tuned", *_resolutions(rival)]]
    rows.append(["PUPPI, best in hindsight", *_resolutions(best_tuned(puppis, puppis))])
    return table([title, *TITLES], rows + [[name, *_resolutions(own, rival)] for name, own in models.items()])


def everywhere(found: Mapping[str, Any]) -> str:
    rows = []
    for name, (validation, puppis, models) in found.items():
        own, rival = models["Default"], best_tuned(validation, puppis)
        biases = (format_figure(own, f"{observable}_bias") for observable in OBSERVABLES[:2])
        rows.append([name, *(gain(own, rival, observable) for observable in OBSERVABLES), *biases])
    return table(["Gain over best-tuned PUPPI", *TITLES, "MET bias", "Jet pT bias"], rows)


def jets_found(found: Mapping[str, Any]) -> str:
    keys = [f"{region}_{figure}" for region in ("central", "forward") for figure in ("efficiency", "fakes")]
    rows = []
    for name, (_, puppis, models) in found.items():
        own = models["Default"]
        better = [
            other for other in puppis.values()
            if "forward_efficiency" in own and other[keys[2]] > own[keys[2]] and other[keys[3]] < own[keys[3]]
        ]  # fmt: skip
        rows.append([f"{name}: default", *(format_figure(own, key) for key in keys), f"{len(better)} of {len(puppis)}"])
        rows.append([f"{name}: PUPPI, CMS tune", *(format_figure(puppis[CMS_TUNE], key) for key in keys), ""])
    return table(
        ["Jets", *(key.replace("_", " ").capitalize() for key in keys), "PUPPIs better in both, forward"], rows
    )
