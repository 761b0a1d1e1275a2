"""All the figures that a job's results can give, and the page that shows them."""

import base64
import io
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib.resources import files
from typing import Any

import hist
import jinja2
from matplotlib.figure import Figure

from coffea_pu.physics import scores
from coffea_pu.physics.histograms import AXES
from coffea_pu.plots import figures
from coffea_pu.plots.style import style, text
from coffea_pu.results import Results
from coffea_pu.results.tables import html_table, printable

REPORT = "report.html"
_MAPPED_METHODS = 2  # the maps and weight distributions take one figure a method, or two lines


def slug(name: str) -> str:
    """A user's name as part of a file name."""
    return re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60]


def _drawings(results: Results, dataset: str) -> Iterator[tuple[str, str, str, Callable[..., Any]]]:
    """(section, file name, title, function of `ax`) of each figure that has something to show."""
    output, methods = results.output, results.methods

    def filled(name: str, radius: str | None = None) -> list[hist.Hist]:
        parts = (scores.pick(output[name], method, dataset, radius) for method in methods if name in output)
        return [part for part in parts if part is not None and part.values().any()]

    for name in AXES:
        for radius in results.radii if name.startswith("jet_") else [None]:
            if not (parts := filled(name, radius)):
                continue
            options: dict[str, Any] = {"dataset": dataset, "reference": output["reference"].get(name)}
            file, title = name, ""
            if radius is not None:
                options["radius"], title = float(radius), f"anti-$k_t$ R = {radius}"
                file += "" if radius == results.radii[0] else f"_R{radius}"
            if name in ("met", "jet_pt", "jet_mass", "jet_eta", "jet_count"):
                yield "Distributions", file, title, partial(figures.distribution, output[name], **options)
            elif name.endswith(("_response", "_along", "_across")):
                if max(map(scores.entries, parts)) >= scores.MIN_ENTRIES:
                    yield "Response", file, title, partial(figures.response, output[name], **options)
            elif "_response_vs_" in name:
                if len(figures.resolution_points(parts[0])) > 1:
                    draw = partial(figures.resolution, output[name], **options)
                    yield "Resolution", file.replace("response", "resolution"), title, draw
            elif name == "jet_every":
                for against in (a for a in ("pt", "eta") if figures.every_jet_points(parts[0], a).size):
                    draw = partial(
                        figures.every_jet, output[name], against=against, dataset=dataset, radius=float(radius or 0)
                    )
                    yield "Response", f"{file}_vs_{against}", title, draw
            elif name == "jet_profile":
                for origin in (o for o in ("LV", "PU") if any((p[{"origin": o}].values() > 0).any() for p in parts)):
                    draw = partial(figures.profile, output[name], origin=origin, **options)
                    yield "Particles", f"{file}_{origin}", title, draw
    if filled("roc"):
        yield "Particles", "roc", "", partial(figures.roc, output["roc"], dataset=dataset)
    if filled("weight_vs_pt"):
        shown = methods[:_MAPPED_METHODS]
        yield (
            "Particles",
            "weights",
            "",
            partial(figures.weights, output["weight_vs_pt"], methods=shown, dataset=dataset),
        )
        for name in ("weight_vs_pt", "weight_vs_puppi"):
            yield "Particles", name, "", partial(figures.weight_map, output[name], method=methods[0], dataset=dataset)


def _png(draw: Callable[..., Any], title: str) -> bytes:
    # A name in a script that the font lacks is drawn as boxes, which is no reason to alarm anyone.
    with style(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure, buffer = Figure(), io.BytesIO()
        ax = figure.add_subplot()
        draw(ax=ax)
        ax.set_title(title, loc="left", y=1.0)
        figure.savefig(buffer, format="png", dpi=110, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def render(results: Results) -> dict[str, bytes]:
    """The figures and the self-contained report, by their paths in the results folder."""
    made, datasets = {}, []
    for number, dataset in enumerate(results.datasets, 1):
        folder = "figures" if len(results.datasets) == 1 else f"figures/{number}-{slug(dataset)}"
        sections: dict[str, list[tuple[str, str]]] = {
            "Response": [],
            "Resolution": [],
            "Distributions": [],
            "Particles": [],
        }
        for section, name, title, draw in _drawings(results, dataset):
            image = _png(draw, ", ".join(filter(None, [text(printable(dataset)[:40]), title])))
            made[f"{folder}/{name}.png"] = image
            sections[section].append((name.replace("_", " "), base64.b64encode(image).decode()))
        tables = [html_table(rows) for rows in results.tables(dataset)]
        datasets.append(
            {"name": dataset, "tables": tables, "sections": sections, **results.summary["datasets"][dataset]}
        )
    template = jinja2.Template((files(__package__) / "report.html.j2").read_text("utf-8"), autoescape=True)
    page = template.render(summary=results.summary, datasets=datasets, has_truth="met_response" in results.output)
    return made | {REPORT: page.encode(errors="backslashreplace")}
