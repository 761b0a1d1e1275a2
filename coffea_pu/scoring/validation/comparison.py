"""Methods compared on one sample: its scores, as they are stored and printed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from coffea_pu.physics.balanced import HARD_Z
from coffea_pu.record.particles import Array
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import MIN_ENTRIES, Resamples, Samples, Stored, effective
from coffea_pu.scoring.tables import Field, Rows, Scores, by_column, gain_field
from coffea_pu.scoring.validation.balance import TAIL, Imbalance
from coffea_pu.scoring.validation.embedding import Embedding
from coffea_pu.scoring.validation.event_weights import EventWeights

_BALANCED = "Z and dijet events"
_EMBEDDED = "embedded events"

FIELDS = (
    Field("AUC on masked tracks", "track_auc", digits=3),
    Field("All Z: recoil error [GeV]", "z_recoil_error", digits=1),
    Field(f"Z above {HARD_Z:g} GeV: recoil response", "z_recoil_response", digits=3),
    Field(f"Z above {HARD_Z:g} GeV: parallel resolution [GeV]", "z_recoil_parallel", digits=1),
    Field(f"Z above {HARD_Z:g} GeV: perpendicular resolution [GeV]", "z_recoil_perpendicular", digits=1),
    Field("Dijets: pT asymmetry", "dijet_asymmetry", digits=3),
    Field("Z and dijets: MET width, at the method's scale [GeV]", "met_width", digits=1),
    Field(f"Z and dijets: share with MET above {TAIL:g} GeV", "met_tail", digits=3),
    Field("Embedding: recoil error of Z, against its muons [GeV]", "embedded_z_recoil", digits=1),
    Field("Embedding: recoil error [GeV]", "embedded_recoil", digits=1),
    Field("Embedding: recoil response", "embedded_recoil_response", digits=3),
    Field("Embedding: jet pT resolution", "embedded_jet_pt", digits=3),
    Field("Embedding: jet mass resolution", "embedded_jet_mass", digits=3),
    Field("Embedding: jet pT response", "embedded_jet_response", digits=3),
    Field("Embedding: forward jets found", "embedded_forward", digits=2),
    Field("Embedding: fakes per event", "embedded_fakes", digits=3),
)
COMPARED = (
    "z_recoil_error",
    "z_recoil_parallel",
    "z_recoil_perpendicular",
    "embedded_z_recoil",
    "embedded_recoil",
    "embedded_jet_pt",
    "embedded_jet_mass",
)
"""The scores that have a gain: lower is better, whatever a method's scale and however much pileup it keeps."""


@dataclass(frozen=True)
class Comparison:
    imbalance: Imbalance
    embedding: Embedding | None = None

    @cached_property
    def _weights(self) -> dict[str, EventWeights]:
        found = {_BALANCED: EventWeights.of(self.imbalance.weight)}
        if self.embedding is not None:
            found[_EMBEDDED] = EventWeights.of(self.embedding.weight)
        return found

    @cached_property
    def balanced(self) -> Resamples:
        return Resamples.of(self._weights[_BALANCED].used)

    @cached_property
    def embedded(self) -> Resamples:
        return Resamples.of(self._weights[_EMBEDDED].used)

    @cached_property
    def samples(self) -> Samples:
        found = {name: self.imbalance.scores(name, self.balanced) for name in self.imbalance.methods}
        if self.embedding is not None:
            for name in self.embedding.outcomes:
                scores = self.embedding.scores(name, self.embedded)
                found[name] |= {f"embedded_{score}": samples for score, samples in scores.items()}
        return found

    @property
    def _behind_scores(self) -> dict[str, Array]:
        """The weights of the events that the scores rest on."""
        rows, weight = self.imbalance, self._weights[_BALANCED].used
        found = {
            "Z": weight[~rows.dijet],
            f"Z above {HARD_Z:g} GeV": weight[rows.z_pt > HARD_Z],
            "dijets": weight[rows.dijet],
        }
        if self.embedding is not None:
            found["embedded"] = self._weights[_EMBEDDED].used
            found["embedded Z"] = found["embedded"][self.embedding.is_z]
        return found

    @property
    def counts(self) -> dict[str, int]:
        return {name: len(weight) for name, weight in self._behind_scores.items()}

    def notes(self, scores: Stored) -> Iterator[str]:
        """What the scores rest on, which of them the events cannot support, and why."""
        behind = self._behind_scores
        unequal = {name for name, weight in behind.items() if paired.unequal(effective(weight), len(weight))}
        counts = (
            f"{len(weight)} {name}" + (f" ({effective(weight):.1f} effective)" if name in unequal else "")
            for name, weight in behind.items()
        )
        text = f"Events behind these scores: {', '.join(counts)}."
        if unequal:
            text += " Their weights differ, so they count as (Σw)² / Σw² effective events."
        if lacking := _lacking(scores, self.embedding is not None):
            events = "effective events" if unequal else "events"
            text += f" Left out, for having under {MIN_ENTRIES} {events} or jets: {'; '.join(lacking)}."
        yield text
        yield from filter(None, (weights.note(events) for events, weights in self._weights.items()))


def stored(samples: Samples, pairs: Sequence[tuple[str, str]]) -> Stored:
    """With the gain of the first of each pair of methods over the second."""
    return paired.stored(samples, pairs, COMPARED)


def table(title: str, scores: Scores, further: Iterable[Field] = ()) -> Rows:
    """One column a method, with each score's gains under it."""
    fields = []
    for field in FIELDS:
        fields.append(field)
        fields += [gain_field(f"  gain over {rival}", paired.gain_key(field.key, rival)) for rival in scores]
    return by_column(title, scores, [*fields, *further])


def _lacking(scores: Stored, embedded: bool) -> list[str]:
    """The titles of the scores that no method has; or, for a whole group of them, the group's."""
    possible = [field for field in FIELDS if field.key != "track_auc"]
    possible = [field for field in possible if embedded or not field.key.startswith("embedded")]
    given = {key for found in scores.values() for key in found}
    lacking: list[str] = []
    for part, grouped in groupby(possible, lambda field: field.title.partition(":")[0]):
        fields = list(grouped)
        titles = [field.title.partition(" [")[0] for field in fields if field.key not in given]
        lacking += [part] if len(titles) == len(fields) else titles
    return lacking
