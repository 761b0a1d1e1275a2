"""What a model is measured by: resolutions against best-tuned PUPPI, and the things that a gain must not cost."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import awkward as ak
import numpy as np

import coffea_pu as pu
from coffea_pu.events import wrap_phi
from coffea_pu.labels import UNLABELLED
from coffea_pu.running.tuning import puppi_candidates, scan
from workflows.default_model.samples import Condition

Scores = dict[str, dict[str, float]]


@dataclass(frozen=True)
class Mislabelled:
    """A method that is handed events in which a share of the track labels is flipped, the same ones for all."""

    method: Any
    share: float

    def __call__(self, events: pu.Events) -> ak.Array:
        def flipped() -> pu.Events:
            wrong = (np.random.default_rng(0).random(len(events.label)) < self.share) & (events.label != UNLABELLED)
            return replace(events, label=np.where(wrong, 1 - events.label, events.label))

        return self.method(events.memo("mislabelled", flipped))


def puppi_scan(condition: Condition) -> dict[str, Any]:
    """At particle level nothing lies beyond the tracker, so the forward cuts need no scan."""
    return {name: own for name, own in puppi_candidates().items() if condition.detector or own.forward_cut_scale == 1}


def scores(files: list[list[Path]], methods: Mapping[str, Any], condition: Condition, radius: float = 0.7) -> Scores:
    """Each method's MET figures on the first files, and its jet figures on the second."""
    if condition.wrong_labels:
        methods = {name: Mislabelled(method, condition.wrong_labels) for name, method in methods.items()}
    of_met, of_jets = (
        scan(own, methods, radius=r, progress=False).scores for own, r in zip(files, (None, radius), strict=True)
    )
    return {
        name: {k: v for k, v in of_jets[name].items() if not k.startswith("met")} | dict(of_met[name])
        for name in methods
    }


def isolated_kept(files: list[Path], method: Any, pdg_ids: tuple[int, ...]) -> list[float]:
    """The mean weight, and the number, of the particles that match an isolated true one of these kinds above 20 GeV."""
    kept = []
    for events in map(pu.read, files):
        truth, particles = events.truth, ak.with_field(events.particles, method(events), "weight")
        assert truth is not None
        wanted = truth[(truth.pt > 20) & _one_of(truth.pdgId, pdg_ids)]
        own, other = ak.unzip(ak.cartesian([wanted, truth], nested=True))
        wanted = wanted[ak.sum(other.pt * (own.deltaR(other) < 0.3), axis=2) < 1.15 * wanted.pt]
        true, seen = ak.unzip(
            ak.cartesian([wanted, particles[(particles.pt > 20) & _one_of(particles.pdgId, pdg_ids)]])
        )
        kept += ak.flatten(seen.weight[np.hypot(true.eta - seen.eta, wrap_phi(true.phi - seen.phi)) < 0.15]).to_list()
    return [float(np.mean(kept)), len(kept)]


def _one_of(pdg_id: ak.Array, kinds: tuple[int, ...]) -> ak.Array:
    return sum(abs(pdg_id) == kind for kind in kinds) > 0


def jet_pt_kept(files: list[Path], method: Any) -> float:
    """With no pileup: the pT of the leading jets, over what it is when every particle is kept."""
    totals = np.zeros(2)
    for events in map(pu.read, files):
        everything = pu.jets(events, pu.CHS()(events), min_pt=20, constituents=True)[:, :1]
        members = ak.flatten(everything.constituent_index, axis=2)
        totals += [ak.sum((events.particles.pt * weights)[members]) for weights in (method(events), pu.CHS()(events))]
    return float(totals[0] / totals[1])


def against_cms(path: Path, method: Any) -> dict[str, float]:
    """Jets and MET on a real PFNano, as ratios to those of the PUPPI weights that CMS stored."""
    import uproot

    events = pu.read(path)
    with uproot.open(path) as file:
        both = (method(events), file["Events"]["PFCands_puppiWeight"].array())
    ours, theirs = (pu.jets(events, weights, min_pt=20) for weights in both)
    leading = ours.pt[:, 0] / theirs.pt[:, 0]
    return {
        "lowest leading jet pT": float(ak.min(leading)),
        "highest leading jet pT": float(ak.max(leading)),
        "jets above 20 GeV": float(ak.count(ours.pt) / ak.count(theirs.pt)),
        "mean MET": float(np.divide(*(ak.mean(pu.met(events, weights).pt) for weights in both))),
    }
