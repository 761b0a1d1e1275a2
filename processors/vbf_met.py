"""Vector-boson fusion with MET: calibrated jets, cleaning, identification, stored b tags, MET and every variation.

coffea-pu calibrate fileset.json --radius 0.4 -o jec.json
python processors/vbf_met.py fileset.json jec.json -o vbf_met.root

MiniAOD needs --miniaod. Its b tags are not read, so it runs without the b veto, and says so.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import awkward as ak
import hist
import numpy as np
import uproot
from coffea import processor
from coffea.nanoevents import PFNanoAODSchema

import coffea_pu as pu

TIGHT, PILEUP_ID = 2, 0.2  # take the second from the working points that `calibrate` prints
B_TAG, MEDIUM = "btagDeepFlavB", 0.2783  # DeepJet's medium working point of 2018


def variations(jets: ak.Array, met: ak.Array) -> Iterator[tuple[str, ak.Array, ak.Array]]:
    """The name, jets and MET of each template. `JES` is the sum of the `JES_*`, so a fit takes either it or them."""
    yield "nominal", jets, met
    for source, way in product([name for name in met.fields if met[name].fields], ("up", "down")):
        yield f"{source}{way.title()}", jets[source][way] if source in jets.fields else jets, met[source][way]


class VbfMet(processor.ProcessorABC):
    def __init__(self, calibration: str | Path, method: Any = None) -> None:
        self.calibration, self.method = calibration, method or pu.GNN()

    def process(self, nano: ak.Array) -> dict[str, Any]:
        dataset, events = nano.metadata["dataset"], pu.from_nanoevents(nano)
        weights, particles = self.method(events), events.particles
        flavour = abs(particles.pdgId)
        leptons = particles[((flavour == 11) | (flavour == 13)) & (particles.pt > 10) & (weights > 0.5)]
        leptons = leptons[pu.isolation(events, weights, leptons) < 0.15]

        met = pu.met(events, self.method, calibration=self.calibration)
        jets = pu.jets(events, weights, 0.4, min_pt=20, calibration=self.calibration)  # low, so that jets can vary up
        good = (jets.jetId & TIGHT > 0) | (events.kind != "CMS")  # the cuts are made for CMS's particle flow
        if "puIdDisc" in jets.fields:
            good = good & ((jets.pt > 50) | (jets.puIdDisc > PILEUP_ID))
        jets = jets[good & ak.all(jets.metric_table(leptons) > 0.4, axis=2)]
        tagged = np.zeros(len(nano), bool)
        has_tags = "Jet" in nano.fields and B_TAG in nano.Jet.fields
        if has_tags:  # a tagger's verdict carries over from the experiment's jet at the same place
            stored = jets.nearest(nano.Jet, threshold=0.2)
            tagged = ak.any(ak.fill_none(stored[B_TAG] > MEDIUM, False) & (abs(jets.eta) < 2.4), axis=1)

        mass = (
            hist.Hist.new.StrCat([dataset], name="dataset", growth=True)
            .StrCat([], name="variation", growth=True)
            .Int(0, 3, name="leptons", label="0 is the signal region; 1 and 2 control W and Z")
            .Var([200, 400, 600, 900, 1200, 1500, 2000, 2750, 3500], name="mjj", label="Dijet mass [GeV]")
            .Weight()
        )
        cutflow = {"all": len(nano)}
        for name, varied, missing in variations(jets, met):
            varied = ak.pad_none(varied[ak.argsort(varied.pt, ascending=False)], 2)
            first, second = varied[:, 0], varied[:, 1]
            cuts = {
                "no b jet": ~tagged,
                "two jets": (first.pt > 80) & (second.pt > 40),
                "rapidity gap": (first.eta * second.eta < 0) & (abs(first.eta - second.eta) > 1),
                "MET": (missing.pt > 100) & (missing.significance > 6),
                "MET away from jets": ak.all((varied.pt < 30) | (abs(varied.delta_phi(missing)) > 0.5), axis=1),
            }
            keep = np.ones(len(nano), bool)
            for cut, passed in cuts.items():
                keep &= np.asarray(ak.fill_none(passed, False))
                cutflow.setdefault(cut, int(keep.sum()))  # the nominal one comes first
            mjj = ak.drop_none((first + second).mass[keep])
            mass.fill(dataset, name, ak.num(leptons)[keep], mjj, weight=events.weight[keep])
        return {
            "mass": mass,
            "cutflow": {dataset: cutflow},
            "sumw": {dataset: float(events.weight.sum())},
            "without_b_veto": set() if has_tags else {dataset},
        }

    def postprocess(self, accumulator: Any) -> Any:
        return accumulator


def main(arguments: list[str] | None = None) -> dict[str, Any]:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "fileset", type=Path, help='JSON: {"dataset": ["file.root", ...]}, of PFNano, MiniAOD or simulated files'
    )
    parser.add_argument("calibration", type=Path, help="from `coffea-pu calibrate --radius 0.4`")
    parser.add_argument("-o", "--output", type=Path, default="vbf_met.root", help="the templates, for a fit")
    parser.add_argument("--miniaod", action="store_true", help="the files are MiniAOD, which needs its own schema")
    settings = parser.parse_args(arguments)
    schema = pu.MiniAODSchema if settings.miniaod else PFNanoAODSchema
    options = pu.MiniAODSchema.iteritems_options if settings.miniaod else {}
    runner = processor.Runner(processor.IterativeExecutor(), schema=schema, chunksize=500)
    fileset = json.loads(settings.fileset.read_text("utf-8-sig"))
    out = runner(fileset, VbfMet(settings.calibration), treename="Events", iteritems_options=options)
    print(json.dumps(out["cutflow"], indent=1))
    for dataset in sorted(out["without_b_veto"]):
        print(f"{dataset}: no b veto is applied, since no Jet_{B_TAG} is read from its files.", file=sys.stderr)
    with uproot.recreate(settings.output) as file:
        for number, dataset in enumerate(out["mass"].axes["dataset"]):
            for variation in out["mass"].axes["variation"]:
                file[f"{dataset}_{variation}"] = out["mass"][number, variation, :, :]
    return out


if __name__ == "__main__":
    main()
