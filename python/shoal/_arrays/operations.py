"""Elementwise functions, transposition and matrix products of tiles."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from .._trace import Traced, contractions, elementwise, shapes
from .._trace.axes import Ints, one_axis, some_axes
from .._trace.casts import cast, result_type
from .._trace.dtypes import FLOAT32, is_half
from .._trace.kernels import broadcast_shapes
from .tiles import Tile, combine, implements, retile
from .tiling import UNCUT, Spread, Tiling, are_independent


def _common_tiling(tilings: Sequence[Tiling]) -> Tiling:
    """Returns the result's tiling, in which each replica has the operands' elements it needs."""
    shape = broadcast_shapes(*(tiling.shape for tiling in tilings))
    spreads = [UNCUT] * len(shape)
    cuts = [
        (axis, tiling)
        for tiling in tilings
        for axis in range(-len(tiling.shape), 0)
        if tiling.spreads[axis] != UNCUT
    ]
    for axis, tiling in cuts:
        spreads[axis] = tiling.spreads[axis]
    if not are_independent(spreads) or any(
        (tiling.shape[axis], tiling.spreads[axis]) != (shape[axis], spreads[axis])
        for axis, tiling in cuts
    ):
        found = " and ".join(str(tiling) for tiling in tilings if tiling.shape)
        raise ValueError(
            f"expected operands that are tiled alike, but got {found}; "
            "give the smaller one the tiling of the other with `b.reshard(like=a)`"
        )
    return Tiling(shape, tuple(spreads), tilings[0].replicas)


def tilewise(
    function: Callable[..., Any], *operands: Tile | None, **keywords: object
) -> Tile | list[Tile]:
    """Applies a function that is known to be elementwise to the tiles."""
    tiling = _common_tiling([x.tiling for x in operands if x])
    values = [x and retile(x, tiling.for_operand(x.tiling.shape)).value for x in operands]
    results = function(*values, **keywords)
    if isinstance(results, tuple):
        return [Tile(result, tiling) for result in results]
    return Tile(results, tiling)


def by_element(
    function: Callable[..., Any], *tiles: Traced, names: Sequence[str]
) -> Traced | tuple[Traced, ...]:
    """Applies a user's function to single elements, of which the last are passed by `names`."""
    count, unnamed = None, len(tiles) - len(names)

    def result(number: int) -> Traced:
        def body(*elements: Traced) -> Any:
            nonlocal count
            returned = function(
                *elements[:unnamed], **dict(zip(names, elements[unnamed:], strict=True))
            )
            count = len(returned) if isinstance(returned, tuple) else None
            return returned[number] if count else returned

        return elementwise(body, *tiles)

    first = result(0)
    return (first, *map(result, range(1, count))) if count else first


@implements(np.where, operands=3)
def where(condition: Tile, x: Tile, y: Tile) -> Tile | list[Tile]:
    return tilewise(np.where, condition, x, y)


@implements(np.clip, operands=5)
def clip(
    a: Tile,
    a_min: Tile | None = None,
    a_max: Tile | None = None,
    min: Tile | None = None,
    max: Tile | None = None,
) -> Tile | list[Tile]:
    return tilewise(np.clip, a, a_min or min, a_max or max)


@implements(np.full_like, operands=2)
def full_like(a: Tile, fill_value: Tile, dtype: npt.DTypeLike | None = None) -> Tile | list[Tile]:
    return tilewise(np.full_like, a, fill_value, dtype=dtype)


implements(np.zeros_like)(lambda a, dtype=None: tilewise(np.zeros_like, a, dtype=dtype))
implements(np.ones_like)(lambda a, dtype=None: tilewise(np.ones_like, a, dtype=dtype))
implements(np.astype)(lambda x, dtype, copy=True: tilewise(cast, x, dtype=dtype))
implements(np.round, np.around)(lambda a, decimals=0: tilewise(np.round, a, decimals=decimals))
implements(np.real)(lambda val: tilewise(np.real, val))
implements(np.imag)(lambda val: tilewise(np.imag, val))
implements(np.copy)(lambda a: a)


@implements(np.transpose)
def transpose(a: Tile, axes: Ints | None = None) -> Tile:
    """Sends nothing: each replica transposes its tile, and the tiling follows."""
    ndim = a.value.ndim
    order = range(ndim)[::-1] if axes is None else some_axes(axes, ndim)
    return Tile(shapes.transpose(a.value, order), a.tiling.select(order))


@implements(np.swapaxes)
def swapaxes(a: Tile, axis1: int, axis2: int) -> Tile:
    first, second = one_axis(axis1, a.value.ndim), one_axis(axis2, a.value.ndim)
    return transpose(a, [{first: second, second: first}.get(n, n) for n in range(a.value.ndim)])


implements(np.matrix_transpose)(lambda x: swapaxes(x, -1, -2))

# The loops of a matrix product. Those of the batch are negative, and count from its end.
_ROW, _COLUMN, _INNER = range(3)


@implements(np.matmul, operands=2)
def matmul(a: Tile, b: Tile) -> Tile:
    """Takes any tilings. The result keeps as many of their cuts as fit together."""
    left, right = a.tiling.shape, b.tiling.shape
    if not left or not right or left[-1] != right[-min(len(right), 2)]:
        raise ValueError(
            f"expected matrices or vectors whose inner sizes match, but got {left} and {right}"
        )
    batch = broadcast_shapes(left[:-2], right[:-2])
    rows, columns = [_ROW] * (len(left) > 1), [_COLUMN] * (len(right) > 1)
    operands = [
        (a, [*range(2 - len(left), 0), *rows, _INNER]),
        (b, [*range(2 - len(right), 0), _INNER, *columns]),
    ]
    axes = [axis for x, loops in operands for axis in zip(loops, *x.tiling[:2], strict=True)]
    sizes = {loop: batch[loop] if loop < 0 else size for loop, size, _ in axes}

    spreads: dict[int, Spread] = dict.fromkeys(sizes, UNCUT)
    for loop, size, spread in sorted(axes, key=lambda axis: axis[0]):
        is_free = spreads[loop] == UNCUT and are_independent([*spreads.values(), spread])
        if is_free and size == sizes[loop]:
            spreads[loop] = spread

    def along(loops: Sequence[int]) -> Tiling:
        shape = tuple(sizes[loop] for loop in loops)
        return Tiling(shape, tuple(spreads[loop] for loop in loops), a.tiling.replicas)

    factors = [retile(x, along(loops).for_operand(x.tiling.shape)).value for x, loops in operands]
    dtype = result_type(*factors)
    if is_half(dtype) and spreads[_INNER] != UNCUT:  # Partial sums must not be rounded.
        factors = [cast(x, FLOAT32) for x in factors]
    total = combine(np.add, contractions.matmul(*factors), [spreads[_INNER]], a.tiling.replicas)
    return Tile(cast(total, dtype), along([*range(-len(batch), 0), *rows, *columns]))


@implements(np.dot, operands=2)
def dot(a: Tile, b: Tile) -> Tile | list[Tile]:
    if not a.value.ndim or not 1 <= b.value.ndim <= 2:
        raise ValueError(
            f"expected an array and a matrix or vector, but got {a.tiling.shape} and "
            f"{b.tiling.shape}; use * to scale, and @ for stacks of matrices"
        )
    return matmul(a, b)
