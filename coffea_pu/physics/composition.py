"""What a jet is made of: the energy fractions and multiplicities of jet ID, by NanoAOD's names."""

from collections.abc import Mapping

import awkward as ak
import numpy as np

from coffea_pu.physics.jets import Constituents
from coffea_pu.record.particles import PHOTON, Array, Particles

FRACTIONS = ("chEmEF", "muEF", "chHEF", "neEmEF", "hfHEF", "hfEmEF", "neHEF")
COUNTS = ("nConstituents", "nElectrons", "nMuons", "chMultiplicity", "neMultiplicity")
TIGHT, LEPTON_VETO = 2, 4
HF_HADRON, HF_PHOTON = 1, 2


def composition(flat: Particles, weights: Array, constituents: Constituents) -> dict[str, Array]:
    """Each jet's fractions and counts, as CMSSW's `JetSpecific.cc` defines them.

    The forward calorimeter's fractions are also part of `neHEF` and `neEmEF`, so the other five add up to 1.
    The two multiplicities are sums of weights, rounded.
    """
    sizes, index = ak.num(constituents.particle).to_numpy(), ak.flatten(constituents.particle).to_numpy()
    code, charged = np.abs(flat.pdg_id[index]), flat.charge[index] != 0
    cases = [code == 11, code == 13, charged, code == PHOTON, code == HF_HADRON, code == HF_PHOTON]
    species, jet = np.select(cases, range(len(cases)), len(cases)), np.repeat(np.arange(len(sizes)), sizes)

    def by_species(values: Array | None) -> Array:
        sums = np.bincount(species * len(sizes) + jet, values, len(FRACTIONS) * len(sizes))
        return sums.reshape(len(FRACTIONS), len(sizes))

    energy = by_species(ak.flatten(constituents.vectors["E"]).to_numpy())
    fractions = dict(zip(FRACTIONS, energy / energy.sum(axis=0), strict=True))
    fractions["neHEF"] += fractions["hfHEF"]
    fractions["neEmEF"] += fractions["hfEmEF"]
    weighted = by_species(weights[index])
    electrons, muons, *_ = by_species(None)
    counts = (sizes, electrons, muons, weighted[:3].sum(axis=0), weighted[3:].sum(axis=0))
    return fractions | {name: (count + 0.5).astype(np.int32) for name, count in zip(COUNTS, counts, strict=True)}


def jet_id(eta: Array, parts: Mapping[str, Array]) -> Array:
    """NanoAOD's bits, from a `composition`: 2 for tight, and 4 more if the lepton veto is passed too.

    The cuts are those of RUN3PUPPIruns2022FGruns2023CD in CMSSW's `PFJetIDSelectionFunctor.h`.
    """
    hadrons, photons = parts["neHEF"], parts["neEmEF"]
    charged, neutral = parts["chMultiplicity"], parts["neMultiplicity"]
    by_end = {
        2.6: (hadrons < 0.99) & (photons < 0.9) & (parts["chHEF"] > 0.01) & (charged > 0) & (charged + neutral > 1),
        2.7: (hadrons < 0.9) & (photons < 0.99),
        3.0: hadrons < 0.99,
        np.inf: (photons < 0.4) & (neutral > 1),
    }
    tight = np.select([np.abs(eta) <= end for end in by_end], list(by_end.values()), False)
    no_lepton = (np.abs(eta) > 2.7) | ((parts["muEF"] < 0.8) & (parts["chEmEF"] < 0.8))
    return (TIGHT * tight + LEPTON_VETO * (tight & no_lepton)).astype(np.int32)
