"""An output whose histograms stay sparse until they are asked for: those of 100 datasets would fill a GB."""

import math
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, Sequence, ValuesView
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import hist
import numpy as np

from coffea_pu.record.particles import Array

ALL_DATASETS = "all datasets"


class Part(NamedTuple):
    """The filled bins of one histogram."""

    categories: Mapping[int, Sequence[Any]]
    """Those of each growing axis, by the axis's position."""
    bins: Array
    """Flat, in C order, with the flow bins."""
    values: Array
    """Complex: the sum of weights, and that of their squares."""


def _with_categories(axis: Any, categories: Sequence[Any]) -> Any:
    return type(axis)(categories, name=axis.name, label=vars(axis).get("label", ""), growth=True)


@dataclass
class Sparse:
    """A histogram as a sum of parts, whose growing axes may differ."""

    axes: Sequence[Any]
    storage: Any
    parts: list[Part] = field(default_factory=list)

    @cached_property
    def _categories(self) -> dict[int, list[Any]]:
        return {
            place: list(dict.fromkeys(name for part in self.parts for name in part.categories[place]))
            for place in self.parts[0].categories
        }

    def dense(self) -> hist.Hist:
        return self._filled(self.parts, self._categories)

    def narrowed(self, dataset: str | None) -> hist.Hist:
        place = next((place for place in self._categories if self.axes[place].name == "dataset"), None)
        if place is None or any(len(part.categories[place]) != 1 for part in self.parts):
            return _narrowed(self.dense(), dataset)
        names = [ALL_DATASETS if dataset is None else dataset]
        parts = [
            part._replace(categories={**part.categories, place: names})
            for part in self.parts
            if dataset in (None, *part.categories[place])
        ]
        return self._filled(parts, self._categories | {place: names if parts else []})

    def _filled(self, parts: Sequence[Part], categories: Mapping[int, list[Any]]) -> hist.Hist:
        axes = [_with_categories(a, categories[n]) if n in categories else a for n, a in enumerate(self.axes)]
        made = hist.Hist(*axes, storage=self.storage)
        view = np.asarray(made.view(flow=True))
        for part in parts:
            shape = [len(part.categories[n]) if n in categories else size for n, size in enumerate(view.shape)]
            if not math.prod(shape):
                continue
            where = list(np.unravel_index(part.bins, shape))
            for place, names in part.categories.items():
                where[place] = np.array([categories[place].index(name) for name in names])[where[place]]
            if view.dtype.names:
                view["value"][*where] += part.values.real
                view["variance"][*where] += part.values.imag
            else:
                view[*where] += part.values.real.astype(view.dtype)
        return made


class Output(dict[Any, Any]):
    """A dict in which a `Sparse` becomes a `hist.Hist` when it is first looked at."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(value := super().__getitem__(key), Sparse):
            self[key] = value = value.dense()
        return value

    def __iter__(self) -> Iterator[Any]:  # with this overridden, `dict(output)` and `|` go through `__getitem__`
        return super().__iter__()

    def items(self) -> Any:
        return ItemsView(self)

    def values(self) -> Any:
        return ValuesView(self)

    def get(self, key: Any, default: Any = None) -> Any:
        return Mapping.get(self, key, default)

    def pop(self, key: Any, *default: Any) -> Any:
        self.get(key)
        return super().pop(key, *default)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        return MutableMapping.setdefault(self, key, default)

    def __eq__(self, other: object) -> bool:
        return Mapping.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)

    def __repr__(self) -> str:
        return repr(dict(self))


def as_kept(output: Mapping[Any, Any]) -> dict[Any, Any]:
    """An output's items, without making any histogram dense."""
    return dict(dict.items(output) if isinstance(output, Output) else output.items())


def narrowed(output: Mapping[str, Any], dataset: str | None) -> dict[str, Any]:
    """The output with each histogram's `dataset` axis cut down to one dataset, or with None to one bin of their sum."""

    def of(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: of(item) for key, item in as_kept(value).items()}
        if isinstance(value, Sparse):
            return value.narrowed(dataset)
        return _narrowed(value, dataset) if isinstance(value, hist.Hist) else value

    return of(output)


def _narrowed(histogram: hist.Hist, dataset: str | None) -> hist.Hist:
    if "dataset" not in histogram.axes.name:
        return histogram
    axes, place = list(histogram.axes), histogram.axes.name.index("dataset")
    kept = [n for n, name in enumerate(axes[place]) if dataset in (None, name)]
    axes[place] = _with_categories(axes[place], [ALL_DATASETS if dataset is None else dataset] if kept else [])
    made = hist.Hist(*axes, storage=histogram.storage_type())
    target, source = (np.moveaxis(np.asarray(each.view(flow=True)), place, 0) for each in (made, histogram))
    for n in kept:
        for column in target.dtype.names or [...]:
            target[column] += source[column][n]
    return made
