"""torch's operators in ONNX's standard ones, where the exporter has no translation or a slow one."""

from typing import Any

import torch
from onnxscript import ir
from onnxscript import opset18 as op

from coffea_pu.nn.export.tracing import CHECKED

OPSET = 18
MESSAGE = "coffea_pu.message"
_INT64 = ir.DataType.INT64


def checked(values: Any, faults: Any, message: str) -> Any:
    """ONNX cannot raise. But a fault makes this index invalid, and a runtime's error names the node that failed."""
    result = op.Gather(op.Unsqueeze(values, [0]), faults)
    result.producer().meta[MESSAGE] = message
    return result


def index_select(values: Any, dim: int, index: Any) -> Any:
    """`GatherElements` is four times as fast as `Gather` on a vector."""
    return op.GatherElements(values, index) if len(values.shape) == 1 else op.Gather(values, index, axis=dim)


def matmul(left: Any, right: Any) -> Any:
    """ONNX Runtime multiplies by a vector thirty times as slowly as by a matrix of one column."""
    if len(right.shape) == 1:
        return op.Squeeze(op.MatMul(left, op.Unsqueeze(right, [1])), [-1])
    return op.MatMul(left, right)


def sort(keys: Any, stable: bool = False, dim: int = -1, descending: bool = False) -> Any:
    """`TopK` is stable."""
    return op.TopK(keys, op.Gather(op.Shape(keys), [dim]), axis=dim, largest=descending)


def _runs(ends: Any) -> Any:
    """The run of each element, given where each run ends."""
    ends = op.Cast(ends, to=_INT64)
    total = op.Slice(op.Concat(op.Constant(value_ints=[0]), ends, axis=0), [-1], [2**62])
    zeros, ones = (
        op.Expand(op.Constant(value_int=0), op.Add(total, 1)),
        op.Expand(op.Constant(value_int=1), op.Shape(ends)),
    )
    return op.CumSum(op.Slice(op.ScatterElements(zeros, ends, ones, reduction="add"), [0], [-1]), 0)


def repeat_interleave(counts: Any, output_size: Any = None) -> Any:
    return _runs(op.CumSum(counts, 0))


def _run_sums(terms: Any, offsets: Any) -> Any:
    """Not by `ScatterND`: ONNX Runtime's threads race where its indices repeat, and lose terms."""
    ends, row = op.Slice(offsets, [1], [2**62]), op.Shape(terms, start=1)
    zeros = op.ConstantOfShape(op.Concat(op.Shape(ends), row, axis=0))
    column = op.Concat(op.Constant(value_ints=[-1]), op.Expand(op.Constant(value_int=1), op.Shape(row)), axis=0)
    return op.ScatterElements(
        zeros, op.Expand(op.Reshape(_runs(ends), column), op.Shape(terms)), terms, reduction="add"
    )


def segment_reduce(data: Any, reduce: str, offsets: Any = None, unsafe: bool = False) -> Any:
    """As `graph.run_sums` calls it."""
    assert reduce == "sum"
    return _run_sums(data, offsets)


def embedding_bag(
    table: Any,
    rows: Any,
    offsets: Any,
    scale_grad_by_freq: bool = False,
    mode: int = 0,
    sparse: bool = False,
    per_sample_weights: Any = None,
    include_last_offset: bool = False,
    padding_idx: int = -1,
) -> Any:
    """As `graph.segment_sum` calls it. The exporter's own is a loop over the runs."""
    assert (mode, include_last_offset) == (0, True)
    terms = op.Gather(table, rows)
    if per_sample_weights is not None:
        terms = op.Mul(terms, op.Unsqueeze(per_sample_weights, [1]))
    return _run_sums(terms, offsets), *(op.Identity(rows) for _ in range(3))


_ATEN = torch.ops.aten
TRANSLATIONS: dict[Any, Any] = {
    CHECKED: checked,
    _ATEN.index_select.default: index_select,
    _ATEN.mv.default: matmul,
    _ATEN.matmul.default: matmul,
    _ATEN.sort.stable: sort,
    _ATEN.repeat_interleave.Tensor: repeat_interleave,
    _ATEN.segment_reduce.default: segment_reduce,
    _ATEN.embedding_bag.padding_idx: embedding_bag,
}
