"""Tables for the docs."""

from collections.abc import Iterable, Sequence

from coffea_pu.scoring.tables import Field, Scores, by_row, with_gain
from coffea_pu.scoring.tuning import OBSERVABLES


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def score_table(title: str, scores: Scores, fields: Iterable[Field]) -> str:
    """One row for each name in `scores`."""
    header, *rows = ([cell.replace("|", r"\|") for cell in row] for row in by_row(title, scores, fields))
    return table(header, rows)


def bias_field(observable: str) -> Field:
    title = f"{OBSERVABLES[observable]} bias"
    return Field(title, f"{observable}_bias", digits=1, percent=True, signed=True, with_error=False)


def resolution_table(title: str, scores: Scores, rival: str) -> str:
    """Each observable's resolution with its gain over the rival, and the biases of MET and jet pT."""
    fields = [with_gain(name, f"{key}_resolution", rival, digits=4, gain_in=key) for key, name in OBSERVABLES.items()]
    return score_table(title, scores, [*fields, bias_field("met"), bias_field("jet_pt")])
