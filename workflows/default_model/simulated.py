"""The default model against PUPPI on simulated samples, with paired errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from coffea.processor import accumulate

import coffea_pu as pu
from coffea_pu.scoring import tuning
from coffea_pu.scoring.paired import Stored, gain_key, plain
from coffea_pu.scoring.run_tables import FIELDS, matching_fields
from coffea_pu.scoring.tables import Field, gain_field
from coffea_pu.scoring.tuning import Tuning
from workflows.default_model.samples import CMS, CONDITIONS, Condition, Samples
from workflows.markdown import bias_field, resolution_table, score_table

CMS_TUNE, BEST, DEFAULT, RELEASED = "CMS tune", "best-tuned", "default", "released"
_AS_IT_IS = ", also for MET"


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


def puppis_for_met(best: Mapping[str, str]) -> dict[str, Any]:
    """CMS's tune, and the one that a scan found `best` for hard MET."""
    return {"PUPPI": pu.Puppi(), "Best-tuned PUPPI": _candidates(CONDITIONS[CMS], for_met=True)[best["met"]]}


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


def compare(samples: Samples, condition: Condition, best: Mapping[str, str], models: Mapping[str, Any]) -> Stored:
    """On the test events: MET and, if there are `best` settings for them, jets."""
    found: Stored = {}
    for for_met, observables in ((True, ["met"]), (False, ["jet_pt", "jet_mass"]))[: 1 + bool(best)]:
        puppis = _candidates(condition, for_met)
        tunes = [CMS_TUNE, *[CMS_TUNE + _AS_IT_IS] * for_met]
        names = [*tunes, *(best[name] for name in observables if best)]
        scan = _scan(samples, "test", condition, for_met, {name: puppis[name] for name in names} | dict(models))
        for observable in observables:
            cms = min(tunes, key=lambda name: scan.scores[name][f"{observable}_resolution"])
            roles = {CMS_TUNE: cms, BEST: best.get(observable, cms)} | {name: name for name in models}
            for role, name in roles.items():
                kept = (observable, "central", "forward") if observable == "jet_pt" else observable
                gains = {gain_key(observable, rival): scan.gain(observable, name, roles[rival]) for rival in roles}
                found.setdefault(role, {}).update(plain(gains))
                found[role] |= {key: value for key, value in scan.scores[name].items() if key.startswith(kept)}
    return found


def _of_default(found: Mapping[str, Stored]) -> Stored:
    return {condition: by_method[DEFAULT] for condition, by_method in found.items()}


def gains(found: Mapping[str, Stored], rival: str, title: str) -> str:
    return resolution_table(title, _of_default(found), rival)


def altered(found: Mapping[str, Stored]) -> str:
    fields = [
        Field("MET resolution", "met_resolution", digits=3, with_error=False),
        gain_field("Gain over CMS's tune", gain_key("met", CMS_TUNE)),
        bias_field("met"),
    ]
    return score_table("Delphes CMS, pileup 60", _of_default(found), fields)


def jets_found(found: Stored) -> str:
    shown = {name: found[name] for name in (DEFAULT, CMS_TUNE)}
    return score_table("Delphes CMS, pileup 60", shown, [*matching_fields(), FIELDS["forward_jets_bias"]])
