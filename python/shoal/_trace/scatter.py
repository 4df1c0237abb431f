"""The inverse of `take`: adding into indexed places."""

import numpy as np

from .axes import one_axis
from .casts import cast, result_type
from .constants import as_tensor, constant
from .control import fori_loop
from .indexing import positions, window
from .kernels import broadcast_to, element
from .value import Operand, Traced, emit, implements


def scatter_add(x: Operand, indices: Operand, updates: Operand, axis: int = 0) -> Traced:
    """Returns `x` with `updates` added where `np.take(x, indices, axis)` reads.

    Updates of the same place add up, in order.
    """
    dtype = result_type(x, updates)
    total = cast(x, dtype)
    axis = one_axis(axis, total.ndim)
    before, after = total.shape[:axis], total.shape[axis + 1 :]
    places = constant(positions(indices, total.shape[axis]))
    rows = broadcast_to(cast(updates, dtype), (*before, *places.shape, *after))
    if not rows.size:
        return total
    rows, places = rows.reshape(*before, places.size, *after), places.ravel()
    sizes, steps = (*before, 1, *after), [1] * total.ndim

    def at(position: Traced) -> str:
        return window([position if n == axis else 0 for n in range(total.ndim)], sizes, steps)

    def read(x: Traced, where: str) -> Traced:
        return emit(f"tensor.extract_slice {x.ref}{where} : {x.type} to", sizes, dtype)

    def add_row(trip: Traced, total: Traced) -> Traced:
        where = at(element(places, [trip]))
        row = as_tensor(read(total, where) + read(rows, at(trip)))
        op = f"tensor.insert_slice {row.ref} into {total.ref}{where} : {row.type} into"
        return emit(op, total.shape, dtype)

    return constant(fori_loop(0, places.size, add_row, total))


@implements((np.add, "at"))
def _add_at(*args: Operand) -> None:
    raise TypeError("np.add.at works in place; write `x = shoal.scatter_add(x, indices, updates)`")
