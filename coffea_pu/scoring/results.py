"""A job's histograms, with the scores read from them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from coffea_pu.errors import UserError
from coffea_pu.physics import regions
from coffea_pu.record.events import STORED_RADIUS
from coffea_pu.scoring import run_tables, scores, sums, tables
from coffea_pu.scoring.archive import FORMAT_VERSION, HISTOGRAMS, read_output
from coffea_pu.scoring.histograms import radius_label
from coffea_pu.scoring.paired import MIN_ENTRIES, plain, unequal
from coffea_pu.scoring.tables import Rows

FEW_DATASETS = 4
"""More are shown as their sum."""

_TWO_SPLITS = (
    f"Some of these results count jets as forward beyond the tracker, and others in {regions.LABELS['forward']}. "
    "Their sum has no efficiency and no fakes"
)


@dataclass(frozen=True, repr=False)
class Results:
    """Wraps the output of `PileupProcessor`. It prints, and shows in a notebook, as a table of scores.

    Args:
        output: What the processor gave, or the sum of several such.
        about: What the job adds to the summary: `skipped`, `settings` and `versions`.

    Example:
        >>> results = pu.Results(pu.PileupProcessor({"gnn": pu.GNN(), "puppi": pu.Puppi()}).fill(events))
        >>> results.scores()["gnn"]["met_resolution"] < 0.2, sorted(results.gains("puppi"))
        (True, ['gnn'])
    """

    output: Mapping[str, Any]
    about: Mapping[str, Any] = field(default_factory=dict)
    _last: dict[str | None, dict[str, Any]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def load(cls, folder: str | Path) -> Results:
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
        """Each method's scores, with `<name>_error` beside each: by default of all datasets and the first radius."""
        label = self._label(dataset, radius)
        return {
            method: plain(scores.of_method(self.narrowed(dataset), method, None, label, self._least))
            for method in self.methods
        }

    def gains(
        self, rival: str, dataset: str | None = None, radius: float | str | None = None
    ) -> dict[str, dict[str, Any]]:
        """Each other method's `met_gain`, `jet_pt_gain`, `jet_mass_gain` and `jet_every_gain`, with paired errors.

        A gain is 1 − the method's resolution over the `rival`'s.
        """
        label = self._label(dataset, radius)
        if rival not in self.methods:
            raise UserError(f"These results have the methods {self.methods}")
        others = (method for method in self.methods if method != rival)
        return {
            method: plain(scores.gains(self.narrowed(dataset), method, rival, None, label, self._least))
            for method in others
        }

    def narrowed(self, dataset: str | None) -> dict[str, Any]:
        """The output with only one dataset in its histograms, or with None their sum."""
        if dataset not in self._last:  # only one is kept, since a hundred would fill a GB
            self._last.clear()
            self._last[dataset] = sums.narrowed(self.output, dataset)
        return self._last[dataset]

    @property
    def _least(self) -> int:
        """The entries that a resolution needs. Results of 0.1.0 have no `samples`, and keep every score they had."""
        return MIN_ENTRIES if "samples" in self.output else scores.MIN_MEDIAN_ENTRIES

    def _label(self, dataset: str | None, radius: float | str | None) -> str | None:
        label = radius if radius is None or isinstance(radius, str) else radius_label(radius)
        if dataset not in (None, *self.datasets) or label not in (None, *self.radii):
            raise UserError(f"These results have the datasets {self.datasets} and the radii {self.radii}")
        return label

    def _gains(self, dataset: str | None, radius: str | None = None) -> dict[str, dict[str, Any]]:
        return {rival: self.gains(rival, dataset, radius) for rival in run_tables.RIVALS if rival in self.methods}

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of `summary.json`."""
        cutflow, samples = self.output["cutflow"], self.output.get("samples", {})
        overall = self._section(None)
        notes = self.output.get("notes", {}) | self._notes()
        datasets = {}
        for name in self.datasets:
            datasets[name] = {
                "events": cutflow[name]["all"],
                "cutflow": cutflow[name],
                "sumw": self.output["sumw"][name],
                "generator_sumw": self.output["generator_sumw"][name],
                **({"selected": samples[name]} if name in samples else {}),
                **(overall if len(cutflow) == 1 else self._section(name)),
            }
            if name in samples:
                notes |= self._weights_note(name, samples[name]["events"])
        return {
            "format_version": FORMAT_VERSION,
            "events": sum(dataset["events"] for dataset in datasets.values()),
            **overall,
            "datasets": datasets,
            "track_labels": self.output["track_labels"],
            "devices": self.output["devices"],
            "corrections": self.output.get("corrections", {}),
            "notes": notes,
            "skipped": [],
            **self.about,
        }

    def _notes(self) -> dict[str, int]:
        """Why scores of the sum of all datasets are left out, with the number of events that it concerns."""
        notes = {}
        if scores.split_in_two_ways(self.narrowed(None)):
            notes[_TWO_SPLITS] = sum(cutflow["all"] for cutflow in self.output["cutflow"].values())
        samples = self.output.get("samples", {})
        if len(samples) == len(self.datasets) > 1:
            notes |= self._weights_note(None, sum(sample["events"] for sample in samples.values()))
        return notes

    def _weights_note(self, dataset: str | None, events: int) -> dict[str, int]:
        """Where unequal weights leave too few effective entries for a resolution."""
        method = self.methods[0]
        met = scores.pick(self.narrowed(dataset)["met"], method)
        if met is None or not met.variances(flow=True).any() or not unequal(scores.entries(met), events):
            return {}
        few = scores.too_few_entries(self.narrowed(dataset), method)
        if not few and scores.enough(met):
            return {}
        note = (
            f"{dataset or 'All datasets'}: the event weights differ, so the {events} events count as "
            f"{scores.entries(met):.1f} effective events, (Σw)² / Σw². A resolution, a gain or a point of a trend "
            f"needs {MIN_ENTRIES} effective entries, and is left out otherwise"
        )
        for name, entries in few.items():
            note += f"; {run_tables.FIELDS[f'{name}_resolution'].title} has {entries:.1f}"
        return {f"{note}. If a few weights are huge, cap them with `weight=`, or cut those events": events}

    def _section(self, dataset: str | None) -> dict[str, Any]:
        methods = self.scores(dataset)
        for radius in self.radii[1:]:
            for method, found in self.scores(dataset, radius).items():
                of_jets = {name: value for name, value in found.items() if not name.startswith(("met", "auc"))}
                methods[method].setdefault("other_radii", {})[radius] = of_jets
        return {"methods": methods, "gains": self._gains(dataset), "reference": self._reference(dataset)}

    def _reference(self, dataset: str | None) -> dict[str, Any]:
        """The scores of the truth, and of what the experiment stored. Its jets have a radius of their own."""
        hists = self.narrowed(dataset)["reference"]
        of_met, of_jets = (list(hists[name].axes["method"]) if name in hists else [] for name in ("met", "jet_count"))
        radii = dict.fromkeys(of_met) | {name: radius_label(STORED_RADIUS) for name in of_jets if name not in of_met}
        return {name: plain(scores.of_method(hists, name, None, radius, self._least)) for name, radius in radii.items()}

    def tables(self, dataset: str | None) -> Iterator[Rows]:
        """For each jet radius, the scores of a dataset or of their sum as rows of text, under a row of headings."""
        section = self.summary if dataset is None else self.summary["datasets"][dataset]
        name = dataset or f"All {len(self.datasets)} datasets"
        at_tracker = self._split_at_tracker(dataset)
        for radius in self.radii:
            if radius == self.radii[0]:
                found, gains = run_tables.with_raw_met(section["methods"], section["reference"]), section["gains"]
            else:
                found = {method: of_method["other_radii"][radius] for method, of_method in section["methods"].items()}
                gains = self._gains(dataset, radius)
            yield run_tables.of_methods(f"{name}, R = {radius}", found, gains, self.summary["corrections"], at_tracker)

    def _split_at_tracker(self, dataset: str | None) -> bool:
        stored = regions.BY_TRACKER["jet_fakes"] in self.output  # if not, the dataset need not be narrowed to
        return stored and scores.split_at_tracker(self.narrowed(dataset))

    def headline(self) -> str:
        """The few rows that say whether a method is better than PUPPI, and by how much."""
        return tables.text_table(self.headline_rows())

    def headline_rows(self) -> Rows:
        few = len(self.datasets) <= FEW_DATASETS
        return run_tables.headline(self.summary["datasets"] if few else {"All datasets": self.summary})

    def main_tables(self) -> list[Rows]:
        """Those of each dataset; or, of many, those of their sum and one with a row for each."""
        if len(self.datasets) <= FEW_DATASETS:
            return [rows for dataset in self.datasets for rows in self.tables(dataset)]
        return [run_tables.overview(self.summary["datasets"], self.methods[0]), *self.tables(None)]

    def __repr__(self) -> str:
        return "\n\n".join(map(tables.text_table, self.main_tables()))

    def _repr_html_(self) -> str:
        return "".join(map(tables.html_table, self.main_tables()))
