"""What a calibration measures in each chunk, as histograms that add."""

from typing import Any

import hist
import numpy as np
from hist import axis

from coffea_pu.calibration.corrected import TYPE_1_PT, Corrected
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.calibration.stored import Calibration
from coffea_pu.physics import area, balanced, matching
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.met import missing
from coffea_pu.record.events import Events
from coffea_pu.record.particles import PHOTON, Array, is_lepton, wrap_phi

SIMULATION, DATA = "simulation", "data"
ETA = np.array([0, 0.5, 1, 1.3, 1.6, 1.9, 2.15, 2.35, 2.5, 2.65, 2.8, 3, 3.2, 3.5, 4, 4.5, 5.2])
"""The bins of |η|, narrow where trackers and calorimeters end."""
PT = np.array([12, 15, 19, 24, 30, 38, 48, 62, 80, 110, 160, 250, 400, 700, 1300, 14000.0])
BALANCE_ETA = np.array([0, 1.3, 1.9, 2.5, 3, 5.2])
"""The first is the barrel, where a dijet's tag lies."""
BALANCE_PT = np.array([30, 45, 60, 85, 130, 200, 350, 600, 1000, 4000.0])
BACK_TO_BACK, EXTRA_JET = 2.7, 0.3
"""The least Δφ of a balanced pair, and the most pT of a further jet as a share of the pair's."""

_LONE_SHARE = 0.7  # of a truth jet's pT in one lepton or photon, which makes it no hadronic jet
_MIN_RAW_PT = 1.0


def _axis(name: str, edges: Any) -> Any:
    return axis.Variable(np.round(edges, 4), name=name, underflow=False, overflow=False)


_RHO = _axis("rho", [0, 4, 8, 13, 20, 30, 43, 60, 85, 130, 1000])
_CELL = (_axis("eta", ETA), _axis("pt", PT), _RHO)
_RESPONSE = _axis("response", np.r_[np.arange(0, 0.8, 0.04), np.arange(0.8, 1.19, 0.0125), np.geomspace(1.2, 12, 20)])
_NOISE_CELL = (
    _axis("variance", np.r_[0, np.geomspace(16, 16**4, 13), 1e8]),
    _RHO,
    _axis("sum_et", np.r_[0, np.geomspace(50, 6400, 8), 1e5]),
)
AXES = {
    "offset": (_axis("eta", ETA), axis.Integer(0, 2, name="moment", flow=False)),
    "response": (*_CELL, _RESPONSE),
    "response_sums": (*_CELL, axis.Integer(0, 3, name="moment", flow=False)),
    "noise": (*_NOISE_CELL, _axis("error", np.r_[0, np.geomspace(0.5, 2000, 49)])),
    "noise_sums": (*_NOISE_CELL, axis.Integer(0, 4, name="moment", flow=False)),
    **dict.fromkeys(
        ("z_balance", "dijet_balance"),
        (_axis("eta", BALANCE_ETA), _axis("pt", BALANCE_PT), _axis("balance", np.linspace(-1.5, 1.5, 151))),
    ),
}
"""After `dataset` and `method`, which here is `SIMULATION` or `DATA`. The `…_sums` give each cell's means."""


def _filled(name: str, labels: tuple[str, str], *values: Array, weight: Array) -> dict[str, hist.Hist]:
    """Values beyond an axis go to its outermost bin."""
    leading = (
        axis.StrCategory([label], name=n, growth=True) for n, label in zip(("dataset", "method"), labels, strict=True)
    )
    histogram = hist.Hist(*leading, *AXES[name], storage="weight")
    inside = (
        value if each.name == "moment" else np.clip(value, each.edges[0], each.centers[-1])
        for value, each in zip(values, AXES[name], strict=True)
    )
    if len(weight):
        histogram.fill(*labels, *inside, weight=weight)
    return {name: histogram}


def _sums(name: str, labels: tuple[str, str], cell: tuple[Array, ...], *summed: Array) -> dict[str, hist.Hist]:
    moment = np.repeat(np.arange(len(summed)), len(cell[0]))
    return _filled(
        name, labels, *(np.tile(value, len(summed)) for value in cell), moment, weight=np.concatenate(summed)
    )


def eta_bin(eta: Array) -> Array:
    return np.searchsorted(ETA[1:-1], np.abs(eta), side="right")


def offset(events: Events, weights: Array, radius: float, dataset: str) -> dict[str, hist.Hist]:
    """Against |η|: the pileup's pT in the jets, and ρA. Their ratio is the share of ρ that the method leaves."""
    jets = Clustering(events.flat, weights).jets(radius, _MIN_RAW_PT)
    areas, offsets = area.offsets(events, weights, jets, radius)
    return _sums("offset", (dataset, SIMULATION), (np.abs(jets.eta),), offsets, areas * area.rho(events)[jets.event])


