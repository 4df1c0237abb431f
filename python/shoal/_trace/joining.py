"""Joining tensors, splitting them and padding them."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

from .axes import Ints, as_ints, one_axis, resized
from .casts import cast, promoted
from .constants import as_scalar, constant
from .indexing import take
from .scope import Scope, current
from .shapes import expand_dims
from .value import Operand, Traced, emit, implements


def part(x: Operand, axis: int, start: int | None, stop: int | None) -> Operand:
    return x[(slice(None),) * axis + (slice(start, stop),)]


@implements(np.concatenate)
def concatenate(
    arrays: Iterable[Operand], axis: int | None = 0, *, dtype: npt.DTypeLike | None = None
) -> Traced:
    parts = promoted(*arrays) if dtype is None else [cast(x, dtype) for x in arrays]
    if axis is None:
        parts, axis = [x.ravel() for x in parts], 0
    first = parts[0]
    axis = one_axis(axis, first.ndim)
    if len({(x.ndim, resized(x.shape, axis, 0)) for x in parts}) > 1:
        shapes = " and ".join(str(x.shape) for x in parts)
        raise ValueError(f"expected shapes that differ only along axis {axis}, but got {shapes}")
    refs, types = ", ".join(x.ref for x in parts), ", ".join(x.type for x in parts)
    shape = resized(first.shape, axis, sum(x.shape[axis] for x in parts))
    return emit(f"tensor.concat dim({axis}) {refs} : ({types}) ->", shape, first.dtype)


@implements(np.stack)
def stack(
    arrays: Iterable[Operand], axis: int = 0, *, dtype: npt.DTypeLike | None = None
) -> Traced:
    parts = [constant(x) for x in arrays]
    if len({x.shape for x in parts}) > 1:
        shapes = " and ".join(str(x.shape) for x in parts)
        raise ValueError(f"expected to stack values of one shape, but got {shapes}")
    return concatenate([expand_dims(x, axis) for x in parts], axis, dtype=dtype)


def _at_least(ndim: int, arrays: Iterable[Operand]) -> list[Traced]:
    return [x.reshape((1,) * (ndim - x.ndim) + x.shape) for x in map(constant, arrays)]


@implements(np.vstack)
def vstack(tup: Iterable[Operand]) -> Traced:
    return concatenate(_at_least(2, tup))


@implements(np.hstack)
def hstack(tup: Iterable[Operand]) -> Traced:
    parts = _at_least(1, tup)
    return concatenate(parts, 0 if parts[0].ndim == 1 else 1)


@implements(np.array_split)
def array_split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    axis = one_axis(axis, ary.ndim)
    cuts = as_ints(indices_or_sections)
    if np.ndim(indices_or_sections) == 0:
        if cuts[0] < 1:
            raise ValueError(f"expected at least one section, but got {cuts[0]}")
        each, longer = divmod(ary.shape[axis], cuts[0])
        cuts = tuple(n * each + min(n, longer) for n in range(1, cuts[0]))
    return [part(ary, axis, *ends) for ends in pairwise([None, *cuts, None])]


@implements(np.split)
def split(ary: Traced, indices_or_sections: Any, axis: int = 0) -> list[Traced]:
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"expected a size that {len(parts)} sections divide, but got {ary.shape[axis]}; "
            "np.array_split makes uneven ones"
        )
    return parts


@implements(np.roll)
def roll(a: Traced, shift: Ints, axis: Ints | None = None) -> Traced:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    for steps, number in np.broadcast(as_ints(shift), as_ints(axis)):
        along = one_axis(number, a.ndim)
        cut = int(-steps % max(a.shape[along], 1))
        a = concatenate([part(a, along, cut, None), part(a, along, None, cut)], along)
    return a


def _pad_axis(x: Traced, axis: int, before: int, after: int, value: Operand) -> Traced:
    if not before and not after:
        return x
    fill = as_scalar(cast(value, x.dtype))
    with Scope(current().trace) as scope:
        scope.add(f"tensor.yield {fill.ref} : {fill.type}", results=0)
    region = scope.region(", ".join(f"{scope.trace.new_name()}: index" for _ in x.shape))
    low, high = ([n * (d == axis) for d in range(x.ndim)] for n in (before, after))
    shape = resized(x.shape, axis, before + x.shape[axis] + after)
    return emit(f"tensor.pad {x.ref} low{low} high{high} {region} : {x.type} to", shape, x.dtype)


@implements(np.pad)
def pad(
    array: Traced, pad_width: Any, mode: Any = "constant", *, constant_values: Operand = 0
) -> Traced:
    modes = ("constant", "edge", "reflect", "symmetric", "wrap")
    if mode not in modes:
        raise ValueError(f"expected one of the modes {', '.join(modes)}, but got {mode!r}")
    widths = np.broadcast_to(pad_width, (array.ndim, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        raise ValueError(f"expected widths that are integers from 0, but got {pad_width}")
    fills = np.full((array.ndim, 2), None)
    if isinstance(constant_values, Traced):
        fills.fill(constant_values)
    else:
        fills[:] = constant_values
    for axis, (before, after) in enumerate(widths.tolist()):
        if mode == "constant":
            array = _pad_axis(array, axis, before, 0, fills[axis, 0])
            array = _pad_axis(array, axis, 0, after, fills[axis, 1])
        elif before or after:
            array = take(array, np.pad(np.arange(array.shape[axis]), (before, after), mode), axis)
    return array
