"""The page of `validate`."""

from functools import partial

import numpy as np

from coffea_pu.plots.page import image, page
from coffea_pu.plots.report import REPORT, slug
from coffea_pu.plots.validation import figures
from coffea_pu.scoring import paired
from coffea_pu.scoring.tables import html_table, printable
from coffea_pu.scoring.validation.report import Validation


def render(validation: Validation) -> dict[str, bytes]:
    """The figures and the self-contained page, by their paths in the folder."""

    any_data = not all(sample.simulated for sample in validation.samples)
    under_data = next((sample for sample in validation.samples if sample.simulated and any_data), None)
    made, shown = {}, []
    for number, sample in enumerate(validation.samples, 1):
        folder = "figures" if len(validation.samples) == 1 else f"figures/{number}-{slug(sample.name)}"
        simulation = None if sample.simulated else under_data
        sections: dict[str, dict[str, bytes]] = {}
        for plot in figures.plots():
            images, points = sections.setdefault(plot.section, {}), plot.points(sample.comparison)
            if np.isfinite([*points.values()]).any():
                simulated = plot.points(simulation.comparison) if simulation else None
                title = printable(sample.name)[:40]
                draw = partial(figures.draw, plot=plot, title=title, points=points, simulated=simulated)
                images[plot.name] = made[f"{folder}/{plot.name}.png"] = image(draw)
        remark = simulation and f"Open markers are “{simulation.name}”, whose pileup is not reweighted to the data’s."
        parts = {"table": html_table(validation.table(sample)), "sections": sections, "remark": remark}
        shown.append(validation.summary["samples"][sample.name] | {"name": sample.name} | parts)
    context = {"samples": shown, "methods": validation.methods, "least": paired.MIN_ENTRIES}
    return made | {REPORT: page("plots/validation/report.html.j2", **context)}
