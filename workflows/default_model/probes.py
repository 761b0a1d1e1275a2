"""Real events with one thing changed: a lone particle put in, or a jet's tracks moved to a vertex of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import awkward as ak
import numpy as np

import coffea_pu as pu
from coffea_pu.methods.calling import met_tune
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering
from coffea_pu.record import vertices
from coffea_pu.record.columns import COLUMNS, STORED_WEIGHTS
from coffea_pu.record.particles import Array, is_lepton, wrap_phi
from coffea_pu.scoring import paired
from coffea_pu.scoring.tables import Field
from workflows.markdown import score_table, table
from workflows.real_events import Contest

LONE = {  # pT, the range of |η|, charge and pdgId
    "Neutral hadron, 200 GeV": (200, (0, 2.5), 0, 130),
    "Photon, 40 GeV": (40, (0, 2.5), 0, 22),
    "Loose muon, 50 GeV": (50, (0, 2.4), -1, 13),
    "Forward deposit, 150 GeV": (150, (3, 4.5), 0, 1),
}
SPLITS = {"1 mm": 0.1, "3 cm": 3.0}
_LOOSE_MUON = {"dxy": 0.0, "fromPV": 2, "pvAssocQuality": 5, "vertex": 0}
_RADIUS = 0.4
_JET_PT = 30.0  # GeV
_JET_ETA = 2.0  # so that its cone lies in the tracker


def with_one_more(events: pu.Events, pt: float, abs_eta: tuple[float, float], charge: int, pdg_id: int) -> pu.Events:
    """With an unlabelled particle put first into each event, in a random direction."""
    rng, size = np.random.default_rng(0), len(events)
    values: dict[str, Any] = {name: column.masked for name, column in COLUMNS.items() if name not in STORED_WEIGHTS}
    values |= {
        "pt": pt,
        "eta": rng.uniform(*abs_eta, size) * rng.choice([-1, 1], size),
        "phi": rng.uniform(-np.pi, np.pi, size),
        "mass": 0,
        "charge": charge,
        "pdgId": pdg_id,
        "label": pu.UNLABELLED,
    }
    if charge:
        values |= _LOOSE_MUON | {"dz": rng.normal(0, 0.1, size)}
    particles = {
        name: ak.unflatten(np.insert(column, events.flat.offsets[:-1], values[name]), events.flat.counts + 1)
        for name, column in (events.flat.columns | {"label": events.label}).items()
        if values.get(name) is not None
    }
    return pu.from_arrays(ak.zip(particles), n_vertices=events.n_vertices)


def weight_of_one_more(method: Any, events: pu.Events, *particle: Any) -> Array:
    return method(with_one_more(events, *particle))[:, 0].to_numpy()


def lone_particles(method: Any, samples: Mapping[str, pu.Events]) -> str:
    def kept(events: pu.Events, particle: Any) -> str:
        events = with_one_more(events, *particle)
        weights = (each(events)[:, 0].to_numpy() for each in (method, met_tune(method, events)))
        return "; ".join(f"{np.mean(np.abs(weight - 1) <= 0.1):.1%}" for weight in weights)

    rows = ([name, *(kept(events, particle) for events in samples.values())] for name, particle in LONE.items())
    return table(["Share within 10% of its pT: for jets; for MET", *samples], rows)


def jet_tracks(events: pu.Events) -> Array:
    """Per particle: whether it is a hadron's track at the LV, in its event's leading central jet."""
    flat = events.flat
    hadronic = events.flat_weights(pu.CHS()(events)) * ~is_lepton(flat.pdg_id)
    jets = Clustering(flat, hadronic).jets(_RADIUS, _JET_PT)
    leading = matching.leading(jets, np.abs(jets.eta) < _JET_ETA)
    eta, phi = np.full((2, len(events)), np.nan)
    eta[jets.event[leading]], phi[jets.event[leading]] = jets.eta[leading], jets.phi[leading]
    delta_r = np.hypot(flat.eta - flat.spread(eta), wrap_phi(flat.phi - flat.spread(phi)))
    return (delta_r < _RADIUS) & (flat.further["vertex"] == 0) & ~is_lepton(flat.pdg_id)


def split_off(events: pu.Events, tracks: Array, distance: float) -> pu.Events:
    """With these tracks at a second vertex, which lies so many cm to one side or the other."""
    known = events.flat.further
    shift = events.flat.spread(distance * (-1) ** np.arange(len(events))).astype(np.float32)
    vertex = np.where(tracks, 1, known["vertex"] + (known["vertex"] > 0))
    flat = events.flat.with_columns(dz=known["dz"] + shift * tracks, vertex=vertex)
    return vertices.reassigned(replace(events, flat=flat), tracks, leading=np.zeros(len(tracks), bool))


def split_vertices(contest: Contest, events: pu.Events) -> str:
    """The share of the pT that is kept, of those moved tracks that are in the new vertex's fit."""
    events = events[events.flat.total(jet_tracks(events)) > 0]
    tracks, resamples = jet_tracks(events), paired.Resamples.of(np.ones(len(events)))
    pt = events.flat.pt * (tracks & (events.label == pu.LV))

    def total(weights: Array | float) -> Array:
        return resamples.total(events.flat.total(pt * weights))

    found: dict[str, dict[str, Array]] = {}
    for title, distance in SPLITS.items():
        for name, (for_jets, for_met) in contest.weights(split_off(events, tracks, distance)).items():
            found.setdefault(name, {})[f"{title}, for jets"] = total(for_jets) / total(1)
            found[name][f"{title}, for MET"] = total(for_met) / total(1)
    fields = [Field(key, key, digits=1, percent=True) for key in found[contest.judged]]
    return score_table(f"Tracks of {len(events)} jets moved: pT kept", paired.stored(found, [], ()), fields)
