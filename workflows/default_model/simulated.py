"""The default model against PUPPI on simulated samples, with paired errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from coffea.processor import accumulate

import coffea_pu as pu
from coffea_pu.scoring import tuning
from coffea_pu.scoring.paired import Stored, gain_key, plain
from coffea_pu.scoring.run_tables import FIELDS, matching_fields
from coffea_pu.scoring.tables import Field, gain_field
from coffea_pu.scoring.tuning import Tuning
from workflows.default_model.samples import Condition, Samples
from workflows.markdown import bias_field, resolution_table, score_table

CMS_TUNE, BEST, JUDGED, RIVAL = "CMS tune", "best-tuned", "judged", "rival"
_AS_IT_IS = ", also for MET"
Settings = Mapping[str, Mapping[str, Any]]
"""By observable, the arguments of `Puppi`."""


@dataclass(frozen=True)
class _AsItIs:
    """A PUPPI that keeps its settings for MET. The better of its two forms on the test events is the rival."""

    puppi: pu.Puppi

    def __call__(self, events: pu.Events) -> Any:
        return self.puppi(events)


def puppis_for_met(best: Settings) -> dict[str, Any]:
    """CMS's tune, and the one that a scan found `best` for hard MET."""
    return {"PUPPI v18": pu.Puppi(), "Best-tuned PUPPI": pu.Puppi(**best["met"])}


def settings_of(puppi: pu.Puppi) -> dict[str, float]:
    return {name: getattr(puppi, name) for name in ("cone", "central_cut_scale", "forward_cut_scale", "photon_pt")}


def _scan(samples: Samples, split: str, condition: Condition, for_met: bool, methods: Mapping[str, Any]) -> Tuning:
    chunks = samples.events(split, "znunu" if for_met else "hbb", condition, getattr(condition, split)[not for_met])
    radii = [] if for_met else [0.7]
    return Tuning.of(methods, accumulate(tuning.fill(methods, radii, events, split) for events in chunks))


def best_tuned(samples: Samples, condition: Condition) -> Settings:
    """For each observable, the PUPPI that is best on the validation events."""
    of_met, of_jets = (
        tuning.scan_puppi(partial(_scan, samples, "validation", condition, for_met)).best for for_met in (True, False)
    )
    return {observable: settings_of(puppi) for observable, puppi in (of_jets | {"met": of_met["met"]}).items()}


def compare(samples: Samples, condition: Condition, best: Settings, models: Mapping[str, Any]) -> Stored:
    """On the test events: MET and, if there are `best` settings for them, jets."""
    found: Stored = {}
    for for_met, observables in ((True, ["met"]), (False, ["jet_pt", "jet_mass"]))[: 1 + bool(best)]:
        puppis: dict[str, Any] = {CMS_TUNE: pu.Puppi()} | {name: pu.Puppi(**best[name]) for name in observables if best}
        if for_met:
            puppis |= {name + _AS_IT_IS: _AsItIs(puppi) for name, puppi in puppis.items()}
        scan = _scan(samples, "test", condition, for_met, puppis | dict(models))
        for observable in observables:
            resolutions = {name: scan.scores[name][f"{observable}_resolution"] for name in puppis}
            roles = {name: name for name in models}
            for role, tune in {CMS_TUNE: CMS_TUNE, BEST: observable if best else CMS_TUNE}.items():
                roles[role] = min(resolutions.keys() & {tune, tune + _AS_IT_IS}, key=resolutions.__getitem__)
            for role, name in roles.items():
                kept = (observable, "central", "forward") if observable == "jet_pt" else observable
                gains = {gain_key(observable, rival): scan.gain(observable, name, roles[rival]) for rival in roles}
                found.setdefault(role, {}).update(plain(gains))
                found[role] |= {key: value for key, value in scan.scores[name].items() if key.startswith(kept)}
    return found


def _of_judged(found: Mapping[str, Stored]) -> Stored:
    return {condition: by_method[JUDGED] for condition, by_method in found.items()}


def gains(found: Mapping[str, Stored], rival: str, title: str) -> str:
    return resolution_table(title, _of_judged(found), rival)


def altered(found: Mapping[str, Stored]) -> str:
    fields = [
        Field("MET resolution", "met_resolution", digits=3, with_error=False),
        gain_field("Gain over CMS's tune", gain_key("met", CMS_TUNE)),
        bias_field("met"),
    ]
    return score_table("Delphes CMS, pileup 60", _of_judged(found), fields)


def jets_found(found: Stored, judged: str) -> str:
    shown = {judged: found[JUDGED], "PUPPI v18": found[CMS_TUNE]}
    return score_table("Delphes CMS, pileup 60", shown, [*matching_fields(), FIELDS["forward_jets_bias"]])
