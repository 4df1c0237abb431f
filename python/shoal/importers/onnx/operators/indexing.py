"""Operators that pick elements."""

import numpy as np

from shoal._trace import Traced, constant
from shoal._trace.axes import one_axis, some_axes

from .registry import Context, Tensor, operator
from .shapes import check_lengths


def _check(indices: Tensor, size: int, context: Context) -> None:
    """Makes a run fail on an index outside its axis. Known ones are checked as they are used."""
    if isinstance(indices, Traced) and indices.size:
        wide = indices.astype(np.int64)
        message = f"expected indices from {-size} to {size - 1}, but got one outside that range"
        context.checks.check((wide < -size) | (wide >= size), message)


def _indexable(x: Tensor, indices: Tensor) -> Tensor:
    return constant(x) if isinstance(indices, Traced) else x


@operator("Gather")
def _gather(x: Tensor, indices: Tensor, *, axis: int = 0, context: Context) -> Tensor:
    axis = one_axis(axis, x.ndim)
    _check(indices, x.shape[axis], context)
    return _indexable(x, indices)[(*[slice(None)] * axis, indices)]


@operator("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int = 0, context: Context) -> Tensor:
    axis = one_axis(axis, x.ndim)
    _check(indices, x.shape[axis], context)
    x = x[tuple(slice(None if n == axis else size) for n, size in enumerate(indices.shape))]
    return np.take_along_axis(_indexable(x, indices), indices, axis)


@operator("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0, context: Context) -> Tensor:
    if not indices.ndim or not 1 <= indices.shape[-1] <= x.ndim - batch_dims:
        raise ValueError(
            f"expected indices whose last size is from 1 to {x.ndim - batch_dims}, but got the "
            f"shape {indices.shape}"
        )
    batch = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    columns = [indices[..., n] for n in range(indices.shape[-1])]
    for column, size in zip(columns, x.shape[batch_dims:], strict=False):
        _check(column, size, context)
    return _indexable(x, indices)[(*batch, *columns)]


@operator("Slice", known=["starts", "ends", "axes", "steps"])
def _slice(
    x: Tensor,
    starts: list[int],
    ends: list[int],
    axes: list[int] | None = None,
    steps: list[int] | None = None,
) -> Tensor:
    axes, steps = axes or list(range(len(starts))), steps or [1] * len(starts)
    check_lengths(len(starts), ends=ends, axes=axes, steps=steps)
    parts = [slice(None)] * x.ndim
    for axis, start, end, step in zip(some_axes(axes, x.ndim), starts, ends, steps, strict=True):
        # Python would take nothing when it goes backwards from before the first element.
        parts[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(parts)]


@operator("OneHot", known=["depth"])
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int = -1) -> Tensor:
    depth, axis = int(np.asarray(depth).item()), one_axis(axis, indices.ndim + 1)
    wanted = np.expand_dims(indices.astype(np.int64), axis)
    places = np.arange(depth).reshape(-1, *[1] * (indices.ndim - axis))
    if indices.dtype.kind != "u":
        wanted = np.where(wanted < 0, wanted + depth, wanted)
    return np.where(wanted == places, values[1], values[0])
