"""Which scores the tables of `run` show, and under what titles."""

from collections.abc import Iterator, Mapping
from typing import Any

from coffea_pu.physics import regions
from coffea_pu.scoring import tables
from coffea_pu.scoring.paired import gain_key
from coffea_pu.scoring.tables import Field, Rows, Scores

_AGAINST_TRUTH = {
    "auc": "AUC on neutral particles",
    "met_resolution": "MET resolution",
    "met_bias": "MET bias",
    "raw_met_resolution": "Raw MET resolution",
    "raw_met_bias": "Raw MET bias",
    "jet_pt_resolution": "Jet pT resolution",
    "jet_pt_bias": "Jet pT bias",
    "jet_mass_resolution": "Jet mass resolution",
    "jet_mass_bias": "Jet mass bias",
    **{
        f"{region}_jets_{score}": f"Every jet in {label}: pT {score}"
        for region, label in regions.LABELS.items()
        for score in ("bias", "resolution")
    },
}
_WITHOUT_TRUTH = {
    "met_median": "Median MET [GeV]",
    "raw_met_median": "Median raw MET [GeV]",
    "jet_pt_median": "Median leading jet pT [GeV]",
    "jet_msoftdrop_median": "Median soft-drop mass [GeV]",
    "jet_tau21_median": "Median τ21",
    "jets_per_event": "Jets above 20 GeV per event",
}
FIELDS = {
    key: Field(title, key, signed=key.endswith("bias")) for key, title in (_AGAINST_TRUTH | _WITHOUT_TRUTH).items()
}
_GAINS = {"met": "MET", "jet_pt": "Jet pT", "jet_mass": "Jet mass", "jet_every": "Every jet's pT"}
RAW_MET = ", raw MET"
"""Follows a calibrated method's name among the references."""
RIVALS = ("puppi", "tuned puppi", "stored")
_BASELINES = (*RIVALS, "chs")
_MAIN = ("met_resolution", "jet_pt_resolution", "met_median")


def matching_fields(split_at_tracker: bool = False) -> Iterator[Field]:
    """Efficiency and fakes, titled by where the histograms split the jets."""
    for region in regions.LABELS:
        jets = f"Jets {regions.TRACKER_LABELS[region]}" if split_at_tracker else f"{region.capitalize()} jets"
        yield Field(f"{jets}: efficiency", f"{region}_efficiency")
        yield Field(f"{jets}: fakes per event", f"{region}_fakes")


def with_raw_met(scores: Scores, reference: Scores) -> Scores:
    """Each calibrated method's scores, with those of its raw MET from the summary's `reference`."""
    return {
        method: {**found, **{f"raw_{key}": value for key, value in reference.get(method + RAW_MET, {}).items()}}
        for method, found in scores.items()
    }


def of_methods(
    title: str, scores: Scores, gains: Mapping[str, Scores], corrections: Scores, split_at_tracker: bool
) -> Rows:
    """One column a method. `gains` are by rival."""
    scored = {method: found for method, found in scores.items() if found} or scores
    columns = {method: dict(found) for method, found in scored.items()}
    any_forward = any("forward_efficiency" in found or found.get("forward_fakes") for found in scored.values())
    fields = [
        Field("Jets", "corrections"),
        *(FIELDS[key] for key in _AGAINST_TRUTH),
        *(field for field in matching_fields(split_at_tracker) if any_forward or field.key != "forward_fakes"),
        *(FIELDS[key] for key in _WITHOUT_TRUTH),
    ]
    for method in columns.keys() & corrections.keys():
        columns[method]["corrections"] = ", ".join(corrections[method])
    for rival, over_rival in gains.items():
        for observable, name in _GAINS.items():
            fields.append(tables.gain_field(f"{name}: gain in resolution over {rival}", gain_key(observable, rival)))
        for method in columns.keys() & over_rival.keys():
            columns[method] |= keyed_by_rival(over_rival[method], rival)
    return tables.by_column(title, columns, fields)


def keyed_by_rival(gains: Mapping[str, float], rival: str) -> dict[str, float]:
    """One method's part of `Results.gains`, under keys that can stand beside its gains over other rivals."""
    return {key.replace("_gain", gain_key("", rival)): number for key, number in gains.items()}


def overview(datasets: Mapping[str, Mapping[str, Any]], method: str) -> Rows:
    """One row a dataset of the summary, with one method's main scores."""
    found = {name: dataset["methods"][method] | {"events": dataset["events"]} for name, dataset in datasets.items()}
    fields = [Field("Events", "events", digits=0), *(FIELDS[key] for key in _MAIN)]
    return tables.by_row(f"Dataset, with the scores of {method}", found, fields)


def headline(datasets: Mapping[str, Mapping[str, Any]]) -> Rows:
    """From sections of the summary: each method's gains over each PUPPI; or, without any, what needs no truth."""
    rows: dict[str, Mapping[str, Any]] = {}
    for name, section in datasets.items():
        prefix = f"{name}: " * (len(datasets) > 1)
        for rival, gains in section["gains"].items():
            compared = {method: found for method, found in gains.items() if found and method not in _BASELINES}
            rows |= {f"{prefix}{method} over {rival}": found for method, found in compared.items()}
    if rows:
        fields = [
            tables.gain_field(_GAINS[observable], f"{observable}_gain") for observable in ("met", "jet_pt", "jet_mass")
        ]
        return tables.by_row("Gain in resolution", rows, fields)
    for name, section in datasets.items():
        prefix = f"{name}: " * (len(datasets) > 1)
        rows |= {prefix + method: found for method, found in section["methods"].items()}
    return tables.by_row("Method", rows, [FIELDS[key] for key in (*_MAIN, "jets_per_event")])
