"""The soft-drop mass and N-subjettiness, from FastJet contrib, with CMS's settings."""

import fastjet
import numpy as np

from coffea_pu.physics.jets import Constituents
from coffea_pu.record.particles import Array

Z_CUT, SOFT_DROP_BETA, TAU_BETA = 0.1, 0.0, 1.0
FIELDS = ("msoftdrop", "tau1", "tau2", "tau3")


def substructure(constituents: Constituents, radius: float) -> dict[str, Array]:
    """`FIELDS` for each jet. τN is the normalised measure about one-pass kt axes, with R₀ the jet's radius."""
    if not len(constituents.vectors):
        return dict.fromkeys(FIELDS, np.empty(0))
    # Each jet goes in as an event, with a radius that joins all of it.
    definition = fastjet.JetDefinition(fastjet.cambridge_algorithm, 4 * radius)
    sequence = fastjet.ClusterSequence(constituents.vectors, definition)
    groomed = sequence.exclusive_jets_softdrop_grooming(beta=SOFT_DROP_BETA, symmetry_cut=Z_CUT, R0=radius)
    taus = sequence.njettiness(njets=[1, 2, 3], beta=TAU_BETA, R0=radius).to_numpy()
    return dict(zip(FIELDS, (np.maximum(groomed.msoftdrop.to_numpy(), 0), *taus.T.copy()), strict=True))
