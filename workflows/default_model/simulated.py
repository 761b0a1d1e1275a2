"""The default model against PUPPI on simulated samples, with paired errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coffea.processor import accumulate

import coffea_pu as pu
from coffea_pu.scoring import scores, tuning
from coffea_pu.scoring.paired import plain
from coffea_pu.scoring.scores import format_score
from coffea_pu.scoring.tuning import OBSERVABLES, Tuning
from workflows.default_model.samples import Condition, Samples
from workflows.markdown import table

CMS_TUNE, BEST, DEFAULT, EARLIER = "CMS tune", "best-tuned", "default", "earlier"
_AS_IT_IS = ", also for MET"
Found = dict[str, dict[str, float]]
"""By method: its scores and, as `<observable>_gain_over_<method>`, its paired gains."""


@dataclass(frozen=True)
class _AsItIs:
    """A PUPPI that keeps its settings for MET. Where lone photons are often fakes, that is its best form."""

    puppi: pu.Puppi

    def __call__(self, events: pu.Events) -> Any:
        return self.puppi(events)


def _candidates(condition: Condition, for_met: bool) -> dict[str, Any]:
    """At particle level nothing lies beyond the tracker, so the forward cuts need no scan."""
    scan = {name: p for name, p in tuning.puppi_candidates().items() if condition.detector or p.forward_cut_scale == 1}
    return scan | {name + _AS_IT_IS: _AsItIs(puppi) for name, puppi in scan.items() if for_met}


def _scan(samples: Samples, split: str, condition: Condition, for_met: bool, methods: Mapping[str, Any]) -> Tuning:
    chunks = samples.events(split, "znunu" if for_met else "hbb", condition, getattr(condition, split)[not for_met])
    radii = [] if for_met else [0.7]
    return Tuning.of(methods, accumulate(tuning.fill(methods, radii, events, split) for events in chunks))


def best_tuned(samples: Samples, condition: Condition) -> dict[str, str]:
    """For each observable, the PUPPI that is best on the validation events."""
    of_met, of_jets = (
        _scan(samples, "validation", condition, for_met, _candidates(condition, for_met)).best_names
        for for_met in (True, False)
    )
    return of_jets | {"met": of_met["met"]}


def compare(samples: Samples, condition: Condition, best: Mapping[str, str], models: Mapping[str, Any]) -> Found:
    """On the test events: MET and, if there are `best` settings for them, jets."""
    found: Found = {}
    for for_met, observables in ((True, ["met"]), (False, ["jet_pt", "jet_mass"]))[: 1 + bool(best)]:
        puppis = _candidates(condition, for_met)
        tunes = [CMS_TUNE, *[CMS_TUNE + _AS_IT_IS] * for_met]
        names = [*tunes, *(best[name] for name in observables if best)]
        scan = _scan(samples, "test", condition, for_met, {name: puppis[name] for name in names} | dict(models))
        for observable in observables:
            cms = min(tunes, key=lambda name: scan.scores[name][f"{observable}_resolution"])
            roles = {CMS_TUNE: cms, BEST: best.get(observable, cms)} | {name: name for name in models}
            groups = {
                role: scores.pick(scan.histograms[name][f"{observable}_groups"], "") for role, name in roles.items()
            }
            for role, name in roles.items():
                kept = (observable, "central", "forward") if observable == "jet_pt" else observable
                gains = {f"{observable}_gain_over_{rival}": scores.gain(groups[role], groups[rival]) for rival in roles}
                found.setdefault(role, {}).update(plain(gains))
                found[role] |= {key: value for key, value in scan.scores[name].items() if key.startswith(kept)}
    return found


def _gain(found: Found, observable: str, rival: str) -> str:
    key = f"{observable}_gain_over_{rival}"
    return f"{100 * found[DEFAULT][key]:+.1f} ± {100 * found[DEFAULT][key + '_error']:.1f}%"


def gains(found: Mapping[str, Found], rival: str, title: str) -> str:
    rows = []
    for name, of_condition in found.items():
        ours = of_condition[DEFAULT]
        cells = [f"{ours[f'{key}_resolution']:.4f} ({_gain(of_condition, key, rival)})" for key in OBSERVABLES]
        rows.append([name, *cells, *(f"{100 * ours[f'{key}_bias']:+.1f}%" for key in ("met", "jet_pt"))])
    return table([title, *OBSERVABLES.values(), "MET bias", "Jet pT bias"], rows)


def altered(found: Mapping[str, Found]) -> str:
    rows = (
        [
            name,
            f"{of[DEFAULT]['met_resolution']:.3f}",
            _gain(of, "met", CMS_TUNE),
            f"{100 * of[DEFAULT]['met_bias']:+.1f}%",
        ]
        for name, of in found.items()
    )
    return table(["Delphes CMS, pileup 60", "MET resolution", "Gain over CMS's tune", "MET bias"], rows)


def jets_found(found: Found) -> str:
    keys = [f"{region}_{score}" for region in ("central", "forward") for score in ("efficiency", "fakes")]
    keys += ["forward_jets_bias"]
    rows = ([name, *(format_score(found[name], key) for key in keys)] for name in (DEFAULT, CMS_TUNE))
    return table(["Delphes CMS, pileup 60", *(key.replace("_", " ").capitalize() for key in keys)], rows)
