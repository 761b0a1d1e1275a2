"""The response of a network's MET, against the true hadronic recoil and the pileup.

Dijets have no recoil. There the second harmonic in φ, Σ pT cos 2Δφ about the leading jet, stands in for the first: in
both the pileup cancels. So any simulated process gives a response, and those with a recoil decide it if they are many.
"""

import hist
import numpy as np
from coffea.processor import accumulate

from coffea_pu.calibration import tables
from coffea_pu.calibration.deriving.histograms import RECOIL_PT, SIMULATION, Hists, sums
from coffea_pu.calibration.met import prompt
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.physics import area, matching
from coffea_pu.physics.jets import Clustering
from coffea_pu.physics.met import missing, parallel_and_perpendicular
from coffea_pu.physics.prompt import LEPTON_PT
from coffea_pu.record.particles import Array, Particles, is_lepton

MIN_EVENTS = 50
_MIN_CELL_EVENTS = 5
_PRIORS = np.array([0.3, 0.3, 0.1, 0.03, 0.05, 0.01, 0.02])  # on the coefficients of `_terms`
_NODES = 10
_FACTORS = (0.5, 2.0)


def recoils(reconstruction: Reconstruction, radius: float) -> tuple[Array, Array]:
    """Each event's hard leptons and photons, and the true sum of the rest. That is 0 where a lepton was lost."""
    flat, truth = reconstruction.events.flat, reconstruction.events.flat_truth
    assert truth is not None
    unscaled = prompt(flat, reconstruction.met_weights, reconstruction.clustering, radius)
    seen, made = (
        each.total(is_lepton(each.pdg_id) & (each.pt > share * LEPTON_PT)) for each, share in ((flat, 1), (truth, 1.2))
    )
    return unscaled, (-missing(truth) - unscaled) * (seen >= made)[:, None]


def measure(reconstruction: Reconstruction, radius: float, dataset: str) -> Hists:
    events = reconstruction.events
    truth, rho = events.flat_truth, area.rho(events)
    assert truth is not None
    unscaled, true = recoils(reconstruction, radius)
    true_pt = np.hypot(*true.T)

    jets = Clustering(truth).jets(radius, RECOIL_PT[0])
    leading = matching.leading(jets)
    axis, jet_pt = np.zeros((2, len(events)))
    axis[jets.event[leading]], jet_pt[jets.event[leading]] = jets.phi[leading], jets.pt[leading]

    def second_harmonic(flat: Particles, weights: Array | float) -> Array:
        return flat.total(flat.pt * weights * np.cos(2 * (flat.phi - flat.spread(axis).astype(np.float32))))

    def of(harmonic: int, used: Array, pt: Array, seen: Array, made: Array) -> Hists:
        cell = (np.full(used.sum(), harmonic), pt[used], rho[used])
        summed = (np.ones(len(pt)), made, seen, (seen - made) ** 2, rho)
        return sums("recoil_sums", (dataset, SIMULATION), cell, *(values[used] for values in summed))

    parallel = parallel_and_perpendicular(-reconstruction.met - unscaled, true)[0]
    seen, made = second_harmonic(events.flat, reconstruction.met_weights), second_harmonic(truth, 1.0)
    has_recoil = true_pt > RECOIL_PT[0]
    is_dijet = ~has_recoil & ~unscaled.any(axis=1) & (jet_pt > 0) & (made > jet_pt)
    return accumulate([of(1, has_recoil, true_pt, parallel, true_pt), of(2, is_dijet, jet_pt, seen, made)])


def _terms(pt: Array, pileup: Array, second: Array) -> Array:
    softness = np.sqrt(50 / pt) - 0.7
    return np.stack(
        np.broadcast_arrays(1, softness, softness**2, pileup, pileup * softness, second, second * softness), -1
    )


def fit(recoil_sums: hist.Hist, rho: Array) -> tuple[tables.Node, int]:
    """The factor on the recoil at these nodes of ρ, and the events behind it. With too few, it is 1."""
    moments = recoil_sums.values().sum(axis=(0, 1))
    filled = moments[..., 0] >= _MIN_CELL_EVENTS
    events, made, seen, squares, cell_rho = moments[filled].T
    if events.sum() < MIN_EVENTS:
        return tables.recoil_factor(RECOIL_PT[:1], rho[:1], np.ones((1, 1))), int(events.sum())
    harmonic = np.nonzero(filled)[0]
    pt, root = made / events / np.where(harmonic == 2, 1.7, 1), np.sqrt(cell_rho / events)  # 1.7 jets' worth
    centre = np.average(root, weights=events)
    # Few events can agree by chance, so one more is added that is off by a typical amount.
    error = np.sqrt(squares - (seen - made) ** 2 / events + 100 + (0.1 * made / events) ** 2) / made
    design = _terms(pt, (root - centre) / 3, harmonic == 2) / error[:, None]
    coefficients = np.linalg.solve(design.T @ design + np.diag(_PRIORS**-2), design.T @ ((seen / made - 1) / error))

    true_pt = np.geomspace(pt.min(), max(pt.max(), 1.1 * pt.min()), _NODES)
    response = 1 + _terms(true_pt[:, None], (np.sqrt(rho) - centre) / 3, np.zeros(1)) @ coefficients
    factor = np.clip(1 / response, *_FACTORS)
    measured = np.maximum.accumulate(true_pt[:, None] / factor)
    table = np.stack([np.interp(true_pt, *column) for column in zip(measured.T, factor.T, strict=True)], axis=1)
    return tables.recoil_factor(true_pt, rho, table), int(events.sum())
