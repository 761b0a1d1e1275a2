"""What `validate` found, as tables, a summary and a page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from coffea_pu.results.tables import Rows, html_table, printable, text_table
from coffea_pu.validation import comparison, paired
from coffea_pu.validation.comparison import Comparison, Stored


@dataclass(frozen=True)
class Sample:
    name: str
    simulated: bool
    comparison: Comparison
    cutflow: dict[str, int]
    notes: list[str]


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`. It prints as its tables."""

    samples: Sequence[Sample]
    methods: Mapping[str, str]

    @cached_property
    def scores(self) -> dict[str, Stored]:
        """By sample and method: each score, its paired gain over the rival, and their errors."""
        rival = "puppi" if "puppi" in self.methods else [*self.methods][-1]
        found = {sample.name: sample.comparison.samples for sample in self.samples}
        return {name: comparison.stored(of, [(method, rival) for method in of]) for name, of in found.items()}

    @cached_property
    def summary(self) -> dict[str, Any]:
        samples = {
            sample.name: {
                "simulated": sample.simulated,
                "cutflow": sample.cutflow,
                "counts": sample.comparison.counts,
                "notes": list(self._notes(sample)),
                "scores": self.scores[sample.name],
            }
            for sample in self.samples
        }
        return {"methods": self.methods, "samples": samples}

    def _table(self, sample: Sample) -> Rows:
        return comparison.table(sample.name, self.scores[sample.name])

    def _notes(self, sample: Sample) -> Iterator[str]:
        yield comparison.left_out(self.scores[sample.name], sample.comparison.counts)
        yield from sample.notes
        if sample.comparison.embedding is not None:
            yield sample.comparison.embedding.note

    def __repr__(self) -> str:
        return "\n\n".join("\n".join([text_table(self._table(each)), *self._notes(each)]) for each in self.samples)

    def _repr_html_(self) -> str:
        return "".join(html_table(self._table(sample)) for sample in self.samples)

    def render(self) -> dict[str, bytes]:
        """The figures and the self-contained page, by their paths in the folder."""
        from coffea_pu.plots.page import image, page  # here, because workers import this module and draw nothing
        from coffea_pu.plots.report import REPORT, slug
        from coffea_pu.validation import figures

        any_data = not all(sample.simulated for sample in self.samples)
        under_data = next((sample for sample in self.samples if sample.simulated and any_data), None)
        made, shown = {}, []
        for number, sample in enumerate(self.samples, 1):
            folder = "figures" if len(self.samples) == 1 else f"figures/{number}-{slug(sample.name)}"
            simulation = None if sample.simulated else under_data
            sections: dict[str, dict[str, bytes]] = {}
            for plot in figures.plots():
                images, points = sections.setdefault(plot.section, {}), plot.points(sample.comparison)
                if np.isfinite([*points.values()]).any():
                    simulated = plot.points(simulation.comparison) if simulation else None
                    title = printable(sample.name)[:40]
                    draw = partial(figures.draw, plot=plot, title=title, points=points, simulated=simulated)
                    images[plot.name] = made[f"{folder}/{plot.name}.png"] = image(draw)
            remark = (
                simulation and f"Open markers are “{simulation.name}”, whose pileup is not reweighted to the data’s."
            )
            parts = {"table": html_table(self._table(sample)), "sections": sections, "remark": remark}
            shown.append(self.summary["samples"][sample.name] | {"name": sample.name} | parts)
        context = {"samples": shown, "methods": self.methods, "least": paired.MIN_EVENTS}
        return made | {REPORT: page("validation/report.html.j2", **context)}