def hadronic_truth_jets(events: Events, radius: float, min_pt: float) -> Jets:
    """The truth jets that are not just a lepton or a photon."""
    truth = events.flat_truth
    assert truth is not None
    true = Clustering(truth).jets(radius, min_pt)
    lone = truth.where((is_lepton(truth.pdg_id) | (truth.pdg_id == PHOTON)) & (truth.pt > _LONE_SHARE * min_pt))
    columns = (column.astype(np.float64) for column in (lone.pt, lone.eta, lone.phi, lone.mass))
    lone_jets = Jets(lone.offsets, lone.event.astype(np.int64), *columns)
    home = matching.nearest(lone_jets, np.arange(len(lone.pt)), true, radius)
    dropped = home[lone.pt > _LONE_SHARE * np.append(true.pt, np.inf)[home]]
    return true.take(np.setdiff1d(np.arange(len(true.pt)), dropped))


def response(
    events: Events, weights: Array, radius: float, share: Array, event_weight: Array, dataset: str
) -> dict[str, hist.Hist]:
    """The response of the truth jets that have a jet within half the radius, after subtracting `share`·ρA.

    Only the sign of an event's weight counts. At a given true pT, η and ρ its size tells next to nothing about the
    response, and a sample with a flattened spectrum would lose most of its precision to it.
    """
    true, clustering = hadronic_truth_jets(events, radius, PT[0]), Clustering(events.flat, weights)
    jets = clustering.jets(radius, _MIN_RAW_PT)
    match = matching.nearest(true, np.arange(len(true.pt)), jets, radius / 2)
    true_pt, jets = true.pt[match >= 0], jets.take(match[match >= 0])
    rho, sign = area.rho(events)[jets.event], np.sign(event_weight[jets.event])
    pt = jets.pt - (share[eta_bin(jets.eta)] * rho * area.active(clustering, jets, radius) if share.any() else 0)
    labels, cell = (dataset, SIMULATION), (np.abs(jets.eta), true_pt, rho)
    sums = _sums("response_sums", labels, cell, sign**2, sign**2 * np.log(true_pt), sign**2 * rho)
    return _filled("response", labels, *cell, pt / true_pt, weight=sign) | sums


def noise(
    reconstruction: Reconstruction, calibration: Calibration, event_weight: Array, dataset: str
) -> dict[str, hist.Hist]:
    """The error of the type-1 MET on the principal axes of the jets' covariance."""
    truth = reconstruction.events.flat_truth
    assert truth is not None
    corrected = reconstruction.met_jets(calibration)
    error = reconstruction.met(calibration) - missing(truth)
    variance, component = (values.T.ravel() for values in corrected.principal_axes(error))
    rho, sum_et, used = (np.tile(values, 2) for values in (corrected.rho, reconstruction.sum_et, event_weight != 0))
    labels, cell = (dataset, SIMULATION), (variance, rho, sum_et)
    sums = _sums("noise_sums", labels, cell, used * 1.0, *(used * value for value in cell))
    return _filled("noise", labels, *cell, np.abs(component), weight=used * 1.0) | sums


def balance(
    events: Events, weights: Array, calibration: Calibration, event_weight: Array, labels: tuple[str, str]
) -> dict[str, hist.Hist]:
    """ln(jet pT / Z pT) in Z(μμ)+jet events, and ln(probe pT / tag pT) in dijets, with simulation's corrections."""
    found, flat = balanced.find(events), events.flat
    jets = Corrected(events, np.where(found.muons, np.float32(0), weights), calibration, 10.0, data=False).jets

    def nth(number: int) -> tuple[Array, Array, Array]:
        """pT, |η| and φ of each event's jet of this rank, or zeros."""
        index = np.where(np.diff(jets.offsets) > number, jets.offsets[:-1] + number, -1)
        return np.append(jets.pt, 0)[index], np.append(np.abs(jets.eta), 0)[index], np.append(jets.phi, 0)[index]

    def opposite(phi: Array, other: Array) -> Array:
        return np.abs(wrap_phi(phi - other)) > BACK_TO_BACK

    (pt, eta, phi), (second_pt, second_eta, second_phi), (third_pt, _, _) = map(nth, range(3))
    z_x, z_y = -missing(flat, found.muons).T
    z_pt = np.hypot(z_x, z_y)
    z = found.z & (z_pt > BALANCE_PT[0]) & (pt > 0) & opposite(phi, np.arctan2(z_y, z_x))
    z &= second_pt < np.maximum(EXTRA_JET * z_pt, TYPE_1_PT)
    hists = _filled("z_balance", labels, eta[z], z_pt[z], np.log(pt[z] / z_pt[z]), weight=event_weight[z])

    # From the second bin on, so that the selection's own threshold does not shape the balance.
    average, first_is_tag = (pt + second_pt) / 2, eta < BALANCE_ETA[1]
    dijet = found.dijet & (average > BALANCE_PT[2]) & (second_pt > 0) & opposite(phi, second_phi)
    dijet &= (third_pt < EXTRA_JET * average) & (first_is_tag != (second_eta < BALANCE_ETA[1]))
    ratio = np.log(second_pt[dijet] / pt[dijet]) * np.where(first_is_tag[dijet], 1, -1)
    probe_eta = np.maximum(eta, second_eta)[dijet]
    return hists | _filled("dijet_balance", labels, probe_eta, average[dijet], ratio, weight=event_weight[dijet])
