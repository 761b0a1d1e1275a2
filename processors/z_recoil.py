"""The hadronic recoil of Z(μμ), for each pileup method. It needs no truth, so it runs on collision data.

    python processors/z_recoil.py fileset.json -o z_recoil.png

The recoil u is the weighted sum of all particles but the two muons. Its response is the median of −u∥ / pT(Z). Its
resolutions are half the central 68% intervals of u∥ + pT(Z) and of u⊥, divided by the response. With several
datasets, such as data and simulation, the lower panels show each over the first.
"""

import argparse
import json
import sys
from itertools import cycle
from pathlib import Path
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.nanoevents import BaseSchema
from matplotlib.figure import Figure

import coffea_pu as pu

AGAINST = {
    "z_pt": hist.axis.Variable([20, 40, 60, 80, 110, 150, 250], name="z_pt", label="Z $p_T$ [GeV]"),
    "vertices": hist.axis.Variable([0, 10, 20, 30, 40, 50, 65, 85, 120, 160], name="vertices", label="Vertices"),
}
QUANTITIES = {
    "response": hist.axis.Regular(800, -1, 3, name="response", label="Recoil response"),
    "along": hist.axis.Regular(800, -200, 200, name="along", label="Resolution parallel to the Z [GeV]"),
    "across": hist.axis.Regular(800, -200, 200, name="across", label="Resolution perpendicular to the Z [GeV]"),
}
MIN_EVENTS = 20


def is_muon(particles: ak.Array) -> ak.Array:
    return (abs(particles.pdgId) == 13) & (particles.pt > 15) & (particles.label != pu.PU)


class ZRecoil(processor.ProcessorABC):
    def __init__(self) -> None:
        self.methods: dict[str, Any] = {"gnn": pu.GNN(), "puppi": pu.Puppi()}

    def process(self, nano: ak.Array) -> dict[str, Any]:
        dataset, events = nano.metadata["dataset"], pu.from_nanoevents(nano)
        muons = events.particles[is_muon(events.particles)]
        z = ak.sum(muons, axis=1)
        keep = (ak.num(muons) == 2) & (ak.sum(muons.charge, axis=1) == 0) & (abs(z.mass - 91.19) < 15) & (z.pt > 20)
        events, z = events[keep], z[keep]
        # The muons are taken out before the weights are computed: they would make their surroundings look hard.
        others = events.particles[~is_muon(events.particles)]
        recoil = pu.from_arrays(
            others, n_vertices=events.n_vertices, tracker_eta=events.tracker_eta, max_eta=events.max_eta
        )

        labels = [
            hist.axis.StrCategory([dataset], name="dataset", growth=True),
            hist.axis.StrCategory(list(self.methods), name="method"),
        ]
        out = {
            f"{quantity}_vs_{variable}": hist.Hist(*labels, AGAINST[variable], QUANTITIES[quantity], storage="weight")
            for quantity in QUANTITIES
            for variable in AGAINST
        }
        for name, method in self.methods.items():
            met = pu.met(recoil, method(recoil))  # −u
            parallel, perpendicular = met.pt * np.cos(met.phi - z.phi), met.pt * np.sin(met.phi - z.phi)
            for quantity, values in {
                "response": parallel / z.pt,
                "along": z.pt - parallel,
                "across": perpendicular,
            }.items():
                for variable, x in {"z_pt": z.pt, "vertices": events.n_vertices}.items():
                    out[f"{quantity}_vs_{variable}"].fill(dataset, name, x, values, weight=events.weight)
        return out | {"cutflow": {dataset: {"all": len(nano), "Z above 20 GeV": len(events)}}}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def curve(out: dict[str, Any], quantity: str, variable: str, dataset: str, method: str) -> Any:
    """A quantity and its error in each bin of `variable`; NaN where the events are too few."""
    points = np.full((2, len(AGAINST[variable])), np.nan)
    for number in range(points.shape[1]):
        part, response = (out[f"{name}_vs_{variable}"][dataset, method, number, :] for name in (quantity, "response"))
        total = part.sum(flow=True)
        if total.value > 0 and total.value**2 >= MIN_EVENTS * total.variance:
            scale = pu.median_and_width(response)[0]
            points[:, number] = (
                scale if quantity == "response" else np.divide(pu.median_and_width(part)[1], scale.value)
            )
    return points


def draw(out: dict[str, Any], datasets: list[str], path: Path) -> None:
    colours = pu.plots.colours(list(out["along_vs_z_pt"].axes["method"]))
    with pu.plots.style():
        figure = Figure((17, 11), layout="constrained")
        panels = [(quantity, variable) for variable in AGAINST for quantity in QUANTITIES]
        for cell, (quantity, variable) in zip(figure.add_gridspec(2, 3), panels, strict=True):  # type: ignore[call-overload]
            x, several = AGAINST[variable], len(datasets) > 1
            axes = cell.subgridspec(1 + several, 1, height_ratios=[3, 1][: 1 + several]).subplots(
                sharex=True, squeeze=False
            )[:, 0]
            for method, colour in colours.items():
                first = curve(out, quantity, variable, datasets[0], method)
                for dataset, marker in zip(datasets, cycle("osD^v")):
                    value, error = curve(out, quantity, variable, dataset, method)
                    look = {"color": colour, "marker": marker, "linestyle": "none"}
                    if dataset != datasets[0]:
                        look["markerfacecolor"] = "white"
                        spread = np.hypot(error / value, first[1] / first[0]) * value / first[0]
                        axes[1].errorbar(x.centers, value / first[0], np.abs(spread), x.widths / 2, **look)
                    axes[0].errorbar(
                        x.centers,
                        value,
                        np.abs(error),
                        x.widths / 2,
                        label=f"{method}, {dataset}".replace("$", r"\$"),
                        **look,
                    )
            axes[0].set_ylabel(QUANTITIES[quantity].label)
            axes[0].margins(y=0.35)
            axes[0].legend(loc="upper center", ncols=2)
            axes[-1].set_xlabel(x.label)
            if several:
                axes[1].axhline(1, color="grey", linewidth=0.8)
                axes[1].set_ylabel(f"/ {datasets[0]}", parse_math=False, loc="center")
        figure.savefig(path, dpi=80)


def main(arguments: list[str] | None = None) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fileset", type=Path, help='JSON: {"dataset": ["file.root", ...]}')
    parser.add_argument("-o", "--output", type=Path, default="z_recoil.png")
    parser.add_argument("--tree", default="Events", help="Delphes, for Delphes files")
    parser.add_argument("--miniaod", action="store_true", help="the files are MiniAOD, which needs its own schema")
    settings = parser.parse_args(arguments)
    schema, options = (pu.MiniAODSchema, pu.MiniAODSchema.iteritems_options) if settings.miniaod else (BaseSchema, {})
    fileset = json.loads(settings.fileset.read_text("utf-8-sig"))
    out = processor.Runner(processor.IterativeExecutor(), schema=schema, chunksize=500)(
        fileset, ZRecoil(), treename=settings.tree, iteritems_options=options
    )
    print(json.dumps(out["cutflow"], indent=1))
    if all(np.isnan(curve(out, "response", x, dataset, "gnn")).all() for x in AGAINST for dataset in fileset):
        sys.exit(f"{settings.fileset}: no bin has the {MIN_EVENTS} Z events that a point needs. Add files.")
    draw(out, list(fileset), settings.output)
    return out


if __name__ == "__main__":
    main()
