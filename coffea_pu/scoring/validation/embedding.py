"""The embedding test: lay pileup events on an event, and see how far its jets and recoil move."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.methods.calling import Method
from coffea_pu.methods.chs import CHS
from coffea_pu.methods.stored_puppi import StoredPuppi
from coffea_pu.physics import balanced, leptons
from coffea_pu.physics.mixing import mix
from coffea_pu.record.events import Events
from coffea_pu.record.particles import Array
from coffea_pu.record.store import Store
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.recoil import error_at_equal_response
from coffea_pu.scoring.validation.pileup_pool import PileupPool
from coffea_pu.scoring.validation.reference import Outcome, Reference
from coffea_pu.scoring.validation.rows import joined

FEW_VERTICES = 15
_BATCH, _SOURCE = 100, "the embedded events"


@dataclass(frozen=True)
class Embedding:
    weight: Array
    outcomes: Mapping[str, Outcome]
    against_chs: bool
    """With few vertices, the events' own CHS jets and recoil are near the truth."""
    vertices: Array
    """Each event's, before and after."""
    z: Array
    """Each event's Z(μμ) as a row of (px, py), or zeros."""

    @property
    def is_z(self) -> Array:
        return np.hypot(*self.z.T) > 0

    def scores(self, method: str, events: Resamples) -> dict[str, Array]:
        """A Z's muons give a true reference, whatever pileup the event had before."""
        outcome, is_z = self.outcomes[method], self.is_z
        z_recoil = error_at_equal_response(outcome.recoil[is_z], -self.z[is_z], events[is_z])
        return outcome.scores(events) | {"z_recoil": z_recoil}

    @property
    def note(self) -> str:
        start = "Embedding takes the events from {:.0f} vertices to {:.0f}. ".format(*self.vertices.mean(axis=0))
        if self.against_chs:
            return start + "The reference is their own CHS jets and recoil from before."
        return start + (
            "With so many there is no neutral reference, so each method is set against itself: "
            "the scores show how stable it is, and not how right."
        )

    @classmethod
    def of(cls, store: Store, rows: Array, pool: PileupPool, methods: Mapping[str, Method]) -> Self:
        """Stored weights take no part: they know nothing of what is added."""
        methods = {name: method for name, method in methods.items() if not isinstance(method, StoredPuppi)}

        def reconstructed(events: Events) -> dict[str, Reconstruction]:
            return {name: Reconstruction.of_method(events, name, method, _SOURCE) for name, method in methods.items()}

        rng = np.random.default_rng(0)
        parts, weights, vertices, z = [], [], [], []
        against_chs = bool(store.vertices[rows].mean() <= FEW_VERTICES)
        for events in store.whole(rows, _BATCH):
            z.append(balanced.z_momentum(events))
            events = leptons.without_isolated(events)  # as jets, they would flatter every method
            counts = np.full(len(events), pool.added)
            mixed = mix(events, pool.draw(counts, rng), counts, rng).events
            if against_chs:
                references = dict.fromkeys(methods, Reference.of(events.flat, events.flat_weights(CHS()(events))))
            else:
                references = {name: Reference.of_method(each) for name, each in reconstructed(events).items()}
            parts.append({name: Outcome.of(each, references[name]) for name, each in reconstructed(mixed).items()})
            weights.append(events.weight)
            vertices.append(np.stack([events.n_vertices, mixed.n_vertices], 1))
        return cls(joined(weights), joined(parts), against_chs, joined(vertices), joined(z))
