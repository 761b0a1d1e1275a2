"""How the collections reach coffea, which reads nothing but branches.

Each product has a branch `present`, of one byte an event. uproot is taught to read that as the product's collections.
The buffers of those are virtual, so a member is read and decoded only when a field that needs it is touched.
"""

import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import awkward as ak
import numpy as np
from uproot.interpretation.custom import CustomInterpretation
from uproot.interpretation.identify import register_interpretation

from coffea_pu.credentials import public_address
from coffea_pu.errors import InputError
from coffea_pu.formats.miniaod import triggers
from coffea_pu.formats.miniaod.products import Product, decoding
from coffea_pu.formats.miniaod.streamers import Streamers
from coffea_pu.formats.miniaod.tables import TABLES, Field, Table
from coffea_pu.io.branches import TreeColumns
from coffea_pu.record.particles import Array

PRESENT = ".present"
_PRODUCTS = re.compile(f"({'|'.join(TABLES)})[^.]*{re.escape(PRESENT)}$")


class _OfPresent(CustomInterpretation):
    def __init__(self, branch: Any, context: Any, simplify: bool) -> None:
        super().__init__(branch, context, simplify)
        self.branch = branch

    @property
    def typename(self) -> str:
        return "bool"

    @property
    def source(self) -> str:
        return public_address(str(self.branch.file.file_path))

    def basket_array(self, data: Any, *arguments: Any, **options: Any) -> Array:
        return np.asarray(data) != 0


class Collections(_OfPresent):
    """A record of the collections that one product gives."""

    _last: Product | None = None

    @classmethod
    def match_branch(cls, branch: Any, context: Any, simplify: bool) -> bool:
        return _PRODUCTS.match(branch.name) is not None

    @cached_property
    def tables(self) -> Mapping[str, Table | Field]:
        start = self.branch.name.partition("__")[0]
        return TABLES[f"{start}__"](Streamers(self.branch.file.streamers))

    def awkward_form(self, *arguments: Any, **options: Any) -> Any:
        return ak.forms.RecordForm([_form(name, table) for name, table in self.tables.items()], list(self.tables))

    def _product(self, start: int, stop: int) -> Product:
        """The fields of one range of entries share what has been decoded. Only the last range is kept."""
        product = self._last
        if product is None or product.columns.bounds != (start, stop):
            columns = TreeColumns(self.branch.tree, self.source, start, stop)
            self._last = product = Product(columns, self.branch.name.removesuffix(PRESENT))
        return product

    def _values(self, field: Field, start: int, stop: int) -> Array:
        if start == stop:
            return np.empty(0, field.dtype)
        product = self._product(start, stop)
        with decoding(self.source, product.name):
            return np.asarray(field.compute(product)).astype(field.dtype)

    def _offsets(self, start: int, stop: int) -> Array:
        product = self._product(start, stop)
        with decoding(self.source, product.name):
            return np.concatenate([[0], np.cumsum(product.counts)]).astype(np.int64)

    def final_array(self, basket_arrays: Any, entry_start: int, entry_stop: int, *arguments: Any) -> ak.Array:
        start, stop = int(entry_start), int(max(entry_start, entry_stop))
        if stop > start and not (present := super().final_array(basket_arrays, start, stop, *arguments)).all():
            product = self.branch.name.removesuffix(PRESENT)
            raise InputError(f"{self.source}, entry {start + present.argmin()}: the event has no {product}.")
        buffers: dict[str, Any] = {}
        for name, table in self.tables.items():
            if isinstance(table, Field):
                buffers[f"{name}-data"] = partial(self._values, table, start, stop)
                continue
            if table.jagged:
                buffers[f"{name}-offsets"] = self._offsets(start, stop)
            for key, field in table.fields.items():
                buffers[f"{name}_{key}-data"] = partial(self._values, field, start, stop)
        return ak.from_buffers(self.awkward_form(), stop - start, buffers)


def _form(name: str, table: Table | Field) -> Any:
    if isinstance(table, Field):
        return ak.forms.NumpyForm(table.dtype, form_key=name)
    contents = [_form(f"{name}_{key}", field) for key, field in table.fields.items()]
    record = ak.forms.RecordForm(contents, list(table.fields))
    return ak.forms.ListOffsetForm("i64", record, form_key=name) if table.jagged else record


class Verdicts(_OfPresent):
    """`HLT` and `Flag`, packed. They come from all processes of the file, through whichever's branch they are read."""

    @classmethod
    def match_branch(cls, branch: Any, context: Any, simplify: bool) -> bool:
        return branch.name.endswith(PRESENT) and branch.name.startswith(triggers.RESULTS)

    def awkward_form(self, *arguments: Any, **options: Any) -> Any:
        return ak.forms.RecordForm([triggers.PACKED] * len(triggers.GROUPS), list(triggers.GROUPS))

    _last: tuple[tuple[int, int], ak.Array] | None = None

    @cached_property
    def _triggers(self) -> triggers.Triggers:
        return triggers.Triggers(self.branch.tree, self.source)

    def final_array(self, basket_arrays: Any, entry_start: int, entry_stop: int, *arguments: Any) -> ak.Array:
        bounds = int(entry_start), int(max(entry_start, entry_stop))
        last = self._last
        if last is None or last[0] != bounds:
            groups = {group: self._triggers.packed(group, *bounds) for group in triggers.GROUPS}
            self._last = last = bounds, ak.zip(groups, depth_limit=1)
        return last[1]


register_interpretation(Collections)
register_interpretation(Verdicts)
