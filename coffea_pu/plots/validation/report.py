"""The page of `validate`, and the same as a PDF."""

import io
import textwrap
from collections.abc import Callable, Iterator
from functools import partial
from itertools import batched

import numpy as np
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from coffea_pu.plots.page import drawing, page, png
from coffea_pu.plots.report import REPORT, slug
from coffea_pu.plots.validation import bins, figures
from coffea_pu.plots.validation.drawing import draw, jet_map
from coffea_pu.scoring import paired
from coffea_pu.scoring.tables import html_table, printable, text_table
from coffea_pu.scoring.validation import tail
from coffea_pu.scoring.validation.balance import TAIL
from coffea_pu.scoring.validation.report import Sample, Validation

PDF = "report.pdf"
_LEAST_MAPPED_JETS = 200
_PAGE_LINES, _NOTE_WIDTH = 45, 150
_LINE_INCHES, _LETTER_INCHES = 0.14, 0.068  # of 8-point type


def _figures(sample: Sample, simulation: Sample | None) -> Iterator[tuple[str, str, Callable[[Figure], None]]]:
    """Each one's section, name and drawing. A figure needs two points."""
    title, names = printable(sample.name)[:40], sample.comparison.imbalance.methods
    for plot in figures.plots(sample):
        points = {name: each for name, each in plot.points(sample).items() if name in names}
        if any(np.isfinite(values).sum() > 1 for values, _ in points.values()):
            simulated = plot.points(simulation) if simulation else None
            yield (
                plot.section,
                plot.name,
                partial(draw, plot=plot, title=title, names=names, points=points, simulated=simulated),
            )
    maps = sample.survey["jet_map"]
    for number, method in enumerate((name for name in names if name in list(maps.axes[0])), 1):
        total = maps[method, :, :].sum()
        if paired.effective_entries(total.value, total.variance) >= _LEAST_MAPPED_JETS:
            yield (
                figures.DIJETS,
                f"jet_map_{number}-{slug(method)}",
                partial(jet_map, survey=sample.survey, method=method, title=title),
            )


def _write_text(pdf: PdfPages, lines: list[str]) -> None:
    for part in batched(lines, _PAGE_LINES, strict=False):
        size = 0.6 + _LETTER_INCHES * max(map(len, part)), 0.6 + _LINE_INCHES * len(part)
        figure = Figure(np.maximum(size, (6.4, 4.8)).tolist())
        figure.text(0.02, 0.96, "\n".join(part), family="DejaVu Sans Mono", size=8, va="top", parse_math=False)
        pdf.savefig(figure)


def render(validation: Validation) -> dict[str, bytes]:
    """The figures, the self-contained page and the PDF, by their paths in the folder."""
    any_data = not all(sample.simulated for sample in validation.samples)
    under_data = next((sample for sample in validation.samples if sample.simulated and any_data), None)
    made, shown, buffer = {}, [], io.BytesIO()
    with drawing(), PdfPages(buffer, metadata={"CreationDate": None}) as pdf:
        for number, sample in enumerate(validation.samples, 1):
            folder = "figures" if len(validation.samples) == 1 else f"figures/{number}-{slug(sample.name)}"
            simulation, summary = None if sample.simulated else under_data, validation.summary["samples"][sample.name]
            notes = [line for note in summary["notes"] for line in textwrap.wrap(printable(note), _NOTE_WIDTH)]
            _write_text(pdf, [*text_table(validation.table(sample)).splitlines(), "", *notes])
            embedded = sample.comparison.embedding is not None
            sections: dict[str, dict[str, bytes]] = {
                name: {} for name in figures.SECTIONS if embedded or name != figures.EMBEDDING
            }
            for section, name, drawn in sorted(
                _figures(sample, simulation), key=lambda each: figures.SECTIONS.index(each[0])
            ):
                drawn(figure := Figure())
                sections[section][name] = made[f"{folder}/{name}.png"] = png(figure)
                pdf.savefig(figure)
            if sample.tail:
                heading = f"The Z and dijet events with the largest MET, in GeV; listed from {TAIL:g} GeV"
                _write_text(pdf, [heading, "", *text_table(tail.table(sample.tail)).splitlines()])
            parts = {"table": html_table(validation.table(sample)), "sections": sections, "name": sample.name}
            parts |= {"remark": f"Open markers are “{simulation.name}”." if simulation else ""}
            shown.append(summary | parts | {"tail": html_table(tail.table(sample.tail))})
    context = {
        "samples": shown,
        "methods": validation.methods,
        "least": paired.MIN_ENTRIES,
        "least_drawn": bins.LEAST_ENTRIES,
    }
    return made | {REPORT: page("plots/validation/report.html.j2", tail_from=TAIL, **context), PDF: buffer.getvalue()}
