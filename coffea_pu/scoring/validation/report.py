"""What `validate` found, as tables and a summary."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from coffea_pu.scoring.paired import Stored
from coffea_pu.scoring.tables import Rows, html_table, text_table
from coffea_pu.scoring.validation import comparison
from coffea_pu.scoring.validation.comparison import Comparison
from coffea_pu.scoring.validation.survey import Survey
from coffea_pu.scoring.validation.tail import Listed


@dataclass(frozen=True)
class Sample:
    name: str
    simulated: bool | None
    """None where nothing tells."""
    comparison: Comparison
    cutflow: dict[str, int]
    notes: list[str]
    survey: Survey = field(default_factory=dict)
    tail: list[Listed] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class Validation:
    """The result of `validate`. It prints as its tables."""

    samples: Sequence[Sample]
    methods: Mapping[str, str]
    account: Mapping[str, Any] = field(default_factory=dict)
    """The events that were processed and selected, and what was `skipped`."""

    @cached_property
    def scores(self) -> dict[str, Stored]:
        """By sample and method: each score, its paired gain over the rival, and their errors."""
        rival = "puppi" if "puppi" in self.methods else [*self.methods][-1]
        found = {sample.name: sample.comparison.samples for sample in self.samples}
        return {name: comparison.stored(of, [(method, rival) for method in of]) for name, of in found.items()}

    @cached_property
    def summary(self) -> dict[str, Any]:
        samples = {
            sample.name: {
                "simulated": sample.simulated,
                "cutflow": sample.cutflow,
                "counts": sample.comparison.counts,
                "notes": list(self._notes(sample)),
                "scores": self.scores[sample.name],
                "met_tail": sample.tail,
            }
            for sample in self.samples
        }
        return {"methods": self.methods, "samples": samples, **self.account}

    def table(self, sample: Sample) -> Rows:
        return comparison.table(sample.name, self.scores[sample.name])

    def _notes(self, sample: Sample) -> Iterator[str]:
        yield from sample.comparison.notes(self.scores[sample.name])
        yield from sample.notes
        if sample.comparison.embedding is not None:
            yield sample.comparison.embedding.note

    def __repr__(self) -> str:
        return "\n\n".join("\n".join([text_table(self.table(each)), *self._notes(each)]) for each in self.samples)

    def _repr_html_(self) -> str:
        return "".join(html_table(self.table(sample)) for sample in self.samples)
