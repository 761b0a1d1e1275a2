"""A job's histograms with the scores read from them, and their stored form."""

import html
import json
import zipfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import hist
import uhi.io.zip

from coffea_pu.errors import UserError
from coffea_pu.physics import scores
from coffea_pu.physics.histograms import radius_label

FORMAT_VERSION = 1
HISTOGRAMS = "histograms.zip"
_INDEX = "index.json"
_REFERENCE = "reference/"

ROWS = {
    "auc": "AUC on neutral particles",
    "met_resolution": "MET resolution",
    "met_bias": "MET bias",
    "jet_pt_resolution": "Jet pT resolution",
    "jet_pt_bias": "Jet pT bias",
    "jet_mass_resolution": "Jet mass resolution",
    "jet_mass_bias": "Jet mass bias",
    "central_efficiency": "Central jets: efficiency",
    "central_fakes": "Central jets: fakes per event",
    "forward_efficiency": "Forward jets: efficiency",
    "forward_fakes": "Forward jets: fakes per event",
    "met_median": "Median MET [GeV]",
    "jet_pt_median": "Median leading jet pT [GeV]",
    "jets_per_event": "Jets above 20 GeV per event",
}


def write_output(path: Path, output: Mapping[str, Any], about: Mapping[str, Any]) -> None:
    """Store a processor's output as a zip of histograms in the Unified Histogram Interface's format."""
    hists = {name: value for name, value in output.items() if isinstance(value, hist.Hist)}
    counts = {name: value for name, value in output.items() if name not in hists and name != "reference"}
    hists |= {_REFERENCE + name: value for name, value in output.get("reference", {}).items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        index = {"format_version": FORMAT_VERSION, "histograms": list(hists), "counts": counts, "about": about}
        archive.writestr(_INDEX, json.dumps(index))
        for name, histogram in hists.items():
            uhi.io.zip.write(archive, name, histogram)


def read_output(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    """The output and the `about` that `write_output` stored. Nothing in the file is run."""
    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(_INDEX))
            if index["format_version"] <= FORMAT_VERSION:
                output = {"reference": {}, **index["counts"]}
                for name in index["histograms"]:
                    home = output["reference"] if name.startswith(_REFERENCE) else output
                    home[name.removeprefix(_REFERENCE)] = _growing(hist.Hist(uhi.io.zip.read(archive, name)))
                return output, index["about"]
    except Exception as error:
        raise UserError(f"{path}: not results of coffea-pu, or damaged ones ({error})") from error
    raise UserError(f"{path}: results format {index['format_version']} is newer than this coffea-pu. Upgrade it.")


def _growing(stored: hist.Hist) -> hist.Hist:
    """The stored form forgets that the dataset and method axes grow, which adding needs."""
    leading = (hist.axis.StrCategory(list(a), name=a.name, label=a.label, growth=True) for a in stored.axes[:2])
    return hist.Hist(*leading, *stored.axes[2:], storage="weight", data=stored.view(flow=True))


def format_figure(figures: Mapping[str, Any], name: str) -> str:
    """A figure with its error, to the precision that the error allows."""
    if name not in figures:
        return "–"
    error = figures[f"{name}_error"]
    digits = 0 if error >= 3 else 1 if error >= 0.3 else 2 if error >= 0.03 else 3 if error >= 0.001 or not error else 4
    value = f"{figures[name]:{'+' if name.endswith('bias') else ''}.{digits}f}"
    return f"{value} ± {error:.{digits}f}" if error else value  # entries that all agree give no estimate of it


@dataclass(frozen=True, repr=False)
class Results:
    """Wraps the output of `PileupProcessor`. It prints, and shows in a notebook, as a table of scores."""

    output: Mapping[str, Any]
    about: Mapping[str, Any] = field(default_factory=dict)
    """What the job adds to the summary: `skipped`, `settings` and `versions`."""

    @classmethod
    def load(cls, folder: str | Path) -> "Results":
        """The results that `run` stored in `folder`."""
        path = Path(folder) / HISTOGRAMS
        if not path.is_file():
            raise UserError(f"{folder}: no results here ({HISTOGRAMS} is missing). Name a folder of `coffea-pu run`.")
        return cls(*read_output(path))

    @property
    def methods(self) -> list[str]:
        return list(self.output["met"].axes["method"])

    @property
    def datasets(self) -> list[str]:
        return list(self.output["cutflow"])

    @property
    def radii(self) -> list[str]:
        return list(self.output["jet_pt"].axes["radius"])

    def scores(self, dataset: str | None = None, radius: float | str | None = None) -> dict[str, dict[str, Any]]:
        """Each method's figures, with `<name>_error` beside each: by default of all datasets and the first radius."""
        label = radius if radius is None or isinstance(radius, str) else radius_label(radius)
        if dataset not in (None, *self.datasets) or label not in (None, *self.radii):
            raise UserError(f"These results have the datasets {self.datasets} and the radii {self.radii}")
        return {method: plain(scores.figures(self.output, method, dataset, label)) for method in self.methods}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        cutflow, overall = self.output["cutflow"], self._figures(None)
        datasets = {
            name: {
                "events": cutflow[name]["all"],
                "cutflow": cutflow[name],
                "sumw": self.output["sumw"][name],
                "generator_sumw": self.output["generator_sumw"][name],
                **(overall if len(cutflow) == 1 else self._figures(name)),
            }
            for name in self.datasets
        }
        return {
            "format_version": FORMAT_VERSION,
            "events": sum(dataset["events"] for dataset in datasets.values()),
            **overall,
            "datasets": datasets,
            "track_labels": self.output["track_labels"],
            "devices": self.output["devices"],
            "skipped": [],
            **self.about,
        }

    def _figures(self, dataset: str | None) -> dict[str, Any]:
        methods = self.scores(dataset)
        for radius in self.radii[1:]:
            for method, figures in self.scores(dataset, radius).items():
                of_jets = {name: value for name, value in figures.items() if not name.startswith(("met", "auc"))}
                methods[method].setdefault("other_radii", {})[radius] = of_jets
        stored = self.output["reference"]
        names = list(stored["met"].axes["method"]) if "met" in stored else []
        return {
            "methods": methods,
            "reference": {name: plain(scores.figures(stored, name, dataset)) for name in names},
        }

    def tables(self, dataset: str) -> Iterator[list[list[str]]]:
        """For each jet radius, the dataset's scores as rows of text, under a row of headings."""
        own = self.summary["datasets"][dataset]
        for radius in self.radii:
            columns = {
                name: figures.get("other_radii", {}).get(radius, figures) for name, figures in own["methods"].items()
            }
            shown = {name for figures in columns.values() for name in figures}
            if not any("forward_efficiency" in figures or figures.get("forward_fakes") for figures in columns.values()):
                shown.discard("forward_fakes")  # no jet lies beyond the tracker, true or not
            rows = [
                [title, *(format_figure(figures, name) for figures in columns.values())]
                for name, title in ROWS.items()
                if name in shown
            ]
            yield [[f"{dataset}, R = {radius}", *columns], *rows]

    def __repr__(self) -> str:
        blocks = []
        for rows in (rows for dataset in self.datasets for rows in self.tables(dataset)):
            rows[0] = [printable(cell) for cell in rows[0]]
            first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
            lines = (
                title.ljust(first) + "".join(map(str.rjust, cells, [w + 3 for w in widths])) for title, *cells in rows
            )
            blocks.append("\n".join(lines))
        return "\n\n".join(blocks)

    def _repr_html_(self) -> str:
        return "".join(html_table(rows) for dataset in self.datasets for rows in self.tables(dataset))


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def html_table(rows: list[list[str]]) -> str:
    def line(row: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    return f"<table>{line(rows[0], 'th')}{''.join(line(row, 'td') for row in rows[1:])}</table>"


def plain(figures: Mapping[str, scores.Value]) -> dict[str, Any]:
    """Rounded to six digits, so that the order in which chunks were added leaves no trace."""
    pairs = (
        (f"{name}{suffix}", number)
        for name, both in figures.items()
        for suffix, number in zip(("", "_error"), both, strict=True)
    )
    return {name: float(f"{number:.6g}") for name, number in pairs}
