"""The Higgs boson's mass peak under each pileup method: a complete analysis with a processor of its own.

    python processors/dijet_mass.py fileset.json -o dijet_mass.png

It shows a selection, several datasets, generator weights, leptons kept out of the jets, and the weights inside a
user's processor. For a cluster, replace the executor with `processor.DaskExecutor(client=client)`.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.nanoevents import BaseSchema
from matplotlib.figure import Figure

import coffea_pu as pu


class DijetMass(processor.ProcessorABC):
    def __init__(self) -> None:
        self.methods: dict[str, Any] = {"gnn": pu.GNN(), "puppi": pu.Puppi()}

    def process(self, nano: ak.Array) -> dict[str, Any]:
        dataset, events = nano.metadata["dataset"], pu.from_nanoevents(nano)
        sumw = float(np.sum(events.weight))
        events = events[np.asarray(events.n_vertices) > 0]
        particles = events.particles
        lepton = ((abs(particles.pdgId) == 11) | (abs(particles.pdgId) == 13)) & (particles.pt > 20)

        mass = (
            hist.Hist.new.StrCat([dataset], name="dataset", growth=True)
            .StrCat(list(self.methods), name="method")
            .Reg(60, 0, 300, name="dijet_mass", label="Mass of the two leading jets [GeV]")
            .Weight()
        )
        cutflow = {"all": len(nano), "a good vertex": len(events)}
        for name, method in self.methods.items():
            jets = pu.jets(events, ak.where(lepton, 0, method(events)), min_pt=30)
            jets = jets[abs(jets.eta) < 2.4]
            two = np.asarray(ak.num(jets) >= 2)
            mass.fill(dataset, name, (jets[two, 0] + jets[two, 1]).mass, weight=events.weight[two])
            cutflow[f"two jets, {name}"] = int(two.sum())
        return {"mass": mass, "cutflow": {dataset: cutflow}, "sumw": {dataset: sumw}}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def draw(out: dict[str, Any], path: Path) -> None:
    with pu.plots.style():
        figure = Figure((6.4 * len(out["sumw"]), 4.8), layout="constrained")
        for ax, (dataset, sumw) in zip(
            figure.subplots(1, len(out["sumw"]), squeeze=False)[0], out["sumw"].items(), strict=True
        ):
            pu.plots.distribution(out["mass"] / sumw, ax, dataset=dataset)
            ax.set_title(dataset, loc="left", parse_math=False)
            ax.set_ylabel("Share of events / bin")
        figure.savefig(path)


def main(arguments: list[str] | None = None) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fileset", type=Path, help='JSON: {"dataset": ["file.root", ...]}, of CMS or simulated files')
    parser.add_argument("-o", "--output", type=Path, default="dijet_mass.png")
    parser.add_argument("--miniaod", action="store_true", help="the files are MiniAOD, which needs its own schema")
    settings = parser.parse_args(arguments)
    schema, options = (pu.MiniAODSchema, pu.MiniAODSchema.iteritems_options) if settings.miniaod else (BaseSchema, {})
    runner = processor.Runner(processor.IterativeExecutor(), schema=schema, chunksize=500)
    fileset = json.loads(settings.fileset.read_text("utf-8-sig"))
    out = runner(fileset, DijetMass(), treename="Events", iteritems_options=options)
    print(json.dumps(out["cutflow"], indent=1))
    draw(out, settings.output)
    return out


if __name__ == "__main__":
    main()
