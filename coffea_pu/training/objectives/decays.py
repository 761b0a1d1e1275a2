"""Masked tracks that look like real neutrals.

Most neutral particles are photons from π⁰ → γγ: softer than their parent, and in pairs. A masked track is neither,
so a network that learns from such tracks underrates the photons of jets. By isospin, though, charged and neutral
pions are made alike. So a masked charged pion is decayed as a π⁰ would be, and its photons inherit its label.
"""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn import functional

from coffea_pu.nn.network import Network
from coffea_pu.record.events import Events
from coffea_pu.record.labels import LV, UNLABELLED
from coffea_pu.record.particles import PHOTON, Array, is_lepton, wrap_phi
from coffea_pu.training.inputs import batch_and_queries, every_weight, pt_weighted
from coffea_pu.training.objectives.cones import jet_errors
from coffea_pu.training.objectives.masking import Labelled
from coffea_pu.training.recipe import Recipe

PION, KAON, PION_MASS = 211, 321, 0.135
PION_SHARE = 0.75


def hadrons(events: Events, share: float, rng: np.random.Generator) -> Array:
    """A random share of the labelled tracks. Leptons stay out: no neutral hadron is made as they are."""
    lepton = is_lepton(events.flat.pdg_id)
    return (events.label != UNLABELLED) & ~lepton & (rng.random(len(lepton), np.float32) < share)


def decayed(events: Events, recipe: Recipe, rng: np.random.Generator) -> Labelled:
    """Mask some tracks: pions become photon pairs, and the others neutral hadrons."""
    chosen = hadrons(events, recipe.decayed_share, rng)
    pions = chosen & (np.abs(events.flat.pdg_id) == PION)
    if not (np.abs(events.flat.pdg_id) == KAON).any():  # a real detector calls every charged hadron a pion
        pions &= rng.random(len(pions)) < PION_SHARE
    # A masked particle is lost, as a real one would be, if it is softer than every real neutral of its event.
    threshold = np.full(len(events), np.inf, np.float32)
    neutral = events.unlabelled & (events.flat.charge == 0)
    np.minimum.at(threshold, events.flat.event[neutral], events.flat.pt[neutral])

    masked, place = events.masked(chosen), np.concatenate([[0], np.cumsum(1 + pions)])
    parent = np.repeat(np.arange(len(pions)), 1 + pions)
    flat, first = masked.flat.take(parent, place[events.flat.offsets]), place[:-1][pions]
    # An isotropic decay shares the momentum evenly at random. The opening angle is that of a fast parent.
    share, turn = rng.uniform(0.02, 0.98, len(first)), rng.uniform(0, 2 * np.pi, len(first))
    opening = np.minimum(PION_MASS / flat.pt[first] / np.sqrt(share * (1 - share)), 1)
    for photon, part, lever in ((first, share, 1 - share), (first + 1, 1 - share, -share)):
        flat.pt[photon] *= part
        flat.eta[photon] += lever * opening * np.cos(turn)
        flat.phi[photon] = wrap_phi(flat.phi[photon] + lever * opening * np.sin(turn))
        flat.pdg_id[photon] = PHOTON
    flat.pt[chosen[parent] & (flat.pt < threshold[flat.event])] = 0

    # Where there are loose tracks, some firm ones are made loose: they lose their label, and keep their charge and dz.
    has_loose = events.flat.total(events.unlabelled & (events.flat.charge != 0)) > 0
    loosened = hadrons(masked, recipe.loosened_share, rng) & events.flat.spread(has_loose)
    label = np.where(loosened, np.int8(UNLABELLED), masked.label)[parent]
    particles = np.flatnonzero((chosen | loosened)[parent] & (flat.pt > 0))
    return Labelled(replace(masked, flat=flat, label=label), particles, events.label[parent[particles]] == LV)


@dataclass(frozen=True)
class Decays:
    """Cross-entropy on those particles, weighted by pT; and the errors that their weights make in jets' pT and mass.

    The probability is the best weight for a sum, but not for a mass.
    """

    network: Network
    recipe: Recipe

    def __call__(self, events: Events, rng: np.random.Generator) -> Tensor | None:
        events, particles, labels = decayed(events, self.recipe, rng)
        if not len(particles):
            return None
        batch, queries = batch_and_queries(self.network, events)
        unlabelled = queries.cpu().numpy()
        stages, place = self.network.stages(batch, queries), queries.new_tensor(np.searchsorted(unlabelled, particles))
        targets = batch.pt.new_tensor(labels)
        first, last = (
            functional.binary_cross_entropy_with_logits(logits[place], targets, reduction="none")
            for logits in (stages.first, stages.logits)
        )
        entropy = pt_weighted(last + self.recipe.first_round * first, events.flat.pt[particles])

        # The jets that the labels give, against those that the weights give. Real neutrals are the same in both.
        true, predicted = (
            every_weight(batch, queries, stages.weights.detach().index_copy(0, place.long(), values))
            for values in (targets, stages.weights[place])
        )
        terms = (self.recipe.masked_jet_pt, self.recipe.masked_jet_mass)
        return entropy + jet_errors(events.flat, predicted, true, terms)
