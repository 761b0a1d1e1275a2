"""A processor's output as it travels and waits: only the filled bins, all histograms in one vector, and no axes.

The axes are the output's *form*, which is sent and stored once and otherwise named by its digest. So the driver adds a
chunk with a few array operations, however many histograms it has.
"""

import hashlib
import json
import math
import operator
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from compression import zstd
from functools import reduce
from typing import Any, NamedTuple

import hist
import numpy as np

from coffea_pu.jobs.sinks import plain
from coffea_pu.record.particles import Array
from coffea_pu.scoring.sums import Output, Part, Sparse

_WAITING = 256  # outputs whose other values wait to be added
_WORKER_LEVEL, _DRIVER_LEVEL = 6, 1
Layout = tuple[str, str]
"""A form's digest, and the categories of its growing axes as JSON."""


class Packed(NamedTuple):
    data: bytes
    digest: str
    form: bytes
    """Empty if the driver has it."""


def digest_of(form: bytes) -> str:
    return hashlib.sha256(form).hexdigest()[:24]


def pack(output: Mapping[str, Any], known: Collection[str] = ()) -> Packed:
    """`known` holds the digests of the forms that need not be sent."""
    hists: list[tuple[list[Any], hist.Hist]] = []
    rest = _without_hists(output, [], hists)
    described = [
        [plain.encode(path), each.storage_type.__name__, [plain.of_axis(axis) for axis in each.axes]]
        for path, each in hists
    ]
    form = json.dumps(described).encode()
    digest = digest_of(form)
    categories = [[list(axis) for axis in each.axes if plain.grows(axis)] for _, each in hists]
    content = np.concatenate([np.empty(0, complex), *(_as_complex(each) for _, each in hists)])
    bins = np.flatnonzero(content)
    # Most bins hold one event's weight, or a small count, so their values repeat.
    table, codes = np.unique(content[bins], return_inverse=True)
    data = _joined(rest, {(digest, json.dumps(categories)): [np.diff(bins, prepend=0), codes, table]}, _WORKER_LEVEL)
    return Packed(data, digest, b"" if digest in known else zstd.compress(form, _WORKER_LEVEL))


def unpack_form(form: bytes) -> bytes:
    return zstd.decompress(form)


def _without_hists(output: Mapping[Any, Any], path: list[Any], hists: list[Any]) -> dict[Any, Any]:
    rest = {}
    for key, value in output.items():
        if isinstance(value, hist.Hist):
            hists.append(([*path, key], value))
        else:
            rest[key] = _without_hists(value, [*path, key], hists) if isinstance(value, Mapping) else value
    return rest


def _as_complex(histogram: hist.Hist) -> Array:
    """Of weighted storage: each bin's value and variance as one number."""
    return np.asarray(histogram.view(flow=True)).ravel().view(complex)


def _joined(rest: Any, blocks: Mapping[Layout, list[Array]], level: int) -> bytes:
    """A line of JSON, then each block's gaps between bins, its codes if any, and its values."""
    arrays = [
        [each if each.dtype.kind == "c" else each.astype(np.min_scalar_type(each.max(initial=0))) for each in block]
        for block in blocks.values()
    ]
    sizes = [[[each.dtype.str, len(each)] for each in block] for block in arrays]
    header = json.dumps([plain.encode(rest), list(blocks), sizes]).encode()
    return zstd.compress(b"".join([header, b"\n", *(a.tobytes() for block in arrays for a in block)]), level)


def _total(values: list[Any]) -> Any:
    """What coffea's `accumulate` gives, without its cost for each pair."""
    first = values[0]
    if len(values) == 1:
        return first
    if isinstance(first, dict):
        by_key = defaultdict(list)
        for value in values:
            for key, item in value.items():
                by_key[key].append(item)
        return {key: _total(items) for key, items in by_key.items()}
    return reduce(operator.iadd, values)


