"""Ops that compute each element from the operands' elements in the same place."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import ml_dtypes
import numpy as np

from ..._trace import Traced, constant, kernel, loop_index
from ..._trace.casts import cast, make_complex
from ..._trace.dtypes import FLOAT32, DType, element_type, family, is_half
from ..._trace.rules import Scalar, apply_op
from ..._trace.ufuncs import where
from ..._trace.value import emit_scalar
from ..evaluator import Evaluator, rule
from ..graph import Op
from ..views import View, each


def _by_family(signed: str, unsigned: str, other: Callable[..., Any]) -> Callable[..., Any]:
    def function(*x: Scalar) -> Scalar:
        name = {"i": signed, "u": unsigned}.get(x[0].dtype.kind)
        return apply_op(name, *x) if name else other(*x)

    return function


def _named(name: str) -> Callable[..., Any]:
    return lambda *x: apply_op(name, *x)


def _logistic(x: Scalar) -> Scalar:
    wide: Scalar = cast(x, FLOAT32) if is_half(x.dtype) else x
    return cast(1 / (1 + np.exp(-wide)), x.dtype)


def _sign(x: Scalar) -> Scalar:
    # Unlike NumPy's, it keeps the sign of a zero.
    return where(x == 0, x, np.sign(x))


def _bitcast(x: Traced, dtype: DType) -> Scalar:
    if x.type == element_type(dtype):
        return replace(x, dtype=dtype)
    return emit_scalar(f"arith.bitcast {x.ref} : {x.type} to {element_type(dtype)}", dtype)


def _bits_of(dtype: DType) -> DType:
    return np.dtype(f"u{dtype.itemsize}")


def _ordered(x: Traced) -> Scalar:
    """Returns an integer that sorts as the float does in IEEE 754's total order."""
    bits = _bitcast(x, np.dtype(f"i{x.dtype.itemsize}"))
    return where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits)


def _compare(op: Op, a: Scalar, b: Scalar) -> Scalar:
    if op.attributes.get("compare_type") == "TOTALORDER" and family(a.dtype) == "f":
        a, b = _ordered(a), _ordered(b)
    return getattr(a, f"__{op['comparison_direction'].lower()}__")(b)


def _reduce_precision(op: Op, x: Scalar) -> Scalar:
    limits, bits = ml_dtypes.finfo(x.dtype), _bitcast(x, _bits_of(x.dtype))
    if (dropped := limits.nmant - op["mantissa_bits"]) > 0:
        to_even = ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)
        bits = (bits + to_even) >> dropped << dropped
    rounded = _bitcast(bits, x.dtype)
    if op["exponent_bits"] < limits.nexp:
        bias = 2 ** (op["exponent_bits"] - 1) - 1
        size = where(abs(rounded) >= 2.0 ** (bias + 1), np.inf, abs(rounded))
        rounded = np.copysign(where(size < 2.0 ** (1 - bias), 0, size), x)
    return where(x != x, x, rounded)


# Shoal gives integer division by zero and overlong shifts the results that XLA does.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ["abs", "add", "subtract", "multiply", "power"]},
    **{name: getattr(np, name) for name in ["minimum", "maximum", "ceil", "floor", "real", "imag"]},
    **{name: getattr(np, name) for name in ["sqrt", "cbrt", "log", "tan", "tanh"]},
    "and": np.bitwise_and,
    "atan2": np.arctan2,
    "clamp": lambda low, x, high: np.minimum(np.maximum(x, low), high),
    "complex": make_complex,
    "cosine": np.cos,
    "count_leading_zeros": _named("math.ctlz"),
    "divide": _by_family("arith.divsi", "arith.divui", np.divide),
    "exponential": np.exp,
    "exponential_minus_one": np.expm1,
    "is_finite": np.isfinite,
    "log_plus_one": np.log1p,
    "logistic": _logistic,
    "negate": np.negative,
    "not": np.invert,
    "or": np.bitwise_or,
    "popcnt": _named("math.ctpop"),
    "remainder": _by_family("arith.remsi", "arith.remui", np.fmod),
    "round_nearest_afz": _named("math.round"),
    "round_nearest_even": np.rint,
    "rsqrt": lambda x: 1 / np.sqrt(x) if x.dtype.kind == "c" else apply_op("math.rsqrt", x),
    "select": where,
    "shift_left": _named("arith.shli"),
    "shift_right_arithmetic": _named("arith.shrsi"),
    "shift_right_logical": _named("arith.shrui"),
    "sign": _sign,
    "sine": np.sin,
    "xor": np.bitwise_xor,
}
# These take the op first.
_WITH_ATTRIBUTES: dict[str, Callable[..., Any]] = {
    "compare": _compare,
    "convert": lambda op, x: cast(x, op.dtype),
    "reduce_precision": _reduce_precision,
}
ELEMENTWISE = {*_FUNCTIONS, *_WITH_ATTRIBUTES, "map"}


@rule(*ELEMENTWISE)
def _elementwise(evaluator: Evaluator, op: Op, *operands: View) -> list[Traced]:
    def body(*x: Traced) -> list[Traced]:
        if op.regions:
            return evaluator.call(op.regions[0], *x)
        if op.name in _FUNCTIONS:
            return [_FUNCTIONS[op.name](*x)]
        return [_WITH_ATTRIBUTES[op.name](op, *x)]

    return each(body, op.shape, *operands)


@rule("bitcast_convert")
def _bitcast_convert(_: Evaluator, op: Op, x: View) -> Traced:
    """A last dimension holds the parts of a wider element, with the low bits first."""
    if {x.dtype.kind, op.dtype.kind} & {"b", "c"}:
        raise TypeError(
            f"expected a bitcast of integers or floats, but got {x.dtype} to {op.dtype}"
        )
    source, target, rank = _bits_of(x.dtype), _bits_of(op.dtype), len(x.shape)
    if source == target:
        return each(lambda x: [_bitcast(x, op.dtype)], op.shape, x)[0]
    if source.itemsize > target.itemsize:

        def part(x: Traced) -> Scalar:
            shift = cast(cast(loop_index(rank), np.int64), source) * (8 * target.itemsize)
            return _bitcast(cast(_bitcast(x, source) >> shift, target), op.dtype)

        return kernel(part, op.shape, [x.along(range(rank))])

    def join(*parts: Traced) -> Scalar:
        wide = (cast(_bitcast(x, source), target) for x in parts)
        return _bitcast(
            constant(sum(x << 8 * source.itemsize * n for n, x in enumerate(wide))), op.dtype
        )

    return kernel(join, op.shape, [x.along([*range(rank - 1), str(n)]) for n in range(x.shape[-1])])
