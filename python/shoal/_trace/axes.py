"""Axes and shapes as users write them."""

import operator
from collections.abc import Iterable, Sequence
from typing import SupportsIndex, TypeAlias, cast

from .dtypes import Shape

Ints: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


def as_ints(numbers: Ints) -> tuple[int, ...]:
    if isinstance(numbers, Iterable) and getattr(numbers, "ndim", None) != 0:
        return tuple(map(operator.index, numbers))
    return (operator.index(cast(SupportsIndex, numbers)),)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def one_axis(axis: SupportsIndex, ndim: int) -> int:
    """Returns the position of an axis, which counts from the end if it is negative."""
    number = operator.index(axis)
    if not -ndim <= number < ndim:
        expected = f"an axis from {-ndim} to {ndim - 1}" if ndim else "no axis for a scalar"
        raise ValueError(f"expected {expected}, but got {number}")
    return number % ndim


def some_axes(axes: Ints | None, ndim: int) -> tuple[int, ...]:
    """Returns the positions of distinct axes; `None` stands for all."""
    if axes is None:
        return tuple(range(ndim))
    positions = tuple(one_axis(axis, ndim) for axis in as_ints(axes))
    if len(set(positions)) < len(positions):
        raise ValueError(f"expected each axis at most once, but got {axes}")
    return positions
