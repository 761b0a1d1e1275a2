"""The recoil of real Z bosons against their muons. They are few, so nothing may be tuned on them."""

from functools import partial

import numpy as np

import coffea_pu as pu
from coffea_pu.physics import balanced, leptons
from coffea_pu.physics.met import missing
from coffea_pu.record.particles import Array
from coffea_pu.scoring.recoil import error_at_equal_response
from coffea_pu.scoring.tables import Field
from coffea_pu.scoring.validation.rows import joined
from workflows import embedding
from workflows.real_events import Contest, in_its_best_form, judged_table

_EDGES = (25.0,)  # GeV


def z_events(events: pu.Events) -> tuple[pu.Events, Array]:
    """The events with a Z(μμ), and which of their particles are its muons. They are few, so none need be isolated."""
    flat = events.flat
    hard_muons = np.flatnonzero((np.abs(flat.pdg_id) == 13) & (flat.pt > leptons.LEPTON_PT))
    muons = np.zeros(len(flat.pt), bool)
    muons[balanced.find_z(events, hard_muons)] = True
    has_z = flat.total(muons) > 0
    return events[has_z], muons[flat.spread(has_z)]


def _recoils(contest: Contest, events: pu.Events, muons: Array) -> dict[str, dict[str, Array]]:
    """The muons go before any weight is computed. DeepMET is also run as in CMSSW, where they stay in."""
    hadronic = events.without(muons)
    found = {name: -missing(hadronic.flat, for_met) for name, (_, for_met) in contest.weights(hadronic).items()}
    with_muons = {name: total + missing(events.flat, muons) for name, total in contest.deep_recoils(events).items()}
    return {"weighted": found, "without muons": contest.deep_recoils(hadronic), "with muons": with_muons}


def _errors(draws: list[dict[str, dict[str, Array]]], true: Array) -> dict[str, Array]:
    events, recoils = embedding.pooled(len(true), len(draws)), joined(draws)
    true = np.tile(true, (len(draws), 1))
    error = partial(error_at_equal_response, true=true, events=events, edges=_EDGES)
    found = {name: error(recoil) for name, recoil in recoils["weighted"].items()}
    for name, recoil in recoils["with muons"].items():
        found[name] = in_its_best_form([recoil, recoils["without muons"][name]], true, error)
    return found


def table(contest: Contest, collisions: pu.Events, pool: pu.Events, draws: int) -> str:
    events, muons = z_events(collisions)
    true = missing(events.flat, muons)
    pool = pool[~np.isin(np.asarray(pool.event), np.asarray(events.event))]

    def under_pileup(seed: int) -> dict[str, dict[str, Array]]:
        mixed, added, _ = embedding.overlaid(events, pool, seed)
        among_all = np.zeros(len(added), bool)
        among_all[~added] = muons
        return _recoils(contest, mixed, among_all)

    recorded = _errors([_recoils(contest, events, muons)], true)
    embedded = _errors([under_pileup(seed) for seed in range(draws)], true)
    found = {name: {"recorded": recorded[name], "embedded": embedded[name]} for name in recorded}
    fields = [
        Field("As recorded", "recorded", digits=1),
        Field(
            f"Under {embedding.ADDED * pool.n_vertices.mean():.0f} more vertices, {draws} draws", "embedded", digits=1
        ),
    ]
    return judged_table(f"{len(events)} real Z: recoil error, GeV", found, contest.judged, fields)
