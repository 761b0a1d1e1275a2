"""A calibration on simulated events that it has not seen: its jets, its MET and `puIdDisc`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Self

import numpy as np
from scipy.stats import chi2

from coffea_pu.calibration import pileup_id
from coffea_pu.calibration.deriving.measurements import hadronic_truth_jets
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration
from coffea_pu.methods.calling import Method
from coffea_pu.physics import area, matching, regions
from coffea_pu.physics.jets import Clustering
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples, estimate, plain
from coffea_pu.scoring.recoil import error_at_equal_response
from coffea_pu.scoring.tables import Field, gain_field
from coffea_pu.scoring.validation.rows import joined
from workflows.markdown import score_table

PT, ETA = (40, 70, 150, 3000), (0, 1.3, 2.5, 3, 4.7)
_NO_TRUE_MET, _HARD_MET = 5.0, 50.0  # GeV
_EFFICIENCY = 0.9


@dataclass(frozen=True)
class Found:
    """Columns of the truth jets that have a jet within half the radius, of the jets above 20 GeV, and of the events."""

    true: Mapping[str, Array]
    jets: Mapping[str, Array]
    events: Mapping[str, Array]

    @classmethod
    def of(cls, chunks: Iterable[Events], method: Method, calibration: Calibration) -> Self:
        return joined([cls._of_chunk(events, method, calibration) for events in chunks])

    @classmethod
    def _of_chunk(cls, events: Events, method: Method, calibration: Calibration) -> Self:
        radius, truth = calibration.radius, events.flat_truth
        assert truth is not None
        reconstruction = Reconstruction.of_method(events, "method", method, "the test events")
        corrected, true = reconstruction.corrected(calibration, 5.0), hadronic_truth_jets(events, radius, PT[0])
        jets, rho = corrected.jets, area.rho(events)[true.event]
        of_true = {"pt": true.pt, "eta": np.abs(true.eta)}
        of_true["response"] = matching.response(true, np.arange(len(true.pt)), jets, radius / 2)
        of_true |= {
            name: calibration.uncertainty(name, true.eta, true.pt, rho)
            for name in ("Total", *calibration.about["sources"])
        }

        partners = Clustering(truth).jets(radius, matching.PARTNER_PT)
        real = matching.nearest(jets, np.arange(len(jets.pt)), partners, matching.PARTNER_DELTA_R) >= 0
        of_jets = {"pt": jets.pt, "eta": jets.eta, "real": real}
        if learnt := calibration.about.get("pileup_id"):
            of_jets["puIdDisc"] = pileup_id.discriminant(learnt["network"], pileup_id.features(corrected))

        met = reconstruction.calibrated_met(calibration)
        seen, made = (each.total((np.abs(each.pdg_id) == 13) & (each.pt > 10)) for each in (events.flat, truth))
        of_events = {"true": missing(truth), "raw": met.raw, "calibrated": met.nominal, "no muon lost": seen >= made}
        return cls(
            {name: values[of_true["response"] > 0] for name, values in of_true.items()},
            {name: values[jets.pt > 20] for name, values in of_jets.items()},
            of_events | {"significance": met.significance(met.nominal)},
        )


def jet_table(title: str, found: Mapping[str, Found], source: str) -> str:
    """The median response minus 1 in each bin, and in brackets the median of one source of uncertainty."""
    rows: dict[str, dict[str, float]] = {}
    for ((low_eta, high_eta), (low, high)), (name, each) in product(
        product(pairwise(ETA), pairwise(PT)), found.items()
    ):
        pt, eta = each.true["pt"], each.true["eta"]
        inside = (pt >= low) & (pt < high) & (eta >= low_eta) & (eta < high_eta)
        bias = estimate(Resamples.of(np.ones(inside.sum()), resamples=100).median(each.true["response"][inside]) - 1)
        row = rows.setdefault(f"{low_eta}–{high_eta}, {low}–{high}", {})
        row |= plain({name: bias}) | ({f"{name} source": np.median(each.true[source][inside])} if inside.any() else {})
    fields = [
        Field(
            name, name, digits=1, percent=True, signed=True, bracket=Field("", f"{name} source", digits=1, percent=True)
        )
        for name in found
    ]
    return score_table(f"{title}: abs(η), true pT ({source})", rows, fields)


def met_table(title: str, found: Mapping[str, Found]) -> str:
    rows = {}
    for name, each in found.items():
        true = each.events["true"]
        true_pt, resamples = np.hypot(*true.T), Resamples.of(np.ones(len(true)))
        hard, used = true_pt > _HARD_MET, true_pt > _NO_TRUE_MET
        scores, errors = {}, []
        for form in ("raw", "calibrated"):
            parallel = parallel_and_perpendicular(each.events[form], true)[0]
            scores[form] = estimate(resamples[hard].mean(parallel[hard]) / resamples[hard].mean(true_pt[hard]))
            errors.append(error_at_equal_response(each.events[form][used], true[used], resamples[used]))
        rows[name] = plain(scores | {"error": estimate(errors[1]), "gain": paired.gain(errors[1], errors[0])})
    fields = [Field("Raw response", "raw", digits=3), Field("Calibrated", "calibrated", digits=3)]
    return score_table(
        title, rows, [*fields, Field("Error, GeV", "error", digits=1), gain_field("Gain over raw", "gain")]
    )


def significance_table(title: str, found: Mapping[str, Found]) -> str:
    """Of the events without true MET. A lost muon counts as true MET."""
    rows = {}
    for name, each in found.items():
        quiet = (np.hypot(*each.events["true"].T) < _NO_TRUE_MET) & each.events["no muon lost"]
        above = each.events["significance"][quiet] > chi2.ppf(0.95, 2)
        rows[name] = plain({"above": estimate(Resamples.of(np.ones(len(above))).mean(above))})
    return score_table(title, rows, [Field("Above the 95% quantile of χ²", "above", digits=1, percent=True)])


def pileup_id_table(title: str, found: Mapping[str, Found]) -> str:
    """The share of the pileup jets that a cut leaves which keeps 90% of the real ones."""
    rows: dict[str, dict[str, float]] = {}
    ranges = {"above 30 GeV": (30, np.inf), "20 to 50 GeV": (20, 50)}
    for (name, each), (label, (low, high)) in product(found.items(), ranges.items()):
        jets, row = each.jets, rows.setdefault(f"{name}, {label}", {})
        for region, inside in regions.masks(jets["eta"]).items():
            inside &= (jets["pt"] > low) & (jets["pt"] < high)
            real, pileup = (jets["puIdDisc"][inside & (jets["real"] == kind)] for kind in (True, False))
            left = Resamples.of(np.ones(len(pileup))).mean(pileup > np.quantile(real, 1 - _EFFICIENCY))
            row |= plain({region: estimate(left)}) | {f"{region} jets": len(pileup)}
    fields = [
        Field(region.title(), region, digits=0, percent=True, bracket=Field("", f"{region} jets", digits=0))
        for region in regions.LABELS
    ]
    return score_table(f"{title}: pileup jets left at 90% efficiency (of)", rows, fields)
