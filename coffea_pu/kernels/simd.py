"""Sixteen float32 numbers as one value inside numba kernels, for the loops that numba does not vectorise by itself.

`+ - * /` work lane by lane, also with a plain number. LLVM splits the value into whatever registers the CPU has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config
from numba.core import cgutils, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from coffea_pu.kernels.jit import inlined

LANES = 16
WIDE = "+avx512f" in (config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
"""Whether one register holds all lanes. Otherwise they take two or more, and there are only half as many registers."""
_FLOATS, _INTEGERS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)
_LN_2 = math.log(2)


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = Lanes()
register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _as_lanes(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    def spread(value: Any, kind: Any) -> Any:
        number = context.cast(builder, value, kind, types.float32)
        first = builder.insert_element(_FLOATS(ir.Undefined), number, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, _INTEGERS(0))

    return [v if kind == _LANES else spread(v, kind) for v, kind in zip(arguments, signature.args, strict=True)]


def _lane_wise(build: Callable[..., Any]) -> Callable[..., Any]:
    """numba's code generator, from a function of LLVM's builder and the arguments as lanes."""
    return lambda context, builder, signature, values: build(builder, *_as_lanes(context, builder, signature, values))


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    type_callable(function)(lambda context: lambda a, b: _LANES if _LANES in (a, b) else None)
    generate = _lane_wise(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    for kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
        lower_builtin(function, *kinds)(generate)


for _name, _instruction in {"add": "fadd", "iadd": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)


def _call(builder: Any, name: str, value: Any) -> Any:
    declared = cgutils.get_or_insert_function(
        builder.module, ir.FunctionType(_FLOATS, [_FLOATS]), f"llvm.{name}.v{LANES}f32"
    )
    return builder.call(declared, [value])


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    (array, index), data = signature.args[:2], context.make_array(signature.args[0])(context, builder, arguments[0])
    several = not isinstance(index, types.Integer)
    parts = zip(cgutils.unpack_tuple(builder, arguments[1]), index, strict=True) if several else [(arguments[1], index)]
    indices = [context.cast(builder, value, kind, types.intp) for value, kind in parts]
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array, data, indices), _FLOATS.as_pointer())


def _is_packed(array: Any) -> bool:
    return array.dtype == types.float32 and array.layout == "C"


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 16 numbers from `array[index]` on. Nothing checks that they lie inside it."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return (_LANES(array, index), generate) if _is_packed(array) else None


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, index, _LANES), generate) if _is_packed(array) else None


@intrinsic
def full(typing: Any, number: Any) -> Any:
    return _LANES(number), _lane_wise(lambda builder, value: value)


@intrinsic
def if_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then if a < b else otherwise`."""
    generate = _lane_wise(lambda builder, a, b, *choices: builder.select(builder.fcmp_ordered("<", a, b), *choices))
    return _LANES(a, b, then, otherwise), generate


@intrinsic
def any_less(typing: Any, a: Any, b: Any) -> Any:
    def build(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), _lane_wise(build)


@intrinsic
def pick(typing: Any, values: Any, places: Any) -> Any:
    """`values[places]`, for whole numbers from 0 to 15."""

    def permuted(builder: Any, values: Any, places: Any) -> Any:
        result = values
        for lane in map(ir.IntType(32), range(values.type.count)):
            value = builder.extract_element(values, builder.extract_element(places, lane))
            result = builder.insert_element(result, value, lane)
        return result

    def part(builder: Any, pair: list[Any], lanes: range) -> Any:
        return builder.shuffle_vector(*pair, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))

    def build(builder: Any, values: Any, places: Any) -> Any:
        places = builder.fptosi(places, _INTEGERS)
        if WIDE:
            return permuted(builder, values, places)
        # LLVM finds AVX2's permutation only for eight lanes.
        halves, within = (range(8), range(8, LANES)), builder.and_(places, _INTEGERS(7))
        low, high = (
            part(
                builder,
                [permuted(builder, table, part(builder, [within, within], each)) for each in halves],
                range(LANES),
            )
            for table in (part(builder, [values, values], half) for half in halves)
        )
        return builder.select(builder.icmp_signed("<", places, _INTEGERS(8)), low, high)

    return _LANES(values, places), _lane_wise(build)


@intrinsic
def absolute(typing: Any, x: Any) -> Any:
    return _LANES(x), _lane_wise(lambda builder, x: _call(builder, "fabs", x))


@intrinsic
def sqrt(typing: Any, x: Any) -> Any:
    return _LANES(x), _lane_wise(lambda builder, x: _call(builder, "sqrt", x))


@intrinsic
def _nearest_integer(typing: Any, x: Any) -> Any:
    return _LANES(x), _lane_wise(lambda builder, x: _call(builder, "rint", x))


@intrinsic
def _exponent(typing: Any, x: Any) -> Any:
    """⌊log₂ x⌋, from the bits of a positive x."""

    def build(builder: Any, x: Any) -> Any:
        biased = builder.lshr(builder.bitcast(x, _INTEGERS), _INTEGERS(23))
        return builder.sitofp(builder.sub(biased, _INTEGERS(127)), _FLOATS)

    return _LANES(x), _lane_wise(build)


@intrinsic
def _power_of_two(typing: Any, n: Any) -> Any:
    def build(builder: Any, n: Any) -> Any:
        biased = builder.add(builder.fptosi(n, _INTEGERS), _INTEGERS(127))
        return builder.bitcast(builder.shl(biased, _INTEGERS(23)), _FLOATS)

    return _LANES(n), _lane_wise(build)


@inlined
def maximum(a: Any, b: Any) -> Any:
    return if_less(a, b, b, a)


@inlined
def minimum(a: Any, b: Any) -> Any:
    return if_less(b, a, b, a)


@inlined
def log(x: Any) -> Any:
    """For x from 10⁻³⁷ to 10³⁷: with x = 2ⁿ m, it is n ln 2 + 2 artanh((m − 1) / (m + 1))."""
    n = _exponent(x * math.sqrt(2))
    m = x * _power_of_two(0 - n)
    s = (m - 1) / (m + 1)
    t = s * s
    return n * _LN_2 + s * (2 + t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9)))))


@inlined
def exp(x: Any) -> Any:
    """Of x held between −80 and 80: with x = n ln 2 + r, it is 2ⁿ eʳ."""
    x = minimum(maximum(x, -80.0), 80.0)
    n = _nearest_integer(x * (1 / _LN_2))
    r = x - n * _LN_2
    tail = 1 / 24 + r * (1 / 120 + r * (1 / 720 + r * (1 / 5040)))
    return _power_of_two(n) * (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * tail))))
