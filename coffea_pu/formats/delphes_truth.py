"""Delphes' generator particles, and the references from tracks and towers to them."""

import awkward as ak
import numpy as np

from coffea_pu.io.branches import Columns, flatten
from coffea_pu.record.particles import PHOTON, Array, Particles


def _keys(event: Array, unique_id: Array) -> Array:
    return (event.astype(np.int64) << 24) | (unique_id.astype(np.int64) & 0xFFFFFF)  # a TRef keeps 24 bits


def _stable(columns: Columns) -> ak.Array:
    stable = columns["Particle.Status"] == 1
    return stable & (columns["Particle.IsPU"] == 0) if "Particle.IsPU" in columns else stable


def generated(columns: Columns) -> Particles:
    leaves = {"pt": "PT", "eta": "Eta", "phi": "Phi", "mass": "Mass", "charge": "Charge", "pdgId": "PID"}
    flat = {field: columns.flat(f"Particle.{leaf}") for field, leaf in leaves.items()}
    stable = _stable(columns)
    # Beam remnants can have a tiny pT and Delphes' placeholder η of 999.9.
    keep = np.flatnonzero(ak.flatten(stable).to_numpy() & ~(np.abs(flat["eta"]) > 15))
    counts = np.diff(np.searchsorted(keep, np.cumsum(ak.num(stable).to_numpy())), prepend=0)
    return Particles.checked({field: values[keep] for field, values in flat.items()}, counts, columns.where)


def tower_share(columns: Columns, name: str, towers: Particles) -> Array:
    """The share of each tower's pT that the hard collision's untracked particles of its kind explain.

    The towers' own `HardEnergyFraction` and `IsPU` are wrong in Delphes 3.5.1, so this follows their references.
    """
    pt, eta, charge, pdg_id = (columns.flat(f"Particle.{leaf}") for leaf in ("PT", "Eta", "Charge", "PID"))
    stable = _stable(columns)
    tracked = (charge != 0) & (np.abs(eta) < 2.5)
    deposits = np.flatnonzero(ak.flatten(stable).to_numpy() & ~tracked & ~np.isin(np.abs(pdg_id), (12, 13, 14, 16)))
    if not len(deposits):
        return np.zeros(len(towers.pt))
    event = np.repeat(np.arange(len(towers)), ak.num(stable).to_numpy())
    known = _keys(event, columns.flat("Particle.fUniqueID"))[deposits]
    order = np.argsort(known)

    references = ak.flatten(columns[f"{name}.Particles"]["refs"])
    tower = np.repeat(np.arange(len(towers.pt)), ak.num(references).to_numpy())
    wanted = _keys(towers.event[tower], ak.flatten(references).to_numpy())
    nearest = order[np.minimum(np.searchsorted(known, wanted, sorter=order), len(known) - 1)]
    particle = deposits[nearest]
    same_species = np.isin(np.abs(pdg_id[particle]), (11, PHOTON)) == (towers.pdg_id[tower] == PHOTON)
    hard = np.bincount(tower, pt[particle] * ((known[nearest] == wanted) & same_species), len(towers.pt))
    return np.minimum(hard / np.maximum(towers.pt, 1e-6), 1)


def hard_tracks(columns: Columns, name: str, tracks: Particles) -> tuple[Array | None, Array]:
    """Whether each track refers to a particle of the hard collision; and for each event, whether that can be told.

    It can where `Particle` holds the whole collision, of which over a tenth is charged pions.
    """
    branch = columns.first(f"{name}.Particle", f"{name}.Particles")
    if branch is None or not all(f"Particle.{leaf}" in columns for leaf in ("fUniqueID", "PID", "Status")):
        return None, np.zeros(len(tracks), bool)
    references = ak.flatten(columns[branch])
    target = references["ref"] if "ref" in references.fields else ak.fill_none(ak.firsts(references["refs"]), 0)
    stable = _stable(columns)
    count = ak.sum(stable, axis=1).to_numpy()
    known = _keys(np.repeat(np.arange(len(tracks)), count), flatten(columns["Particle.fUniqueID"][stable]))
    pions = ak.sum(abs(columns["Particle.PID"][stable]) == 211, axis=1).to_numpy()
    return np.isin(_keys(tracks.event, target.to_numpy()), known), pions > 0.1 * count
