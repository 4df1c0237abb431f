"""Reading parts of a tensor: slices, integers and arrays of indices."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .axes import Ints, one_axis, resized
from .casts import cast
from .constants import constant
from .dtypes import INT64
from .generic import loop_index
from .ints import Limit
from .kernels import along, broadcast_shapes, element, kernel, with_shape
from .scope import current
from .shapes import flip
from .slices import extract_slice
from .ufuncs import where
from .value import Operand, Traced, host_array, implements

_WHOLE = slice(None)


def positions(index: Operand, size: int) -> Operand:
    """Returns integer indices as counted from the start. Known ones must lie within `size`."""
    if not isinstance(index, Traced):
        index = host_array(index)
    if index.dtype.kind not in "iu" and index.size:
        raise IndexError(f"expected integers as indices, but got {index.dtype}; use astype")
    if isinstance(index, Traced):
        if index.size and not size:
            raise IndexError("expected no index into an axis of size 0")
        # A branch or a loop may well guard its index.
        if index.weak and current() in (current().trace.body, current().function):
            current().trace.ints.require(Limit(index.name, -size, size - 1))
        return (
            index if index.dtype.kind == "u" else where(index < 0, cast(index, INT64) + size, index)
        )
    if (outside := index[(index < -size) | (index >= size)]).size:
        raise IndexError(f"expected an index from {-size} to {size - 1}, but got {outside[0]}")
    return np.where(index < 0, index.astype(INT64) + size, index).astype(INT64)


def _slice(x: Traced, items: Sequence[Any]) -> Traced:
    """Takes a slice or one position of each axis. The axis of a position stays, with size 1."""
    starts, sizes, steps, backwards = [], [], [], []
    for axis, (item, size) in enumerate(zip(items, x.shape, strict=True)):
        if not isinstance(item, slice):
            start, count, step = positions(item, size), 1, 1
        elif any(isinstance(n, Traced) for n in (item.start, item.stop, item.step)):
            raise TypeError(
                "the bounds of a slice cannot be traced, since its shape must be known; "
                "write x[start + np.arange(size)]"
            )
        else:
            taken = range(size)[item]
            start, count = min(taken[0], taken[-1]) if taken else 0, len(taken)
            step = abs(taken.step) if count > 1 else 1
            backwards += [axis] * (taken.step < 0)
        starts.append(start)
        sizes.append(count)
        steps.append(step)
    if 0 in sizes or tuple(sizes) != x.shape:
        x = extract_slice(x, starts, tuple(sizes), steps)
    return flip(x, backwards)


def _gather(x: Traced, arrays: dict[int, Operand], place: int) -> Traced:
    """Indexes some axes with arrays, whose common shape comes after `place` of the other axes."""
    indices = [constant(positions(index, x.shape[axis])) for axis, index in arrays.items()]
    common = broadcast_shapes(*(index.shape for index in indices))
    others = [size for axis, size in enumerate(x.shape) if axis not in arrays]
    shape, end = (*others[:place], *common, *others[place:]), place + len(common)

    def body(*found: Traced) -> Traced:
        given, loops = iter(found), iter([*range(place), *range(end, len(shape))])
        return element(
            x, [next(given) if n in arrays else loop_index(next(loops)) for n in range(x.ndim)]
        )

    return kernel(body, shape, [along(i, range(end - i.ndim, end), shape) for i in indices])


def _as_item(item: Any) -> Any:
    if item is None or item is ... or isinstance(item, slice):
        return item
    is_traced = isinstance(item, Traced) or (
        isinstance(item, list | tuple) and any(isinstance(n, Traced) for n in item)
    )
    array = constant(item) if is_traced else host_array(item)
    if array.dtype.kind == "b" and (is_traced or not array.ndim):
        raise TypeError(
            "a traced mask or a single bool cannot be an index, since the shape must be known; "
            "use np.where(mask, x, 0)"
        )
    return array


def _is_array(item: Any) -> bool:
    return isinstance(item, Traced | np.ndarray)


def _spell_out(x: Traced, items: list[Any]) -> list[Any]:
    """Returns one item for each axis, with `None`s between; `...` stays as a separator."""
    is_mask = [_is_array(item) and item.dtype.kind == "b" for item in items]
    named = sum(
        item.ndim if mask else item is not None and item is not ...
        for item, mask in zip(items, is_mask, strict=True)
    )
    if named > x.ndim or sum(item is ... for item in items) > 1:
        raise IndexError(f"expected at most {x.ndim} indices and one `...` for {x}")
    spelled: list[Any] = []
    axis = 0
    for item, mask in zip(items, is_mask, strict=True):
        if mask and item.shape != x.shape[axis : axis + item.ndim]:
            raise IndexError(f"expected a mask that fits {x} at axis {axis}, but got {item.shape}")
        new = item.nonzero() if mask else [_WHOLE] * (x.ndim - named) if item is ... else [item]
        spelled += [*new, ...] if item is ... else new
        axis += 0 if item is None else len(new)
    return spelled + [_WHOLE] * (x.ndim - axis)


@implements("__getitem__")
def getitem(x: Traced, index: Any) -> Traced:
    items = _spell_out(x, [_as_item(i) for i in (index if isinstance(index, tuple) else [index])])
    # Beside an array of indices, NumPy treats single integers as arrays too.
    gathers = any(_is_array(item) and item.ndim for item in items)
    places = [n for n, item in enumerate(items) if _is_array(item)]
    adjacent = gathers and places[-1] - places[0] + 1 == len(places)
    items = [item for item in items if item is not ...]

    x = _slice(x, [_WHOLE if gathers and _is_array(i) else i for i in items if i is not None])
    sizes = iter(x.shape)
    shape = [1 if item is None else next(sizes) for item in items]
    arrays = {axis: item for axis, item in enumerate(items) if _is_array(item)}
    if not gathers:
        return with_shape(x, tuple(size for n, size in enumerate(shape) if n not in arrays))
    return _gather(with_shape(x, tuple(shape)), arrays, min(arrays) if adjacent else 0)


@implements(np.take)
def take(a: Operand, indices: Operand, axis: int | None = None, *, mode: str = "raise") -> Traced:
    x = constant(a).ravel() if axis is None else constant(a)
    axis = one_axis(axis or 0, x.ndim)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"expected the mode raise, wrap or clip, but got {mode!r}")
    if mode != "raise":
        size = np.int64(x.shape[axis])
        indices = np.mod(indices, size) if mode == "wrap" else np.clip(indices, 0, size - 1)
    return _gather(x, {axis: _as_item(indices)}, axis)


@implements(np.take_along_axis)
def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Traced:
    x = constant(arr).ravel() if axis is None else constant(arr)
    axis = one_axis(axis or 0, x.ndim)
    index = constant(positions(indices, x.shape[axis]))
    if index.ndim != x.ndim:
        raise ValueError(f"expected indices with {x.ndim} dimensions, but got {index}")
    shape = broadcast_shapes(resized(x.shape, axis, 1), index.shape)

    def body(found: Traced) -> Traced:
        loops = [loop_index(n) if size > 1 else 0 for n, size in enumerate(x.shape)]
        return element(x, [*loops[:axis], found, *loops[axis + 1 :]])

    return kernel(body, shape, [along(index, range(x.ndim), shape)])


@implements(np.repeat)
def repeat(a: Traced, repeats: Ints, axis: int | None = None) -> Traced:
    size = a.size if axis is None else a.shape[one_axis(axis, a.ndim)]
    return take(a, np.arange(size).repeat(np.asarray(repeats)), axis)
