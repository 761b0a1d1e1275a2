"""What a calibration measures of each chunk's jets."""

from typing import NamedTuple

import numpy as np
from coffea.processor import accumulate

from coffea_pu.calibration import pileup_weights
from coffea_pu.calibration.corrected import Corrected
from coffea_pu.calibration.deriving.histograms import (
    BALANCE_ETA,
    BALANCE_PT,
    ETA,
    EXTRA_JET,
    GLUON,
    NO_FLAVOUR,
    PT,
    QUARK,
    SIMULATION,
    Hists,
    Labels,
    filled,
    sums,
)
from coffea_pu.calibration.met import TYPE_1_PT
from coffea_pu.calibration.stored import Calibration
from coffea_pu.physics import area, balanced, matching
from coffea_pu.physics.jets import Clustering, FoundJets, Jets
from coffea_pu.physics.met import missing
from coffea_pu.physics.prompt import LONE_SHARE
from coffea_pu.record import particles
from coffea_pu.record.events import Events
from coffea_pu.record.particles import PHOTON, Array, is_lepton, wrap_phi

BACK_TO_BACK = 2.7
"""The least Δφ of a balanced pair."""
STRETCH = 1.3
"""By which simulated jets' resolution is widened, to learn how the width of a dijet's balance follows it."""

_MIN_RAW_PT, _BALANCE_MIN_PT = 1.0, 10.0


def vertices(events: Events, event_weight: Array, labels: Labels) -> Hists:
    """The events and their weights by number of vertices."""
    return sums("vertices", labels, (pileup_weights.place(events.n_vertices),), np.ones(len(events)), event_weight)


def eta_bin(eta: Array) -> Array:
    return np.searchsorted(ETA[1:-1], np.abs(eta), side="right")


def offset(events: Events, weights: Array, radius: float, dataset: str) -> Hists:
    """Against |η|: the pileup's pT in the jets, and ρA. Their ratio is the share of ρ that the method leaves."""
    jets = Clustering(events.flat, weights).jets(radius, _MIN_RAW_PT)
    areas, offsets = area.offsets(events, weights, jets, radius)
    return sums("offset", (dataset, SIMULATION), (np.abs(jets.eta),), offsets, areas * area.rho(events)[jets.event])


def hadronic_truth_jets(events: Events, radius: float, min_pt: float) -> Jets:
    """The truth jets that are not just a lepton or a photon."""
    truth = events.flat_truth
    assert truth is not None
    true = Clustering(truth).jets(radius, min_pt)
    is_lone = (is_lepton(truth.pdg_id) | (truth.pdg_id == PHOTON)) & (truth.pt > LONE_SHARE * min_pt)
    lone = Jets.of_particles(truth, np.flatnonzero(is_lone))
    home = matching.nearest(lone, np.arange(len(lone.pt)), true, radius)
    dropped = home[lone.pt > LONE_SHARE * np.append(true.pt, np.inf)[home]]
    return true.take(np.setdiff1d(np.arange(len(true.pt)), dropped))


def flavours(events: Events, true: Jets, radius: float) -> dict[str, Array]:
    """Masks of the truth jets, by the parton of the hard process that lies within the radius."""
    if (partons := events.load_partons()) is None:
        return {NO_FLAVOUR: np.ones(len(true.pt), bool)}
    is_gluon = partons.pdg_id == particles.GLUON
    quark, gluon = (
        matching.nearest(true, np.arange(len(true.pt)), Jets.of_particles(partons, np.flatnonzero(kind)), radius) >= 0
        for kind in (~is_gluon, is_gluon)
    )
    return {QUARK: quark & ~gluon, GLUON: gluon & ~quark, NO_FLAVOUR: quark == gluon}


def response(
    events: Events, clustering: Clustering, radius: float, share: Array, event_weight: Array, dataset: str
) -> Hists:
    """The response of the truth jets that have a jet within half the radius, after subtracting `share`·ρA.

    Only the sign of an event's weight counts. At a given true pT, η and ρ its size tells next to nothing about the
    response, and a sample with a flattened spectrum would lose most of its precision to it.
    """
    true = hadronic_truth_jets(events, radius, PT[0])
    found = FoundJets.of(clustering, radius, _MIN_RAW_PT)
    match = matching.nearest(true, np.arange(len(true.pt)), found.jets, radius / 2)
    true, found = true.take(np.flatnonzero(match >= 0)), found.take(match[match >= 0])
    jets = found.jets
    rho, sign = area.rho(events)[jets.event], np.sign(event_weight[jets.event])
    pt = jets.pt - (share[eta_bin(jets.eta)] * rho * found.areas if share.any() else 0)
    cell = (np.abs(jets.eta), true.pt, rho)
    totals = sums("response_sums", (dataset, SIMULATION), cell, sign**2, sign**2 * np.log(true.pt), sign**2 * rho)
    by_flavour = (
        filled("response", (dataset, name), *(values[mask] for values in (*cell, pt / true.pt)), weight=sign[mask])
        for name, mask in flavours(events, true, radius).items()
    )
    return accumulate(by_flavour, totals)


