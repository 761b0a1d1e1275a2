"""Real events one by one: those with a split vertex, and those whose MET differs most from PUPPI's.

Momenta are in GeV.
"""

import numpy as np

import coffea_pu as pu
from coffea_pu.physics.jets import Clustering
from coffea_pu.physics.met import missing
from coffea_pu.record.particles import Array
from workflows.markdown import table
from workflows.real_events import PUPPI, Contest

SPLIT_ENTRIES = (1331, 1670)
_OUTLIERS = 20
_SHOWN = 3
_RADIUS = 0.4
_JET_PT = 20.0
_MUON_PT = 10.0
_SPECIES = {1: "HF hadron", 2: "HF EM", 11: "e", 13: "μ", 22: "γ", 130: "neutral hadron", 211: "track"}
_LABELS = {pu.LV: "LV", pu.PU: "PU", pu.UNLABELLED: "loose"}


def _polar(momentum: Array) -> str:
    return f"{np.hypot(*momentum):.0f} ({np.arctan2(momentum[1], momentum[0]):+.1f})"


def _leading_jets(event: pu.Events, weights: Array) -> str:
    jets = Clustering(event.flat, weights).jets(_RADIUS, _JET_PT)
    shown = zip(jets.pt[:_SHOWN], jets.eta, jets.phi, strict=False)
    return "; ".join(f"{pt:.0f} ({eta:+.1f}, {phi:+.1f})" for pt, eta, phi in shown) or "none"


def split_entries(contest: Contest, collisions: pu.Events) -> str:
    rows = []
    for entry in SPLIT_ENTRIES:
        event = collisions[entry]
        for name, (for_jets, for_met) in contest.weights(event).items():
            rows.append([f"{entry}: {name}", _leading_jets(event, for_jets), _polar(missing(event.flat, for_met)[0])])
    return table(["Entry with a split vertex", "Leading jets: pT (η, φ)", "MET (φ)"], rows)


def outliers(contest: Contest, events: pu.Events) -> str:
    """With one muon, a MET is suspect if it lies along a jet, or gives a transverse mass far above a W's."""
    judged = contest.judged
    pair = Contest({judged: contest.models[judged]}, contest.deepmets)
    ours, theirs = (missing(events.flat, for_met) for _, for_met in pair.weights(events).values())
    furthest = np.argsort(-np.hypot(*(ours - theirs).T))[:_OUTLIERS]
    names = "; ".join([judged, PUPPI, *contest.deepmets])
    header = [
        "Entry",
        "Muons: pT (φ, dz in cm)",
        f"MET (φ): {names}",
        "Transverse mass, likewise",
        f"Jets of {judged}: pT (η, φ)",
        f"Jets of {PUPPI}",
        f"The difference along itself, by kind; and its largest parts, with the weights of {judged} and {PUPPI}",
    ]
    return table(header, (_row(pair, events[int(number)]) for number in furthest))


def _row(pair: Contest, event: pu.Events) -> list[str]:
    flat = event.flat
    (our_jets, ours), (their_jets, theirs) = pair.weights(event).values()
    mets = [missing(flat, weights)[0] for weights in (ours, theirs)]
    mets += [-recoil[0] for recoil in pair.deep_recoils(event).values()]
    muons = np.flatnonzero((np.abs(flat.pdg_id) == 13) & (flat.pt > _MUON_PT))
    muons = muons[np.argsort(-flat.pt[muons])]

    def transverse_mass(met: Array) -> str:
        muon = np.array([component[muons[0]] for component in flat.transverse])
        return f"{np.sqrt(2 * max(np.hypot(*muon) * np.hypot(*met) - muon @ met, 0)):.0f}"

    return [
        event.where(0).removeprefix("entry "),
        "; ".join(f"{flat.pt[i]:.0f} ({flat.phi[i]:+.1f}, {flat.further['dz'][i]:+.2f})" for i in muons) or "none",
        "; ".join(map(_polar, mets)),
        "; ".join(map(transverse_mass, mets)) if len(muons) else "none",
        _leading_jets(event, our_jets),
        _leading_jets(event, their_jets),
        _difference(event, ours, theirs),
    ]


def _difference(event: pu.Events, ours: Array, theirs: Array) -> str:
    flat = event.flat
    parts = (ours - theirs)[:, None] * np.stack(flat.transverse, 1)
    parallel = parts @ parts.sum(0) / max(np.hypot(*parts.sum(0)), 1e-9)
    kinds = {f"{name} tracks": (flat.charge != 0) & (event.label == label) for label, name in _LABELS.items()}
    kinds["neutrals"] = flat.charge == 0
    sums = ", ".join(f"{name} {total:.0f}" for name, mask in kinds.items() if abs(total := parallel[mask].sum()) > 1)

    def described(i: int) -> str:
        text = f"{_SPECIES[abs(flat.pdg_id[i])]} {flat.pt[i]:.0f} ({flat.eta[i]:+.1f}, {flat.phi[i]:+.1f})"
        if flat.charge[i]:
            text += f", {_LABELS[event.label[i]]}, dz {flat.further['dz'][i]:+.2f}"
        return f"{text}: {ours[i]:.2f}, {theirs[i]:.2f}"

    return "; ".join([sums, *map(described, np.argsort(-parallel)[:_SHOWN])])