class _Bins:
    """A sparse vector, and what waits to be added to it."""

    def __init__(self) -> None:
        self._pieces: list[tuple[Array, Array]] = []
        self._waiting = 0

    def add(self, bins: Array, values: Array) -> None:
        self._pieces.append((bins, values))
        self._waiting += len(bins)
        if self._waiting > 3 * len(self._pieces[0][0]):
            self.summed()

    def summed(self) -> tuple[Array, Array]:
        if len(self._pieces) > 1:
            bins, values = map(np.concatenate, zip(*self._pieces, strict=True))
            order = np.argsort(bins, kind="stable")  # which merges the sorted runs
            bins = bins[order]
            starts = np.flatnonzero(np.diff(bins, prepend=-1))
            self._pieces, self._waiting = [(bins[starts], np.add.reduceat(values[order], starts))], len(starts)
        return self._pieces[0]


class Sum:
    """Packed outputs, added up."""

    def __init__(self) -> None:
        self._blocks: dict[Layout, _Bins] = defaultdict(_Bins)
        self._rests: list[Any] = [{}]

    def add(self, data: bytes) -> None:
        whole = zstd.decompress(data)
        offset = whole.index(b"\n") + 1
        rest, layouts, sizes = json.loads(whole[:offset])
        for (digest, categories), block in zip(layouts, sizes, strict=True):
            arrays = []
            for dtype, count in block:
                arrays.append(np.frombuffer(whole, dtype, count, offset))
                offset += arrays[-1].nbytes
            gaps, *codes, table = arrays
            self._blocks[digest, categories].add(np.cumsum(gaps, dtype=np.int32), table[codes[0]] if codes else table)
        self._rests.append(plain.decode(rest))
        if len(self._rests) > _WAITING:
            self._rests = [_total(self._rests)]

    def packed(self) -> bytes:
        summed = {layout: block.summed() for layout, block in self._blocks.items()}
        blocks = {layout: [np.diff(bins, prepend=0), values] for layout, (bins, values) in summed.items()}
        self._rests = [_total(self._rests)]
        return _joined(self._rests[0], blocks, _DRIVER_LEVEL)

    def output(self, form_of: Callable[[str], bytes]) -> dict[str, Any]:
        """The sum as a processor would give it. `form_of` finds a form by its digest."""
        forms = {digest: json.loads(form_of(digest)) for digest in {digest for digest, _ in self._blocks}}
        hists: dict[tuple[Any, ...], tuple[Any, Sparse]] = {}
        for (digest, categories), block in self._blocks.items():
            (bins, values), start = block.summed(), 0
            for (path, storage, axes), names in zip(forms[digest], json.loads(categories), strict=True):
                if (key := tuple(plain.decode(path))) not in hists:
                    hists[key] = axes, Sparse(list(map(plain.to_axis, axes)), getattr(hist.storage, storage)())
                expected, sparse = hists[key]
                if axes != expected:
                    raise ValueError(f"The histogram {key} has other axes in one chunk than in another")
                grown = dict(zip((n for n, axis in enumerate(sparse.axes) if plain.grows(axis)), names, strict=True))
                size = math.prod(len(grown[n]) if n in grown else axis.extent for n, axis in enumerate(sparse.axes))
                span = slice(*np.searchsorted(bins, [start, start + size]))
                sparse.parts.append(Part(grown, bins[span] - start, values[span]))
                start += size
        self._rests = [_total(self._rests)]
        return _with_hists(self._rests[0], {key: sparse for key, (_, sparse) in hists.items()})


def _with_hists(rest: Mapping[Any, Any], hists: Mapping[tuple[Any, ...], Sparse]) -> dict[Any, Any]:
    made = Output({path[0]: sparse for path, sparse in hists.items() if len(path) == 1})
    for key, value in rest.items():
        inside = {path[1:]: sparse for path, sparse in hists.items() if path[0] == key}
        made[key] = _with_hists(value, inside) if inside else value
    return made
