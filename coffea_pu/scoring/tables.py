"""The one builder of tables of scores, and their forms as text and as HTML."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from coffea_pu.scoring.paired import gain_key

Rows = list[list[str]]
"""The first holds the headings."""
Scores = Mapping[str, Mapping[str, Any]]
"""By method or sample: each score with `<key>_error` beside it, or a text that is shown as it is."""

MISSING = "–"
_DIGITS_FROM_ERROR = {3: 0, 0.3: 1, 0.03: 2, 0.001: 3}


@dataclass(frozen=True)
class Field:
    """One score of a table, and how it is written.

    Example:
        >>> Field("Gain", "gain", percent=True, signed=True, digits=1).cell({"gain": 0.165, "gain_error": 0.049})
        '+16.5 ± 4.9%'
    """

    title: str
    key: str
    _: KW_ONLY
    digits: int | None = None
    """By default, as many as the error allows."""
    percent: bool = False
    signed: bool = False
    with_error: bool = True
    bracket: Field | None = None
    """What follows in brackets, where it is known."""

    def cell(self, scores: Mapping[str, Any]) -> str:
        if self.key not in scores:
            return MISSING
        if isinstance(scores[self.key], str):
            return scores[self.key]
        scale = 100 if self.percent else 1
        error = scale * scores.get(f"{self.key}_error", 0.0)
        digits = _digits(error) if self.digits is None else self.digits
        text = f"{scale * scores[self.key]:{'+' if self.signed else ''}.{digits}f}"
        if self.with_error and error:  # entries that all agree give no estimate of it
            text += f" ± {error:.{digits}f}"
        if self.percent:
            text += "%"
        if self.bracket is not None and self.bracket.key in scores:
            text += f" ({self.bracket.cell(scores)})"
        return text


def _digits(error: float) -> int:
    return next((digits for least, digits in _DIGITS_FROM_ERROR.items() if error >= least), 4 if error else 3)


def gain_field(title: str, key: str) -> Field:
    return Field(title, key, digits=1, percent=True, signed=True)


def with_gain(title: str, key: str, rival: str, digits: int, gain_in: str | None = None) -> Field:
    """A score and, in brackets, its gain over the rival. `gain_in` names that gain, if `key` does not."""
    return Field(title, key, digits=digits, with_error=False, bracket=gain_field("", gain_key(gain_in or key, rival)))


def by_column(title: str, scores: Scores, fields: Iterable[Field]) -> Rows:
    """One column for each name in `scores`, and one row a field. A field that none has is left out."""
    shown = (field for field in fields if any(field.key in found for found in scores.values()))
    return [[title, *scores], *([field.title, *map(field.cell, scores.values())] for field in shown)]


def by_row(title: str, scores: Scores, fields: Iterable[Field]) -> Rows:
    """The same, with one row for each name."""
    return [list(row) for row in zip(*by_column(title, scores, fields), strict=True)]


def text_table(table: Rows) -> str:
    table = [list(map(printable, row)) for row in table]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    spaced = [width + 3 for width in widths]
    return "\n".join(
        title.ljust(first) + "".join(map(str.rjust, cells, spaced, strict=True)) for title, *cells in table
    )


def printable(text: str) -> str:
    """Users' text with control characters spelled out, so that it cannot steer a terminal."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def html_table(table: Rows) -> str:
    def line(row: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row) + "</tr>"

    return f"<table>{line(table[0], 'th')}{''.join(line(row, 'td') for row in table[1:])}</table>"
