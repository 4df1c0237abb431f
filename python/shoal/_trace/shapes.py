"""Functions that rearrange one tensor's elements, or make a tensor like it."""

import math
from collections.abc import Callable

import numpy as np
import numpy.typing as npt

from .axes import Ints, as_ints, one_axis, some_axes
from .casts import cast
from .constants import constant
from .generic import loop_index
from .kernels import broadcast_shapes, broadcast_to, elementwise, kernel, with_shape
from .scope import current
from .ufuncs import where
from .value import Operand, Traced, implements


@implements(np.full_like)
def full_like(
    a: Traced, fill_value: Operand, dtype: npt.DTypeLike | None = None, *, shape: Ints | None = None
) -> Traced:
    fill = cast(fill_value, a.dtype if dtype is None else dtype)
    is_zero = not isinstance(fill_value, Traced | list | tuple) and not np.any(fill_value)
    if a.shape and shape is None and not is_zero:
        # It has an element for each of `a`, padding included, which the compiler must know.
        return elementwise(lambda _, x: x, a, broadcast_to(fill, a.shape) if fill.shape else fill)
    full = broadcast_to(fill, a.shape if shape is None else as_ints(shape))
    # To `grad`, zeros like a replica's own array are its own too.
    if not isinstance(fill_value, Traced) and full.name in (sources := current().trace.sources):
        sources[full.name] += f" {a.name}"
    return full


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Operand) -> tuple[Traced, ...]:
    values: list[Operand] = [constant(x) for x in args]
    shape = broadcast_shapes(*(x.shape for x in values))
    return tuple(constant(np.broadcast_to(x, shape)) for x in values)


@implements(np.reshape)
def reshape(a: Traced, shape: Ints) -> Traced:
    # An array that takes no memory gives NumPy's own answer, or its own error.
    return with_shape(a, np.broadcast_to(False, a.shape).reshape(as_ints(shape)).shape)


@implements(np.expand_dims)
def expand_dims(a: Traced, axis: Ints) -> Traced:
    ndim = a.ndim + len(as_ints(axis))
    new, sizes = some_axes(axis, ndim), iter(a.shape)
    return with_shape(a, tuple(1 if n in new else next(sizes) for n in range(ndim)))


@implements(np.squeeze)
def squeeze(a: Traced, axis: Ints | None = None) -> Traced:
    chosen = some_axes(axis, a.ndim)
    if axis is not None and any(a.shape[n] != 1 for n in chosen):
        raise ValueError(f"expected axis {axis} to have size 1, but the shape is {a.shape}")
    return with_shape(a, tuple(s for n, s in enumerate(a.shape) if s != 1 or n not in chosen))


@implements(np.transpose)
def transpose(a: Traced, axes: Ints | None = None) -> Traced:
    order = tuple(reversed(range(a.ndim))) if axes is None else some_axes(axes, a.ndim)
    if len(order) != a.ndim:
        raise ValueError(f"expected an order of all {a.ndim} axes, but got {axes}")
    if order == tuple(range(a.ndim)):
        return a
    loops = [order.index(axis) for axis in range(a.ndim)]
    return kernel(lambda x: x, [a.shape[axis] for axis in order], [(a, loops)])


@implements(np.swapaxes)
def swapaxes(a: Traced, axis1: int, axis2: int) -> Traced:
    first, second = one_axis(axis1, a.ndim), one_axis(axis2, a.ndim)
    return transpose(a, [{first: second, second: first}.get(n, n) for n in range(a.ndim)])


@implements(np.moveaxis)
def moveaxis(a: Traced, source: Ints, destination: Ints) -> Traced:
    sources, destinations = some_axes(source, a.ndim), some_axes(destination, a.ndim)
    if len(sources) != len(destinations):
        raise ValueError(f"expected a destination for each of {source}, but got {destination}")
    moved = dict(zip(destinations, sources, strict=True))
    others = (n for n in range(a.ndim) if n not in sources)
    return transpose(a, [moved[n] if n in moved else next(others) for n in range(a.ndim)])


@implements(np.flip)
def flip(m: Traced, axis: Ints | None = None) -> Traced:
    flipped = [n for n in some_axes(axis, m.ndim) if m.shape[n] > 1]
    if not flipped or not m.size:
        return m
    indices = [f"{size - 1} - d{n}" if n in flipped else n for n, size in enumerate(m.shape)]
    return kernel(lambda x: x, m.shape, [(m, indices)])


@implements(np.tile)
def tile(A: Operand, reps: Ints) -> Traced:
    x, counts = constant(A), as_ints(reps)
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    pairs = list(zip((1,) * (x.ndim - len(counts)) + counts, shape, strict=True))
    spaced = with_shape(x, tuple(n for size in shape for n in (1, size)))
    copies = broadcast_to(spaced, tuple(n for pair in pairs for n in pair))
    return with_shape(copies, tuple(count * size for count, size in pairs))


def _triangle(m: Traced, keeps: Callable[[Traced], Traced]) -> Traced:
    """Zeros the diagonals of the last two axes whose numbers `keeps` rejects."""
    rows, columns = m.shape[-2:] if m.ndim > 1 else m.shape * 2
    mask = kernel(lambda: keeps(loop_index(1) - loop_index(0)), (rows, columns))
    return where(mask, m, np.zeros((), m.dtype))


implements(np.tril)(lambda m, k=0: _triangle(m, lambda diagonal: diagonal <= k))
implements(np.triu)(lambda m, k=0: _triangle(m, lambda diagonal: diagonal >= k))
implements(np.shape)(lambda a: a.shape)
implements(np.ndim)(lambda a: a.ndim)
implements(np.size)(lambda a, axis=None: math.prod(a.shape[n] for n in some_axes(axis, a.ndim)))
implements(np.iscomplexobj)(lambda x: x.dtype.kind == "c")
implements(np.copy)(lambda a: cast(a, a.dtype))
implements(np.ravel)(lambda a: reshape(a, -1))
implements(np.matrix_transpose)(lambda x: swapaxes(x, -1, -2))
implements(np.broadcast_to)(lambda array, shape: broadcast_to(array, as_ints(shape)))
implements(np.zeros_like)(lambda a, dtype=None, shape=None: full_like(a, 0, dtype, shape=shape))
implements(np.ones_like)(lambda a, dtype=None, shape=None: full_like(a, 1, dtype, shape=shape))