class _Ranked(NamedTuple):
    """Each event's jet of one rank, or zeros."""

    pt: Array
    abs_eta: Array
    phi: Array

    @classmethod
    def of(cls, jets: Jets, rank: int) -> _Ranked:
        index = np.where(np.diff(jets.offsets) > rank, jets.offsets[:-1] + rank, -1)
        return cls(*(np.append(values, 0)[index] for values in (jets.pt, np.abs(jets.eta), jets.phi)))


def _opposite(phi: Array, other: Array) -> Array:
    return np.abs(wrap_phi(phi - other)) > BACK_TO_BACK


def _z_balance(jets: Jets, z: Array, event_weight: Array, labels: Labels) -> Hists:
    first, second, z_pt = _Ranked.of(jets, 0), _Ranked.of(jets, 1), np.hypot(*z.T)
    used = (z_pt > BALANCE_PT[0]) & (first.pt > 0) & _opposite(first.phi, np.arctan2(*z.T[::-1]))
    used &= second.pt < np.maximum(EXTRA_JET * z_pt, TYPE_1_PT)
    ratio = np.log(first.pt[used] / z_pt[used])
    return filled("z_balance", labels, first.abs_eta[used], z_pt[used], ratio, weight=event_weight[used])


def _dijets(jets: Jets, candidates: Array, event_weight: Array) -> tuple[Array, ...]:
    """With a tag in the barrel: the probe's |η|, the mean pT, the third jet's share, ln(probe / tag), weight."""
    first, second, third = (_Ranked.of(jets, rank) for rank in range(3))
    average = (first.pt + second.pt) / 2
    # From the third bin on, so that the selection's own threshold does not shape the balance.
    used = candidates & (average > BALANCE_PT[2]) & (second.pt > 0) & _opposite(first.phi, second.phi)
    used &= (third.pt < EXTRA_JET * average) & (np.minimum(first.abs_eta, second.abs_eta) < BALANCE_ETA[1])
    ratio = np.log(second.pt[used] / first.pt[used]) * np.where(first.abs_eta < second.abs_eta, 1, -1)[used]
    probe_eta = np.maximum(first.abs_eta, second.abs_eta)
    return probe_eta[used], average[used], third.pt[used] / average[used], ratio, event_weight[used]


def balance(events: Events, weights: Array, calibration: Calibration, event_weight: Array, labels: Labels) -> Hists:
    """The balance of Z(μμ)+jet and dijet events, with simulation's corrections.

    Simulated dijets are filled twice more: with the jets in the barrel stretched, and with the others.
    """
    found = balanced.find(events)
    corrected = Corrected(events, np.where(found.muons, np.float32(0), weights), calibration, _BALANCE_MIN_PT, False)
    jets = corrected.jets
    eta, average, _, ratio, weight = _dijets(jets, found.dijet, event_weight)
    beyond = eta >= BALANCE_ETA[1]
    hists = filled("dijet_balance", labels, eta[beyond], average[beyond], ratio[beyond], weight=weight[beyond])
    hists |= _z_balance(jets, -missing(events.flat, found.muons), event_weight, labels)

    stretched, in_barrel = [jets], np.abs(jets.eta) < BALANCE_ETA[1]
    if labels[1] == SIMULATION:
        factors = (corrected.smearing(np.where(these, STRETCH, 1.0)) for these in (in_barrel, ~in_barrel))
        stretched += [jets.scaled(factor)[0] for factor in factors]
    for number, each in enumerate(stretched):
        *cell, ratio, weight = _dijets(each, found.dijet, event_weight)
        hists = accumulate(
            [filled("dijet_width", labels, *cell, np.full(len(ratio), number), ratio, weight=weight)], hists
        )
    return hists
