"""A job's figures, each labelled with its sample, and the report that shows them as a page and as a PDF."""

import io
import re
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

import pypdf
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure

from coffea_pu.chunk_processor import DEFAULT_DATASET
from coffea_pu.errors import UserError
from coffea_pu.plots import contents
from coffea_pu.plots.contents import Drawing
from coffea_pu.plots.page import drawing, page, png
from coffea_pu.plots.style import text
from coffea_pu.scoring.results import FEW_DATASETS, Results
from coffea_pu.scoring.run_tables import overview
from coffea_pu.scoring.tables import html_table, printable, text_table

REPORT, PDF = "report.html", "report.pdf"
_SIZE = (6.4, 5.4)
_LEAD, _LEADING = "Lead", ("met_response", "jet_pt_response", "jet_mass_response")
_LINES_A_PAGE, _NAME_LENGTH = 50, 48


def slug(name: str) -> str:
    """A user's name as part of a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60]


def _name(results: Results, dataset: str | None) -> str:
    """Files that were given no dataset's name go by the first one's."""
    if dataset is None:
        return f"All {len(results.datasets)} datasets"
    if dataset == DEFAULT_DATASET and len(results.datasets) == 1 and (files := results.about.get("files")):
        return PurePosixPath(files[0]).stem + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    return dataset


def _conditions(results: Results, dataset: str | None) -> str:
    """Such as "Simulation, 42 vertices"."""
    samples = [each for name, each in results.output.get("samples", {}).items() if dataset in (None, name)]
    events, simulated, vertices = (sum(each[key] for each in samples) for key in ("events", "simulated", "vertices"))
    if not events:
        return ""
    # Results of 0.2.0 count no data: there, all that is not simulation is data.
    data = sum(each.get("data", each["events"] - each["simulated"]) for each in samples)
    kinds = " and ".join(kind for kind, count in (("data", data), ("simulation", simulated)) if count)
    return f"{kinds.capitalize() or 'Events'}, {vertices / events:.0f} vertices"


def _drawings(results: Results, dataset: str | None) -> list[Drawing]:
    output, first = results.narrowed(dataset), results.radii[0]
    found = list(contents.of_met(output, first))
    for radius in results.radii:
        for each in contents.of_jets(output, radius):
            selection = ", ".join(filter(None, [f"anti-$k_t$ R = {radius}", each.selection]))
            found.append(
                each._replace(name=each.name + ("" if radius == first else f"_R{radius}"), selection=selection)
            )
    found += contents.of_particles(output, results.methods)
    return sorted(found, key=lambda each: contents.SECTIONS.index(each.section))


def _figure(content: Drawing, name: str, conditions: str) -> Figure:
    figure, name = Figure(_SIZE), printable(name)
    figure.subplots_adjust(top=0.89, bottom=0.12, hspace=0.06)
    if content.ratio:
        ax, ratio = figure.subplots(2, height_ratios=(3, 1))
        content.draw(ax=ax, ratio=ratio)
    else:
        content.draw(ax=figure.add_subplot())
    for ax in figure.axes[: 1 + content.ratio]:  # in one column, which also spares measuring the ticks' labels
        ax.yaxis.set_label_coords(-0.135, ax.yaxis.label.get_position()[1])
    left, right = figure.subplotpars.left, figure.subplotpars.right
    shown = name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 13]}…{name[-12:]}"
    figure.text(left, 0.95, text(shown), size=12, weight="bold")
    figure.text(left, 0.905, conditions, size=10, style="italic")
    figure.text(right, 0.905, content.selection, size=10, ha="right")
    return figure


def _text_pages(results: Results) -> Iterator[Figure]:
    """The tables and remarks, for the PDF."""
    summary = results.summary
    remarks = [f"Pileup mitigation report: {summary['events']} events. Errors are statistical.", *summary["notes"]]
    if summary["skipped"]:
        remarks.append(f"{len(summary['skipped'])} files or chunks were left out: see {REPORT}.")
    blocks = [textwrap.fill(printable(remark), 110) for remark in remarks] + list(
        map(text_table, [results.headline_rows(), *results.main_tables()])
    )
    pages: list[list[str]] = [[]]
    for lines in (block.splitlines() for block in blocks):
        for start in range(0, len(lines), _LINES_A_PAGE):
            part = lines[:1] * bool(start) + lines[start : start + _LINES_A_PAGE]
            if pages[-1] and len(pages[-1]) + len(part) > _LINES_A_PAGE:
                pages.append([])
            pages[-1] += [*part, ""]
    for lines in pages:
        figure, size = Figure(_SIZE), min(9, 290 / len(lines), 710 / max(map(len, lines)))
        figure.text(0.03, 0.97, "\n".join(lines), family="monospace", size=size, va="top", parse_math=False)
        yield figure


def _single(pdf_page: pypdf.PageObject) -> bytes:
    writer, buffer = pypdf.PdfWriter(), io.BytesIO()
    writer.add_page(pdf_page)
    writer.write(buffer)
    return buffer.getvalue()


def render(results: Results, datasets: Sequence[str] = ()) -> dict[str, bytes]:
    """The figures of these datasets and the self-contained report, by their paths in the results folder."""
    every, many = results.datasets, len(results.datasets) > FEW_DATASETS
    datasets = [datasets] if isinstance(datasets, str) else list(dict.fromkeys(datasets))
    if unknown := [name for name in datasets if name not in every]:
        raise UserError(f"These results have no dataset {unknown[0]!r}, but {every}")
    drawn: list[str | None] = [*datasets] or ([None] if many else [*every])
    made, pdf_pages, chapters, buffer = {}, {}, [], io.BytesIO()
    with drawing(), PdfPages(buffer, metadata={"CreationDate": None}) as pdf:
        for figure in _text_pages(results):
            pdf.savefig(figure)
        for dataset in drawn:
            place = "all" if dataset is None else f"{every.index(dataset) + 1}-{slug(dataset)}"
            folder = "figures" if len(every) == 1 else f"figures/{place}"
            label, sections = (_name(results, dataset), _conditions(results, dataset)), dict[str, list[object]]()
            for content in _drawings(results, dataset):
                figure, path = _figure(content, *label), f"{folder}/{content.name}"
                made[f"{path}.png"], pdf_pages[f"{path}.pdf"] = png(figure), pdf.get_pagecount()
                pdf.savefig(figure)
                section = _LEAD if content.name in _LEADING else content.section
                sections.setdefault(section, []).append((content.name.replace("_", " "), made[f"{path}.png"]))
            chapter = {"dataset": dataset, "name": label[0], "conditions": label[1], "lead": sections.pop(_LEAD, [])}
            chapters.append(chapter | {"sections": sections})
    reader = pypdf.PdfReader(buffer)  # cutting pages out costs far less than drawing each again
    made |= {path: _single(reader.pages[number]) for path, number in pdf_pages.items()}
    html = page(
        "plots/report.html.j2",
        summary=results.summary,
        headline=html_table(results.headline_rows()),
        chapters=chapters,
        others=[name for name in every if name not in drawn],
        overview=html_table(overview(results.summary["datasets"], results.methods[0])) if many else "",
        tables=lambda dataset: "".join(map(html_table, results.tables(dataset))),
        has_truth="met_response" in results.output,
        has_substructure="jet_tau21" in results.output,
    )
    return made | {REPORT: html, PDF: buffer.getvalue()}
