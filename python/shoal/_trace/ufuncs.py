"""Elementwise functions: NumPy's choice of types around the rules for scalars."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .casts import cast, promoted, result_type, widened
from .constants import constant
from .dtypes import BOOL, DType, OperandType, family, resolve, supported
from .ints import Limit
from .kernels import elementwise
from .rules import RULES, apply_op
from .scope import current
from .value import Operand, Traced, emit_scalar, implements, type_of

_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def _apply(name: str, operands: Sequence[Operand], loop: Sequence[DType]) -> Traced:
    *types, result = loop
    rule = next((rule for key, rule in RULES[name].items() if family(types[0]) in key), None)
    if rule is None:
        raise TypeError(f"np.{name} cannot be traced for {types[0]}; convert with astype first")

    def body(*scalars: Traced) -> Traced:
        if isinstance(rule, str):
            return apply_op(rule, *scalars)
        # As in NumPy, a half-precision function rounds once, at its end.
        return cast(rule(*map(widened, scalars)), result)

    return elementwise(body, *map(cast, operands, types))


def _compared_type(x: Operand, other: OperandType) -> OperandType:
    """A Python int is compared by its value, also if the other operand's type cannot hold it."""
    own = type_of(x)
    if own is not int or not isinstance(other, np.dtype) or other.kind not in "iu":
        return own
    if isinstance(x, Traced):
        return x.dtype
    return other if np.iinfo(other).min <= x <= np.iinfo(other).max else np.asarray(x).dtype


@implements(*RULES)
def apply_ufunc(
    ufunc: np.ufunc, /, *operands: Operand, dtype: npt.DTypeLike | None = None
) -> Traced:
    types = [type_of(x) for x in operands]
    if ufunc in _COMPARISONS:
        types = list(map(_compared_type, operands, reversed(types)))
    if dtype is None and all(isinstance(t, type) for t in types):
        types = [np.dtype(t) for t in types]
    try:
        loop = resolve(ufunc, types, None if dtype is None else supported(dtype))
    except TypeError:
        listed = " and ".join(t.__name__ if isinstance(t, type) else str(t) for t in types)
        listed += "" if dtype is None else f" with dtype={np.dtype(dtype)}"
        raise TypeError(
            f"np.{ufunc.__name__} is not defined for {listed}; convert with astype first"
        ) from None
    if ufunc is np.power and isinstance(operands[1], Traced) and loop[0].kind == "i":
        current().trace.ints.require(Limit(operands[1].ref))
    if ufunc is np.power and type(operands[1]) is int:
        if operands[1] < 0 and loop[0].kind == "i":
            raise ValueError("integers cannot be raised to negative powers; use a float base")
        if operands[1] == 2:
            return _apply("square", operands[:1], loop[1:])
    return _apply(ufunc.__name__, operands, loop)


def erf(x: Operand) -> Traced:
    """Returns the error function of each element."""
    return _apply("erf", [x], resolve(np.tanh, [constant(x).dtype]))


@implements(np.divmod)
def _divmod(x1: Operand, x2: Operand) -> tuple[Traced, Traced]:
    return apply_ufunc(np.floor_divide, x1, x2), apply_ufunc(np.remainder, x1, x2)


@implements(np.where)
def where(condition: Operand, x: Operand = None, y: Operand = None) -> Traced:
    if x is None or y is None:
        raise TypeError(
            "np.where(condition) cannot be traced, since its shape depends on the values; "
            "use np.where(condition, x, y)"
        )

    def select(which: Traced, a: Traced, b: Traced) -> Traced:
        return emit_scalar(f"arith.select {which.ref}, {a.ref}, {b.ref} : {a.type}", a.dtype)

    return elementwise(select, cast(condition, BOOL), *promoted(x, y))


def _int_bound(bound: Operand, dtype: DType, is_lower: bool) -> Operand:
    """A Python int that lies beyond the type's range on its own side bounds nothing."""
    if bound is None or type_of(bound) is not int:
        return bound
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if not isinstance(bound, Traced):
        return max(bound, least) if is_lower else min(bound, most)
    low, high = (-math.inf, most) if is_lower else (least, math.inf)
    current().trace.ints.require(Limit(bound.ref, low, high, dtype))
    own = np.iinfo(bound.dtype)
    bound = cast(bound, bound.dtype)
    return cast(clip(bound, max(least, own.min), min(most, own.max)), dtype)


@implements(np.clip)
def clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Traced:
    low, high = a_min if min is None else min, a_max if max is None else max
    x = cast(a, result_type(*(x for x in (a, low, high) if x is not None)))
    if x.dtype.kind in "iu":
        low, high = _int_bound(low, x.dtype, True), _int_bound(high, x.dtype, False)
    x = x if low is None else apply_ufunc(np.maximum, x, low)
    return x if high is None else apply_ufunc(np.minimum, x, high)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    if a.dtype.kind in "iu":
        return a if decimals >= 0 else cast(_round(cast(a, float), decimals), a.dtype)
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals >= 0 else np.rint(a / scale) * scale
