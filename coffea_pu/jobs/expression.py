"""A selection typed on the command line."""

import ast
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

import awkward as ak
import numpy as np

from coffea_pu.errors import UserError
from coffea_pu.io.branches import NanoColumns

_FUNCTIONS = {"abs": abs, "ak": ak, "np": np}


def _branch(columns: NanoColumns, name: str) -> ak.Array | None:
    if name in columns:
        return columns[name]
    if name.startswith("n") and (pt := f"{name[1:]}_pt") in columns and columns[pt].ndim == 2:
        return ak.num(columns[pt])  # `nMuon`, which MiniAOD has no branch for
    return None


@dataclass(frozen=True)
class Expression:
    """A Python expression of branches under NanoAOD's names, such as `HLT_IsoMu24 & (PV_npvsGood > 10)`."""

    text: str

    def __post_init__(self) -> None:
        try:
            tree = ast.parse(self.text.strip(), mode="eval")
        except SyntaxError as error:
            raise UserError(f"Cannot parse the selection {self.text!r}: {error.msg}") from error
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare):
                # `a & b > 1` means `(a & b) > 1`, which is silently false. Brackets make the comparison longer.
                first, last = node.left, node.comparators[-1]
                bare = [first] * (first.col_offset == node.col_offset) + [last] * (
                    last.end_col_offset == node.end_col_offset
                )
                if any(isinstance(side, ast.BinOp) and isinstance(side.op, ast.BitAnd | ast.BitOr) for side in bare):
                    raise UserError(f"In the selection {self.text!r}, put each comparison in brackets: a & (b > 1)")

    def __call__(self, events: ak.Array) -> Any:
        code, columns = compile(self.text.strip(), "<selection>", "eval"), NanoColumns(events)
        if not len(events):  # which know the name of no trigger
            return np.zeros(0, bool)
        branches = {name: values for name in code.co_names if (values := _branch(columns, name)) is not None}
        try:
            return eval(code, _FUNCTIONS | branches)
        except UserError:
            raise
        except NameError as error:
            close = get_close_matches(error.name or "", columns.names_like(error.name or ""))
            advice = f"The nearest are {', '.join(close)}." if close else "Name branches of the file."
            raise UserError(
                f"{columns.source}: the selection {self.text!r} failed: the file has no {error.name}. {advice}"
            ) from error
        except Exception as error:
            raise UserError(
                f"{columns.source}: the selection {self.text!r} failed ({str(error).strip().splitlines()[0]}). "
                "Name branches of the file, and join bracketed conditions with & and |."
            ) from error
