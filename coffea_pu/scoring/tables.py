"""Scores as tables, in text and in HTML."""

import html
from collections.abc import Mapping
from typing import Any

from coffea_pu.scoring.scores import format_score

Rows = list[list[str]]
Scores = Mapping[str, Mapping[str, Any]]
"""By method."""

ROWS = {
    "auc": "AUC on neutral particles",
    "met_resolution": "MET resolution",
    "met_bias": "MET bias",
    "jet_pt_resolution": "Jet pT resolution",
    "jet_pt_bias": "Jet pT bias",
    "jet_mass_resolution": "Jet mass resolution",
    "jet_mass_bias": "Jet mass bias",
    "central_jets_bias": "Every jet in |η| < 2.5: pT bias",
    "central_jets_resolution": "Every jet in |η| < 2.5: pT resolution",
    "forward_jets_bias": "Every jet beyond: pT bias",
    "forward_jets_resolution": "Every jet beyond: pT resolution",
    "central_efficiency": "Central jets: efficiency",
    "central_fakes": "Central jets: fakes per event",
    "forward_efficiency": "Forward jets: efficiency",
    "forward_fakes": "Forward jets: fakes per event",
    "met_median": "Median MET [GeV]",
    "jet_pt_median": "Median leading jet pT [GeV]",
    "jet_msoftdrop_median": "Median soft-drop mass [GeV]",
    "jet_tau21_median": "Median τ21",
    "jets_per_event": "Jets above 20 GeV per event",
}
GAINS = {"met_gain": "MET", "jet_pt_gain": "Jet pT", "jet_mass_gain": "Jet mass", "jet_every_gain": "Every jet's pT"}
_MAIN = ("met_resolution", "jet_pt_resolution", "met_median")


def rows(title: str, scores: Scores, gains: Mapping[str, Scores], corrections: Scores) -> Rows:
    """One column a method, under a row of headings. `gains` are by rival."""
    scores = {method: found for method, found in scores.items() if found} or scores
    shown = {name for found in scores.values() for name in found}
    if not any("forward_efficiency" in found or found.get("forward_fakes") for found in scores.values()):
        shown.discard("forward_fakes")  # no jet lies beyond the tracker, true or not
    table = [[title, *scores]]
    if corrections:
        table.append(["Jets", *(", ".join(corrections.get(method, "–")) for method in scores)])
    table += [
        [row, *(format_score(found, name) for found in scores.values())] for name, row in ROWS.items() if name in shown
    ]
    for rival, over in gains.items():
        for name, row in GAINS.items():
            if any(name in found for found in over.values()):
                cells = (format_score(over.get(method, {}), name) for method in scores)
                table.append([f"{row}: gain in resolution over {rival}", *cells])
    return table


def overview(datasets: Mapping[str, Mapping[str, Any]], method: str) -> Rows:
    """One row a dataset of the summary, with one method's main scores."""
    found = {name: dataset["methods"][method] for name, dataset in datasets.items()}
    shown = [name for name in _MAIN if any(name in scores for scores in found.values())]
    return [[f"Dataset, with the scores of {method}", "Events", *(ROWS[name] for name in shown)]] + [
        [dataset, str(datasets[dataset]["events"]), *(format_score(scores, name) for name in shown)]
        for dataset, scores in found.items()
    ]


def text_table(table: Rows) -> str:
    table = [list(map(printable, row)) for row in table]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    spaced = [width + 3 for width in widths]
    return "\n".join(
        title.ljust(first) + "".join(map(str.rjust, cells, spaced, strict=True)) for title, *cells in table
    )


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def html_table(table: Rows) -> str:
    def line(row: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    return f"<table>{line(table[0], 'th')}{''.join(line(row, 'td') for row in table[1:])}</table>"
