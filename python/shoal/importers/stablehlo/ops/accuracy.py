"""Scalars that are computed with more or fewer digits than usual."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from shoal._trace import Scalar, cast
from shoal._trace.casts import bitcast
from shoal._trace.dtypes import FLOAT32, FLOAT64, dtype_of
from shoal._trace.ufuncs import where

from ..graph import Accuracy, Op
from .bits import bits_of

# The most that the math libraries' functions in f64 are off by.
_LIBRARY_ULPS = 4


def reduce_precision(x: Scalar, exponent_bits: int, mantissa_bits: int) -> Scalar:
    limits, bits = ml_dtypes.finfo(x.dtype), bitcast(x, bits_of(x.dtype))
    if (dropped := limits.nmant - mantissa_bits) > 0:
        to_even = ((bits >> dropped) & 1) + ((1 << dropped - 1) - 1)
        bits = (bits + to_even) >> dropped << dropped
    rounded = bitcast(bits, x.dtype)
    if exponent_bits < limits.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        size = where(abs(rounded) >= 2.0 ** (bias + 1), np.inf, abs(rounded))
        rounded = np.copysign(where(size < 2.0 ** (1 - bias), 0, size), x)
    return where(x != x, x, rounded)


def rounded_to(x: Scalar, element: str) -> Scalar:
    """Converts to one of a dot algorithm's types. An f32 holds a TF32."""
    if element != "tf32":
        return cast(x, dtype_of(element))
    return cast(reduce_precision(x if x.dtype == FLOAT64 else cast(x, FLOAT32), 8, 10), FLOAT32)


def accurately(op: Op, function: Callable[..., Scalar], *operands: Scalar) -> Scalar:
    """Meets the op's `result_accuracy`, by computing in f64 and rounding once."""
    mode, rtol, ulps = op.attributes.get("result_accuracy", Accuracy())
    if mode == "DEFAULT":
        return function(*operands)
    is_complex, least = op.dtype.kind == "c", _LIBRARY_ULPS if op.dtype == FLOAT64 else 1
    if mode == "TOLERANCE":
        if is_complex:
            raise TypeError(f"expected no tolerance as the result_accuracy of a complex {op.name}")
        if ulps < least and rtol < (bound := least * float(ml_dtypes.finfo(op.dtype).eps)):
            raise ValueError(
                f"expected a result_accuracy that {op.name} can keep in {op.dtype}, with "
                f"ulps >= {least} or rtol >= {bound:.3g}, but got {ulps} and {rtol:.3g}"
            )
    wide = np.complex128 if is_complex else FLOAT64
    return cast(function(*(cast(x, wide) for x in operands)), op.dtype)
