"""A calibration applied to a chunk's MET, with its variations and its significance. Momenta are rows of (px, py)."""

from dataclasses import dataclass
from functools import cached_property

import awkward as ak
import numpy as np

from coffea_pu.calibration.corrected import Corrected, Variations
from coffea_pu.calibration.stored import BY_RESPONSE, COMPOUND
from coffea_pu.physics import area
from coffea_pu.physics.composition import HF_HADRON, HF_PHOTON
from coffea_pu.physics.jets import Clustering
from coffea_pu.physics.met import missing
from coffea_pu.physics.prompt import is_prompt
from coffea_pu.record.particles import PHOTON, Array, Particles

TYPE_1_PT, TYPE_1_ETA, TYPE_1_EM_FRACTION = 15.0, 5.2, 0.9
"""CMS's choice of the jets that correct the MET."""
UNCLUSTERED = "MET_UnclusteredEnergy"


def prompt(flat: Particles, weights: Array, clustering: Clustering, radius: float) -> Array:
    """The weighted sum of the hard leptons and the lone hard photons."""
    return -missing(flat, weights * is_prompt(flat, weights, clustering, radius))


@dataclass(frozen=True)
class CalibratedMET:
    """Type 1 follows the corrections of the jets. The other form scales the hadronic recoil as a whole.

    That is for networks. Their weights are means, so a jet of doubtful origin keeps a part of its pT, and correcting
    it as a jet would restore the pileup.
    """

    raw: Array
    weights: Array
    corrected: Corrected
    form: str

    @cached_property
    def sum_et(self) -> Array:
        flat = self.corrected.events.flat
        return flat.total(flat.pt * self.weights)

    @cached_property
    def _counted(self) -> Array:
        """Which jets correct the MET: neither soft nor electromagnetic ones."""
        jets, parts = self.corrected.jets, self.corrected.composition
        electromagnetic = parts["chEmEF"] + parts["neEmEF"]
        hard = (1 - parts["muEF"]) * jets.pt > TYPE_1_PT
        if self.corrected.calibration.version == 1:  # whose noise was fitted with all of the forward calorimeter's jets
            return hard & (electromagnetic - parts["hfEmEF"] < TYPE_1_EM_FRACTION)
        return hard & (np.abs(jets.eta) < TYPE_1_ETA) & (electromagnetic < TYPE_1_EM_FRACTION)

    @cached_property
    def _share(self) -> Array:
        """How much of each jet corrects the MET. Its muons never do."""
        return self._counted * (1 - self.corrected.composition["muEF"])

    def _change_since(self, level: str) -> Array:
        jets = self.corrected.jets
        return jets.vector_sum(self._share * (jets.pt - self.corrected.pt_after(level)))

    @cached_property
    def _recoil_and_factor(self) -> tuple[Array, Array]:
        events, found = self.corrected.events, self.corrected.found
        recoil = -self.raw - prompt(events.flat, self.weights, found.clustering, found.radius)
        return recoil, self.corrected.calibration.evaluate(
            f"{BY_RESPONSE}Factor", np.hypot(*recoil.T), area.rho(events)
        )

    @cached_property
    def before_shift(self) -> Array:
        """Without the correction of the modulation in φ."""
        if self.form == BY_RESPONSE:
            recoil, factor = self._recoil_and_factor
            residual = self._change_since(COMPOUND) if self.corrected.data else 0
            return self.raw - (factor[:, None] - 1) * recoil - residual
        # The pileup's offset is the same in all directions, so it stays in.
        return self.raw - self._change_since("L1RC" if self.corrected.calibration.version == 1 else "L1FastJet")

    @cached_property
    def nominal(self) -> Array:
        calibration, data = self.corrected.calibration, self.corrected.data
        if not calibration.about["met"][self.form].get("shift"):
            return self.before_shift
        vertices = self.corrected.events.n_vertices
        shift = [calibration.evaluate(f"{self.form}Shift", component, vertices, data=data) for component in "xy"]
        return self.before_shift - np.stack(shift, axis=1)

    @cached_property
    def variations(self) -> Variations:
        """As in coffea's factory, a jet's variation takes its uncorrected muons along."""
        jets = self.corrected.jets
        moved = self._share * jets.pt + self._counted * self.corrected.composition["muEF"] * self.corrected.found.raw.pt
        found = {}
        for source, ways in self.corrected.variations.items():
            pt = moved * self.corrected.nominal_smearing if source == "JER" else moved  # which JER's factors undo
            found[source] = {way: self.nominal - jets.vector_sum(pt * (factor - 1)) for way, factor in ways.items()}
        if self.corrected.calibration.version > 1:
            found[UNCLUSTERED] = {"up": self.nominal + self.unclustered, "down": self.nominal - self.unclustered}
        return found

    @cached_property
    def unclustered(self) -> Array:
        """How the MET moves when each particle outside the jets above 15 GeV rises by its resolution."""
        flat, found = self.corrected.events.flat, self.corrected.found
        outside = flat.pt * self.weights > 0
        outside[ak.flatten(found.constituents.particle[found.jets.pt > TYPE_1_PT]).to_numpy()] = False
        index = np.flatnonzero(outside)
        code = flat.pdg_id[index]
        species = {"charged": flat.charge[index] != 0, "photon": code == PHOTON}
        species["forward"] = (code == HF_HADRON) | (code == HF_PHOTON)
        number = np.select(list(species.values()), range(len(species)), len(species))
        rise = np.zeros(len(flat.pt), np.float32)
        for place, name in enumerate([*species, "hadron"]):
            these = index[number == place]
            if len(these):
                pt, eta = (column[these].astype(np.float64) for column in (flat.pt, flat.eta))
                rise[these] = self.corrected.calibration.evaluate("UnclusteredEnergy", name, pt, eta)
        factor = self._recoil_and_factor[1][:, None] if self.form == BY_RESPONSE else 1
        return factor * missing(flat, rise * self.weights)

    def principal_axes(self, met: Array) -> tuple[Array, Array]:
        """On the two principal axes of the covariance that each event's jets give: their variance, and `met`."""
        variances, axes = self._jets_covariance
        return np.maximum(variances, 0), np.einsum("ni,nij->nj", met, axes)

    @cached_property
    def _jets_covariance(self) -> tuple[Array, Array]:
        corrected, jets = self.corrected, self.corrected.jets
        variance = (
            self._share * jets.pt * corrected.resolution * (corrected.scale_factor() if corrected.data else 1)
        ) ** 2
        rows = [jets.vector_sum(variance * direction(jets.phi)) for direction in (np.cos, np.sin)]
        return np.linalg.eigh(np.stack(rows, axis=1))

    def significance(self, met: Array) -> Array:
        """METᵀ V⁻¹ MET, which follows χ² with two degrees of freedom where nothing invisible was made."""
        variances, components = self.principal_axes(met)
        noise = self.corrected.calibration.about["met"][self.form]["noise"]
        isotropic = noise["constant"] + noise["rho"] * area.rho(self.corrected.events) + noise["sum_et"] * self.sum_et
        return (components**2 / (noise["jets"] * variances + isotropic[:, None])).sum(axis=1)
