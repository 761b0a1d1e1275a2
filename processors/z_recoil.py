"""The hadronic recoil of Z(μμ), from a processor of one's own. `coffea-pu validate` gives the full comparison.

    python processors/z_recoil.py fileset.json -o z_recoil.png

The recoil u is the weighted sum of all particles but the two muons, and its response is −u∥ / pT(Z).
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.nanoevents import BaseSchema
from matplotlib.figure import Figure

import coffea_pu as pu

MIN_EVENTS = 20


def is_muon(particles: ak.Array) -> ak.Array:
    return (abs(particles.pdgId) == 13) & (particles.pt > 15) & (particles.label != pu.PU)


class ZRecoil(processor.ProcessorABC):
    def __init__(self) -> None:
        self.methods: dict[str, Any] = {"gnn": pu.GNN(), "puppi": pu.Puppi.cms_no_lepton()}

    def process(self, nano: ak.Array) -> dict[str, Any]:
        dataset, events = nano.metadata["dataset"], pu.from_nanoevents(nano)
        muons = events.particles[is_muon(events.particles)]
        z = ak.sum(muons, axis=1)
        keep = (ak.num(muons) == 2) & (ak.sum(muons.charge, axis=1) == 0) & (abs(z.mass - 91.19) < 15) & (z.pt > 30)
        events, z = events[keep], z[keep]
        # The muons are taken out before the weights are computed: they would make their surroundings look hard.
        recoil = events.without(ak.flatten(is_muon(events.particles)).to_numpy())
        response = hist.Hist(
            hist.axis.StrCategory([dataset], name="dataset", growth=True),
            hist.axis.StrCategory(list(self.methods), name="method"),
            hist.axis.Regular(50, 0, 2, name="response", label="Recoil response"),
            storage="weight",
        )
        for name, method in self.methods.items():
            met = pu.met(recoil, method(recoil))  # −u
            response.fill(dataset, name, met.pt * np.cos(met.phi - z.phi) / z.pt, weight=events.weight)
        return {"response": response, "cutflow": {dataset: {"all": len(nano), "Z above 30 GeV": len(events)}}}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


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
    shown = [dataset for dataset, cutflow in out["cutflow"].items() if cutflow["Z above 30 GeV"] >= MIN_EVENTS]
    if not shown:
        sys.exit(f"{settings.fileset}: no dataset has the {MIN_EVENTS} Z events that a figure needs. Add files.")
    with pu.plots.style():
        figure = Figure((6.4 * len(shown), 4.8), layout="constrained")
        for dataset, ax in zip(shown, figure.subplots(1, len(shown), squeeze=False)[0], strict=True):
            out["response"][hist.loc(dataset), :, :].plot1d(ax=ax, overlay="method", flow="none")
            ax.legend()
            ax.set_title(dataset, loc="left", parse_math=False)
            ax.set_ylabel("Events")
        figure.savefig(settings.output)
    return out


if __name__ == "__main__":
    main()
