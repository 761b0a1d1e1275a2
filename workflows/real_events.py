"""CMS's events against a reference, as tables: the truth, or the event before pileup was added."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

import coffea_pu as pu
from coffea_pu.calibration.reconstruction import Reconstruction
from coffea_pu.physics import matching
from coffea_pu.physics.jets import Clustering, Jets
from coffea_pu.physics.regions import is_forward
from coffea_pu.record.particles import Array, Particles
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples
from coffea_pu.scoring.tables import Field
from coffea_pu.scoring.validation.reference import Outcome, Reference
from workflows import deepmet
from workflows.markdown import score_table

PUPPI = "PUPPI v18"
WIDE_RADIUS = 0.7
_LEAST_WIDE_PT = 20.0
_SOURCE = "real events"
_DIFFERENCES = ("forward", "fakes")
"""The scores that are compared by their difference, and not by a gain."""


@dataclass(frozen=True)
class Contest:
    """The methods of a table. The first model is the one that is judged."""

    models: Mapping[str, Any]
    deepmets: Mapping[str, deepmet.DeepMET] = field(default_factory=dict)

    @property
    def judged(self) -> str:
        return next(iter(self.models))

    def reconstructed(self, events: pu.Events) -> dict[str, Reconstruction]:
        """On stock PFNano, PUPPI gets `fromPV` and not an older verdict."""
        found = {name: Reconstruction.of_method(events, name, model, _SOURCE) for name, model in self.models.items()}
        return found | {PUPPI: Reconstruction.of_method(deepmet.with_from_pv(events), PUPPI, pu.Puppi(), _SOURCE)}

    def weights(self, events: pu.Events) -> dict[str, tuple[Array, Array]]:
        """Each method's for jets and for MET, flat."""
        return {name: (each.weights, each.met_weights) for name, each in self.reconstructed(events).items()}

    def deep_recoils(self, events: pu.Events) -> dict[str, Array]:
        """Minus each DeepMET."""
        if not self.deepmets:
            return {}
        inputs = deepmet.Inputs.of(events)
        return {name: -network.met(inputs) for name, network in self.deepmets.items()}


@dataclass(frozen=True)
class Target:
    """What the methods should find."""

    reference: Reference
    wide_jets: Jets
    """The central ones of R = 0.7."""

    @classmethod
    def of(cls, flat: Particles, weights: Array | None = None) -> Self:
        wide = Clustering(flat, weights).jets(WIDE_RADIUS, _LEAST_WIDE_PT)
        return cls(Reference.of(flat, weights), wide.take(np.flatnonzero(~is_forward(wide.eta))))


@dataclass(frozen=True)
class Measured:
    """What the methods found in some events. Those of several files or draws can be `joined`."""

    outcomes: Mapping[str, Outcome]
    deep_recoils: Mapping[str, Array]
    n_wide: Array
    wide_pt: Array
    wide_response: Mapping[str, Array]

    @classmethod
    def of(cls, contest: Contest, events: pu.Events, target: Target) -> Self:
        outcomes, responses, wide = {}, {}, target.wide_jets
        for name, found in contest.reconstructed(events).items():
            outcomes[name] = Outcome.of(found, target.reference)
            jets = found.jets(WIDE_RADIUS, 3.0).jets
            responses[name] = matching.response(wide, np.arange(len(wide.pt)), jets, matching.PARTNER_DELTA_R)
        return cls(outcomes, contest.deep_recoils(events), np.diff(wide.offsets), wide.pt, responses)

    def scores(self, events: Resamples, rescaled: bool, wide_edges: Sequence[float], per: int) -> paired.Samples:
        """Fakes are counted in `per` events."""
        found = {name: outcome.scores(events, rescaled) for name, outcome in self.outcomes.items()}
        jets = events[np.repeat(np.arange(len(self.n_wide)), self.n_wide)]
        for name, of_method in found.items():
            of_method["fakes"] *= per
            for low, high in zip(wide_edges, [*wide_edges[1:], math.inf], strict=True):
                inside = (self.wide_pt >= low) & (self.wide_pt < high)
                of_method[f"wide_{low:g}"] = jets[inside].resolution(self.wide_response[name][inside])

        rival = self.outcomes[PUPPI]

        def error(recoil: Array) -> Array:
            return replace(rival, recoil=recoil).recoil_scores(events, rescaled)["recoil"]

        best = partial(in_its_best_form, true=rival.reference_recoil, error=error)
        return found | {name: {"recoil": best([recoil])} for name, recoil in self.deep_recoils.items()}


def in_its_best_form(recoils: Iterable[Array], true: Array, error: Callable[[Array], Array]) -> Array:
    """The least error of a DeepMET's recoils, each as it is and less its mean offset in x and y.

    It has learned the offset of another year's detector. The choice is made on the scored events, in its favour.
    """
    forms = (form for recoil in recoils for form in (recoil, recoil - (recoil - true).mean(axis=0)))
    return min(map(error, forms), key=lambda samples: samples[0])


def judged_table(title: str, found: paired.Samples, judged: str, fields: Sequence[Field]) -> str:
    """Each method's scores and, in brackets, the judged one's gain over it, or its excess in a count."""
    stored = {}
    for name, theirs in found.items():
        values = {key: paired.estimate(samples) for key, samples in theirs.items()}
        for key in theirs.keys() & found[judged].keys() if name != judged else ():
            ours = found[judged][key]
            versus = paired.estimate(ours - theirs[key]) if key in _DIFFERENCES else paired.gain(ours, theirs[key])
            values[f"{key}_versus"] = versus
        stored[name] = paired.plain(values)

    def with_bracket(each: Field) -> Field:
        counted = each.key in _DIFFERENCES
        bracket = Field(
            "", f"{each.key}_versus", digits=each.digits if counted else 1, percent=not counted, signed=True
        )
        return replace(each, with_error=False, bracket=bracket)

    return score_table(f"{title} (gain of {judged} over it)", stored, map(with_bracket, fields))


def jet_fields(wide_edges: Sequence[float]) -> list[Field]:
    return [
        Field("Jet pT, R = 0.4", "jet_pt", digits=3),
        *(Field(f"R = {WIDE_RADIUS}, from {low:g} GeV", f"wide_{low:g}", digits=3) for low in wide_edges),
        Field("Forward jets found", "forward", digits=2),
        Field("Fakes", "fakes", digits=1),
    ]
