"""Methods compared on one sample: its scores, as they are stored and printed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from coffea_pu.physics.balanced import HARD_Z
from coffea_pu.scoring import paired
from coffea_pu.scoring.paired import Resamples, Samples, Stored
from coffea_pu.scoring.tables import Rows
from coffea_pu.scoring.validation.balance import TAIL, Imbalance
from coffea_pu.scoring.validation.embedding import Embedding


class Score(NamedTuple):
    title: str
    digits: int
    compared: bool = False
    """Whether lower is better, whatever a method's scale and however much pileup it keeps. Only then has it a gain."""


SCORES = {
    "track_auc": Score("AUC on masked tracks", 3),
    "z_recoil_response": Score(f"Z above {HARD_Z:g} GeV: recoil response", 3),
    "z_recoil_parallel": Score(f"Z above {HARD_Z:g} GeV: parallel resolution [GeV]", 1, True),
    "z_recoil_perpendicular": Score(f"Z above {HARD_Z:g} GeV: perpendicular resolution [GeV]", 1, True),
    "dijet_asymmetry": Score("Dijets: pT asymmetry", 3),
    "met_width": Score("Z and dijets: MET width, at the method's scale [GeV]", 1),
    "met_tail": Score(f"Z and dijets: share with MET above {TAIL:g} GeV", 3),
    "embedded_recoil": Score("Embedding: recoil error [GeV]", 1, True),
    "embedded_recoil_response": Score("Embedding: recoil response", 3),
    "embedded_jet_pt": Score("Embedding: jet pT resolution", 3, True),
    "embedded_jet_mass": Score("Embedding: jet mass resolution", 3, True),
    "embedded_jet_response": Score("Embedding: jet pT response", 3),
    "embedded_forward": Score("Embedding: forward jets found", 2),
    "embedded_fakes": Score("Embedding: fakes per event", 3),
}


@dataclass(frozen=True)
class Comparison:
    imbalance: Imbalance
    embedding: Embedding | None = None

    @cached_property
    def balanced(self) -> Resamples:
        return Resamples.of(self.imbalance.weight)

    @cached_property
    def samples(self) -> Samples:
        found = {name: self.imbalance.scores(name, self.balanced) for name in self.imbalance.hadronic_met}
        if self.embedding is not None:
            events = Resamples.of(self.embedding.weight)
            for name, outcome in self.embedding.outcomes.items():
                found[name] |= {f"embedded_{score}": samples for score, samples in outcome.scores(events).items()}
        return found

    @property
    def counts(self) -> dict[str, int]:
        """What the scores rest on."""
        rows = self.imbalance
        found = {
            "Z": (~rows.dijet).sum(),
            f"Z above {HARD_Z:g} GeV": (rows.z_pt > HARD_Z).sum(),
            "dijets": rows.dijet.sum(),
        }
        found |= {} if self.embedding is None else {"embedded": len(self.embedding.weight)}
        return {name: int(count) for name, count in found.items()}


def stored(samples: Samples, pairs: Sequence[tuple[str, str]]) -> Stored:
    """With the gain of the first of each pair of methods over the second."""
    return paired.stored(samples, pairs, [key for key, score in SCORES.items() if score.compared])


def table(title: str, scores: Stored) -> Rows:
    """One column a method. A row that no method has is left out."""

    def cells(key: str, form: str, factor: float = 1.0) -> list[str]:
        pairs = ((found.get(key), found.get(f"{key}_error", 0.0)) for found in scores.values())
        return ["–" if value is None else form.format(factor * value, factor * error) for value, error in pairs]

    rows = [[title, *scores]]
    for key, (name, digits, _) in SCORES.items():
        rows.append([name, *cells(key, f"{{:.{digits}f}} ± {{:.{digits}f}}")])
        rows += [[f"  gain over {r}", *cells(f"{key}_gain_over_{r}", "{:+.1f} ± {:.1f}%", 100)] for r in scores]
    return [row for row in rows if set(row[1:]) != {"–"}]


def left_out(scores: Stored, counts: Mapping[str, int]) -> str:
    """What the scores rest on, and which of them the events cannot support."""
    text = "Events behind these scores: " + ", ".join(f"{count} {name}" for name, count in counts.items()) + "."
    possible = [key for key in SCORES if key != "track_auc" and ("embedded" in counts or "embedded" not in key)]
    lacking = []
    for part, keys in groupby(possible, lambda key: SCORES[key].title.partition(":")[0]):
        found = {SCORES[key].title.partition(" [")[0]: any(key in of for of in scores.values()) for key in keys}
        lacking += [title for title, there in found.items() if not there] if any(found.values()) else [part]
    if lacking:
        text += f" Left out, for having under {paired.MIN_ENTRIES} events or jets: {'; '.join(lacking)}."
    return text
