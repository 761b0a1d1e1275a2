"""The transverse mass of W(μν), on central NanoAOD with friends.

    coffea-pu weights miniaod.json --align nanoaod.json --no-particles --radius 0.4 -o friends
    python processors/w_mass.py nanoaod.json friends -o w_mass.png

Apart from `pu.attach`, it is an ordinary NanoAOD analysis.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import awkward as ak
import hist
import numpy as np
from coffea import processor
from coffea.analysis_tools import PackedSelection
from coffea.nanoevents import NanoAODSchema
from matplotlib.figure import Figure

import coffea_pu as pu

METS = ("gnnMET", "puppiMET", "RawPuppiMET")
"""The network's and PUPPI's from the friends, and the one that CMS stored. None is corrected."""

B_TAG, B_TAG_MEDIUM = "btagDeepFlavB", 0.28


class TransverseMass(processor.ProcessorABC):
    def __init__(self, friends: str, trigger: str) -> None:
        self.friends = friends
        self.trigger = trigger

    def process(self, nano: ak.Array) -> dict[str, Any]:
        nano = pu.attach(nano, self.friends)
        dataset = nano.metadata["dataset"]
        muons = nano.Muon[(nano.Muon.pt > 25) & (abs(nano.Muon.eta) < 2.4) & (nano.Muon.pfRelIso04_all < 0.15)]
        cuts = PackedSelection()
        cuts.add("has weights", nano.coffeaPU.selected)
        cuts.add("trigger", nano.HLT[self.trigger])
        cuts.add("one isolated muon", ak.num(muons) == 1)
        if B_TAG in nano.Jet.fields:
            cuts.add("no b jet", ~has_b_jet(nano, muons))

        keep = cuts.all()
        selected, muon = nano[keep], ak.firsts(muons[keep])
        mass = hist.Hist(
            hist.axis.StrCategory([dataset], name="dataset", growth=True),
            hist.axis.StrCategory(METS, name="met"),
            hist.axis.Regular(30, 0, 150, name="mass", label="Transverse mass [GeV]"),
            storage="weight",
        )
        weight = selected.genWeight if "genWeight" in nano.fields else 1
        for name in METS:
            met = selected[name]
            squared = 2 * muon.pt * met.pt * (1 - np.cos(muon.phi - met.phi))
            mass.fill(dataset, name, ak.drop_none(np.sqrt(squared)), weight=weight)
        passed = {name: int(cuts.all(*cuts.names[: n + 1]).sum()) for n, name in enumerate(cuts.names)}
        return {"mass": mass, "cutflow": {dataset: {"all": len(nano), **passed}}}

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def has_b_jet(nano: ak.Array, muons: ak.Array) -> ak.Array:
    """The network's jets take their b tags from the NanoAOD's own jets, through `jetIdx`."""
    jets = nano.gnnJet[(nano.gnnJet.pt > 30) & (nano.gnnJet.jetIdx >= 0)]
    jets = jets[ak.all(jets.metric_table(muons) > 0.4, axis=2)]
    return ak.any(nano.Jet[B_TAG][jets.jetIdx] > B_TAG_MEDIUM, axis=1)


def main(arguments: list[str] | None = None) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("fileset", type=Path, help='JSON: {"dataset": ["nanoaod.root", ...]}')
    parser.add_argument("friends", help="the folder that `coffea-pu weights --align` wrote")
    parser.add_argument("-o", "--output", type=Path, default="w_mass.png")
    parser.add_argument("--trigger", default="IsoMu24", help="IsoMu20 for 2015")
    settings = parser.parse_args(arguments)
    NanoAODSchema.warn_missing_crossrefs = False  # a skim lacks most collections
    out = processor.Runner(processor.IterativeExecutor(), schema=NanoAODSchema)(
        json.loads(settings.fileset.read_text("utf-8-sig")),
        TransverseMass(settings.friends, settings.trigger),
        treename="Events",
    )
    print(json.dumps(out["cutflow"], indent=1))
    with pu.plots.style():
        figure = Figure((6.4 * len(out["cutflow"]), 4.8), layout="constrained")
        for dataset, ax in zip(out["cutflow"], figure.subplots(1, len(out["cutflow"]), squeeze=False)[0], strict=True):
            out["mass"][hist.loc(dataset), :, :].plot1d(ax=ax, overlay="met", flow="none")
            ax.legend()
            ax.set_title(dataset, loc="left", parse_math=False)
            ax.set_ylabel("Events")
        figure.savefig(settings.output)
    return out


if __name__ == "__main__":
    main()
