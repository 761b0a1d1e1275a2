"""What a jet is made of: the energy fractions and multiplicities of jet ID, by NanoAOD's names."""

import awkward as ak
import numpy as np

from coffea_pu.physics.jets import Constituents
from coffea_pu.record.particles import PHOTON, Array, Particles

FRACTIONS = ("chEmEF", "muEF", "chHEF", "neEmEF", "hfHEF", "hfEmEF", "neHEF")
_HF_HADRON, _HF_PHOTON = 1, 2


def composition(flat: Particles, weights: Array, constituents: Constituents) -> dict[str, Array]:
    """Each jet's fractions, which add up to 1, and its counts. The two multiplicities are sums of weights."""
    sizes, index = ak.num(constituents.particle).to_numpy(), ak.flatten(constituents.particle).to_numpy()
    code, charged = np.abs(flat.pdg_id[index]), flat.charge[index] != 0
    cases = [code == 11, code == 13, charged, code == PHOTON, code == _HF_HADRON, code == _HF_PHOTON]
    species, jet = np.select(cases, range(len(cases)), len(cases)), np.repeat(np.arange(len(sizes)), sizes)

    def by_species(values: Array | None) -> Array:
        sums = np.bincount(species * len(sizes) + jet, values, len(FRACTIONS) * len(sizes))
        return sums.reshape(len(FRACTIONS), len(sizes))

    energy, weighted = by_species(ak.flatten(constituents.vectors["E"]).to_numpy()), by_species(weights[index])
    electrons, muons, *_ = by_species(None).astype(np.int32)
    return dict(zip(FRACTIONS, energy / energy.sum(axis=0), strict=True)) | {
        "nConstituents": sizes.astype(np.int32),
        "nElectrons": electrons,
        "nMuons": muons,
        "chMultiplicity": weighted[:3].sum(axis=0, dtype=np.float64),
        "neMultiplicity": weighted[3:].sum(axis=0, dtype=np.float64),
    }
