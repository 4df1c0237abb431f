"""The inverse of `take`: adding into indexed places."""

import operator
from collections.abc import Callable

import numpy as np

from .axes import one_axis, resized
from .casts import cast, result_type
from .constants import constant
from .control import fori_loop
from .dtypes import FLOAT32, FLOAT64, INT64, DType, family, is_half, promote
from .generic import loop_index
from .indexing import positions, take
from .kernels import broadcast_to, element, kernel
from .scope import current
from .slices import extract_slice, insert_slice
from .value import Operand, Traced, implements

# This many f32 terms of one sign, added in turn, are within 1e-5 of their sum.
_MAX_SERIAL_TERMS = 128


def _update_rows(
    x: Traced, places: Traced, rows: Traced, axis: int, combine: Callable[[Traced, Traced], Operand]
) -> Traced:
    """Puts `combine(old, row)` at each of `places` along `axis`, in order."""
    sizes = resized(x.shape, axis, 1)

    def at(position: Traced) -> list[Operand]:
        return [position if n == axis else 0 for n in range(x.ndim)]

    def update(number: Traced, x: Traced) -> Traced:
        where = at(element(places, [number]))
        row = combine(extract_slice(x, where, sizes), extract_slice(rows, at(number), sizes))
        return insert_slice(row, x, where)

    return constant(fori_loop(0, places.size, update, x))


def accumulator(dtype: DType, terms: int) -> DType:
    """Returns the type in which a loop can add so many terms and keep their digits."""
    if family(dtype) in "fc" and terms > _MAX_SERIAL_TERMS:
        return promote(dtype, FLOAT64)
    return FLOAT32 if is_half(dtype) and terms > 1 else dtype


def scatter_add(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Traced:
    """Returns `x` with `updates` added where `np.take(x, indices, axis)` reads.

    Updates of the same place add up, in order, in a type that keeps their digits.
    """
    dtype = result_type(x, updates)
    total = cast(x, dtype)
    axis = one_axis(axis, total.ndim)
    before, size, after = total.shape[:axis], total.shape[axis], total.shape[axis + 1 :]
    places = constant(positions(indices, size))
    rows = broadcast_to(cast(updates, dtype), (*before, *places.shape, *after))
    if not rows.size:
        return total
    rows, places = rows.reshape(*before, places.size, *after), cast(places, INT64).ravel()
    wide = accumulator(dtype, places.size)
    # The compiler can tell that padding adds nothing, but not that it may take any slot below.
    if wide == dtype or size <= 8 * places.size or current().trace.is_padded:
        return cast(_update_rows(cast(total, wide), places, rows, axis, operator.add), dtype)

    # A wide copy of all of `x` would cost far more than the updates. So each place adds up in the
    # slot of its last update.
    def put(x: Traced, rows: Traced, axis: int) -> Traced:
        return _update_rows(x, places, rows, axis, lambda _, row: row)

    numbers = kernel(lambda: loop_index(0), places.shape)
    slots = take(put(broadcast_to(np.int64(0), (size,)), numbers, 0), places, mode="clip")
    starts = cast(take(total, places, axis, mode="clip"), wide)
    sums = _update_rows(starts, slots, rows, axis, operator.add)
    return put(total, cast(take(sums, slots, axis), dtype), axis)


@implements((np.add, "at"))
def _add_at(*args: Operand) -> None:
    raise TypeError("np.add.at works in place; write `x = shoal.scatter_add(x, indices, updates)`")
