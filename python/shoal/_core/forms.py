"""The type and layout of an array on the replicas."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

import numpy.typing as npt

from .. import _native
from .._trace.dtypes import DType, Shape, element_type, supported

Groups: TypeAlias = tuple[tuple[int, ...], ...]
# Each is a dimension, its length before the cut, and the groups that it is cut over.
Cuts: TypeAlias = tuple[tuple[int, int, Groups], ...]
_AnyGroups: TypeAlias = Iterable[Iterable[int]]


@dataclass(frozen=True, slots=True)
class Form:
    """Made by `make_form`. With no `shared` and no `cuts`, each replica has its own value."""

    dtype: DType
    piece_shape: Shape
    replicas: int
    shared: Groups
    cuts: Cuts
    # The shape on the host.
    shape: Shape = field(compare=False)
    # Equal for two forms that have the same bits in the same places.
    key: str = field(compare=False, repr=False)
    layout: _native.Layout = field(compare=False, repr=False)

    def with_dtype(self, dtype: npt.DTypeLike) -> "Form":
        if supported(dtype).itemsize != self.dtype.itemsize:
            raise TypeError(
                f"expected a dtype of {self.dtype.itemsize} bytes, like {self.dtype}, but got "
                f"{supported(dtype)}"
            )
        return _make(supported(dtype), self.piece_shape, self.replicas, self.shared, self.cuts)


def _frozen(groups: _AnyGroups) -> Groups:
    return tuple(sorted(map(tuple, groups), key=lambda group: min(group, default=0)))


@lru_cache(maxsize=4096)
def _make(dtype: DType, piece_shape: Shape, replicas: int, shared: Groups, cuts: Cuts) -> Form:
    numbers = [*piece_shape, *(member for group in shared for member in group)]
    for dim, size, over in cuts:
        numbers += [dim, size, *(member for group in over for member in group)]
    if min(numbers, default=0) < 0:
        raise ValueError(f"expected no negative size, axis or replica, but got {min(numbers)}")
    element = element_type(dtype)
    layout = _native.make_layout(element, piece_shape, replicas, shared, cuts)
    shape = tuple(layout.shape)
    local = (1,) * (len(shape) - len(piece_shape)) + piece_shape
    key = sys.intern(repr((element, shape, local, layout.boxes())))
    return Form(dtype, piece_shape, replicas, shared, cuts, shape, key, layout)


def make_form(
    dtype: npt.DTypeLike,
    piece_shape: Iterable[int],
    replicas: int,
    shared: _AnyGroups = (),
    cuts: Iterable[tuple[int, int, _AnyGroups]] = (),
) -> Form:
    """Describes an array by what one replica holds, padding included."""
    frozen_cuts = tuple((dim, size, _frozen(over)) for dim, size, over in cuts)
    return _make(supported(dtype), tuple(piece_shape), replicas, _frozen(shared), frozen_cuts)
