"""Z(μμ)+jet and dijet events in a toy detector, whose response and resolution are known."""

from dataclasses import replace

import awkward as ak
import numpy as np
from coffea.processor import accumulate
from samples import write

import coffea_pu as pu
from coffea_pu.calibration.deriving.derive import derive

RESOLUTION = 0.1
_SOFT = 600


def response(eta, pt):
    return (0.85 - 0.2 * (abs(eta) > 2.5)) * (pt / 100) ** 0.05


def toy(count, seed, scale=1.0, data=False, max_eta=4.2, wider=1.0, quarks=None):
    """A jet is a track and a neutral hadron. Pileup is up to 600 soft particles.

    `scale` multiplies the jets' pT, and `wider` their resolution. With `quarks`, that share of the events has quark
    jets, which are 8% higher than the others' gluon jets.
    """
    rng = np.random.default_rng(seed)
    pt, phi, z = (
        np.exp(rng.uniform(np.log(25), np.log(300), count)),
        rng.uniform(-np.pi, np.pi, count),
        rng.random(count) < 0.6,
    )
    eta, other = rng.uniform(-1, 1, count) ** 3 * max_eta, rng.uniform(-1, 1, count) * max_eta
    opening = np.arctan2(91.19, pt) * z  # of each muon to the Z; the second jet has none

    def columns(*each):
        return np.stack(np.broadcast_arrays(*each), axis=1)

    hard = {
        "pt": columns(pt / 2, pt / 2, *[pt / 2 / np.cos(opening)] * 2),
        "eta": columns(eta, eta + 0.03, other * ~z, (other + 0.03) * ~z),
        "phi": columns(phi, phi, phi + np.pi + opening, phi + np.pi - opening),
        "charge": columns(1, 0, 1, -1 * z),
        "pdgId": columns(211, 130, np.where(z, -13, 211), np.where(z, 13, 130)),
    }
    factor = (
        scale * response(hard["eta"], pt[:, None]) * np.repeat(rng.normal(1, wider * RESOLUTION, (count, 2)), 2, axis=1)
    )
    is_quark = np.arange(count) < (quarks or 0) * count
    factor *= 1 + 0.08 * is_quark[:, None]
    seen = hard | {"pt": hard["pt"] * np.where(abs(hard["pdgId"]) == 13, 1, factor)}
    number, shape = rng.integers(_SOFT // 10, _SOFT, count), (count, _SOFT)
    soft = {
        "pt": rng.uniform(0.2, 1, shape),
        "eta": rng.uniform(-5, 5, shape),
        "phi": rng.uniform(-np.pi, np.pi, shape),
    }
    tracked = (abs(soft["eta"]) < 2.5) & (rng.random(shape) < 0.5)
    soft |= {"charge": 1 * tracked, "pdgId": np.where(tracked, 211, 22)}
    used = np.arange(4 + _SOFT) < 4 + number[:, None]
    particles = {name: np.concatenate([seen[name], soft[name]], axis=1)[used] for name in hard}
    particles["label"] = np.where(particles["pt"] > 1, pu.LV, pu.PU)
    truth = (
        None
        if data
        else ak.unflatten(ak.zip({name: values.ravel() for name, values in hard.items()}), np.full(count, 4))
    )
    events = pu.from_arrays(
        ak.unflatten(ak.zip(particles), 4 + number), truth=truth, n_vertices=number // 10, tracker_eta=2.5, is_data=data
    )
    if quarks is None:
        return events
    partons = events.flat_truth.where(events.flat_truth.pdg_id == 211)
    partons = partons.with_columns(pdgId=np.where(partons.spread(is_quark), 1, 21))
    return replace(events, load_partons=lambda: partons)


def write_toy(path, events):
    names = ("pt", "eta", "phi", "mass", "charge", "pdgId")
    columns = {f"PFCands_{name}": events.particles[name] for name in names}
    columns |= {"PFCands_fromPV": 3 * (events.particles.label != pu.PU), "PV_npvsGood": events.n_vertices}
    columns["run"] = np.full(len(events), 300_000 if events.is_data else 1)
    if events.truth is not None:
        columns |= {f"GenCands_{name}": events.truth[name] for name in names}
    return write(path, columns)


def derived(method, **datasets):
    """A calibration at R = 0.4, in memory, from one chunk a dataset."""

    def measure(step):
        return accumulate(step(events, name, events.weight, name) for name, events in datasets.items())

    return derive(measure, "chs", method, 0.4)


def kept(events):
    return events.weights_from(1.0)
