"""Reductions: each replica reduces its tile without the padding, and the parts are combined."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import numpy.typing as npt

from .._trace import Traced
from .._trace.axes import Ints, one_axis, some_axes
from .._trace.casts import cast
from .._trace.dtypes import FLOAT32, DType, is_half, part_type
from .._trace.reductions import REDUCTIONS, averaging, identity_of, operand_type, reduce, squares
from .._trace.shapes import squeeze
from .._trace.ufuncs import apply_ufunc, where
from .tiles import Tile, combine, coordinates, implements
from .tiling import Tiling


def _count(tiling: Tiling, axes: Sequence[int]) -> int:
    return math.prod(tiling.shape[axis] for axis in axes)


def _total(
    ufunc: np.ufunc, x: Traced, tiling: Tiling, axes: Sequence[int], dtype: DType | None = None
) -> Traced:
    """Reduces over axes of the whole array, which stay with a size of 1."""
    if ufunc.identity is None and not _count(tiling, axes):
        raise ValueError(f"the {ufunc.__name__} of no elements is not defined")
    for axis in axes:
        if (size := tiling.shape[axis]) % tiling.grid[axis]:
            x = where(
                coordinates(tiling, axis) < size, x, cast(identity_of(ufunc, x.dtype), x.dtype)
            )
    part = reduce(ufunc, x, axes, dtype, keepdims=True)
    return combine(ufunc, part, [tiling.spreads[axis] for axis in axes], tiling.replicas)


def _result(total: Traced, tiling: Tiling, axes: Sequence[int], keepdims: bool) -> Tile:
    kept = [None if axis in axes else axis for axis in range(total.ndim)]
    if keepdims:
        return Tile(total, tiling.select(kept))
    return Tile(squeeze(total, axes), tiling.select([axis for axis in kept if axis is not None]))


def _reduce(
    ufunc: np.ufunc,
    a: Tile,
    axis: Ints | None = None,
    dtype: npt.DTypeLike | None = None,
    *,
    keepdims: bool = False,
) -> Tile:
    wanted = operand_type(ufunc, dtype)
    x, axes = cast(a.value, wanted or a.value.dtype), some_axes(axis, a.value.ndim)
    if is_half(x.dtype):  # The parts must not be rounded.
        total = cast(_total(ufunc, x, a.tiling, axes, FLOAT32), x.dtype)
    else:
        total = _total(ufunc, x, a.tiling, axes, wanted)
    return _result(total, a.tiling, axes, keepdims)


for ufunc, functions in REDUCTIONS.items():
    implements(*functions)(partial(_reduce, ufunc))
    implements((ufunc, "reduce"))(partial(_reduce, ufunc, axis=0))


def _mean(x: Traced, tiling: Tiling, axes: Sequence[int], ddof: float = 0) -> Traced:
    return _total(np.add, x, tiling, axes) / max(_count(tiling, axes) - ddof, 0)


@implements(np.mean)
def mean(
    a: Tile, axis: Ints | None = None, dtype: npt.DTypeLike | None = None, *, keepdims: bool = False
) -> Tile:
    (x, result), axes = averaging(a.value, dtype), some_axes(axis, a.value.ndim)
    return _result(cast(_mean(x, a.tiling, axes), result), a.tiling, axes, keepdims)


def _dispersion(
    finish: np.ufunc,
    a: Tile,
    axis: Ints | None = None,
    dtype: npt.DTypeLike | None = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Tile:
    (x, result), axes = averaging(a.value, dtype), some_axes(axis, a.value.ndim)
    variance = _mean(squares(x - _mean(x, a.tiling, axes)), a.tiling, axes, ddof)
    total = cast(apply_ufunc(finish, variance), part_type(result))
    return _result(total, a.tiling, axes, keepdims)


implements(np.var)(partial(_dispersion, np.positive))
implements(np.std)(partial(_dispersion, np.sqrt))


@implements(np.linalg.norm)
def norm(x: Tile, *, axis: Ints | None = None, keepdims: bool = False) -> Tile:
    (value, result), axes = averaging(x.value, None), some_axes(axis, x.value.ndim)
    length = apply_ufunc(np.sqrt, _total(np.add, squares(value), x.tiling, axes))
    return _result(cast(length, part_type(result)), x.tiling, axes, keepdims)


def _arg_extreme(
    ufunc: np.ufunc, a: Tile, axis: int | None = None, *, keepdims: bool = False
) -> Tile:
    x, tiling = a
    axes = range(x.ndim) if axis is None else [one_axis(axis, x.ndim)]
    index: Traced | int = 0
    for n in axes:
        index = index * tiling.shape[n] + coordinates(tiling, n)
    # The first place that holds the extreme, which is a NaN if there is one.
    holds = (x == _total(ufunc, x, tiling, axes)) | (x != x)
    first = _total(np.minimum, where(holds, index, _count(tiling, axes)), tiling, axes)
    return _result(first, tiling, axes, keepdims)


implements(np.argmin)(partial(_arg_extreme, np.minimum))
implements(np.argmax)(partial(_arg_extreme, np.maximum))
