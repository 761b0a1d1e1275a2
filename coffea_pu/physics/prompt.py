"""The particles whose scale is right as it is, unlike that of the hadronic recoil."""

import numpy as np

from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.record.particles import PHOTON, Array, Particles, is_lepton

LEPTON_PT = 10.0
LONE_SHARE = 0.7
"""Of a jet's pT in one lepton or photon, which makes it no hadronic jet."""
_PHOTON_PT = 20.0


def is_prompt(flat: Particles, weights: Array, clustering: Clustering, radius: float) -> Array:
    """Per particle: whether it is a hard lepton or a lone hard photon, by its weighted pT."""
    pt = flat.pt * weights
    found = (pt > LEPTON_PT) & is_lepton(flat.pdg_id)
    index = np.flatnonzero((pt > _PHOTON_PT) & (flat.pdg_id == PHOTON))
    index = index[np.lexsort((-flat.pt[index], flat.event[index]))]  # the order that `of_particles` gives them
    jets = clustering.jets(radius, LEPTON_PT)
    nearest = matching.nearest(Jets.of_particles(flat, index), np.arange(len(index)), jets, radius)
    found[index] = pt[index] > LONE_SHARE * np.append(jets.pt, 0)[nearest]
    return found
