"""Broadcasts and transposes that are not computed until something needs a tensor."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import numpy.typing as npt

from shoal._trace import DType, Shape, Traced, constant, kernel
from shoal._trace.constants import as_scalar
from shoal._trace.generic import IndexMap, Input
from shoal._trace.kernels import kernels, with_shape
from shoal._trace.scope import current


class View(NamedTuple):
    """A tensor whose elements are those of `source`. Kernels read through it by their maps."""

    # An array is one number.
    source: Traced | npt.NDArray[Any]
    # For each dimension of `source`, the one here that runs along it, or None if it has size 1.
    dims: tuple[int | None, ...]
    shape: Shape

    @classmethod
    def of(cls, x: "Traced | npt.NDArray[Any] | Self") -> Self:
        if isinstance(x, Traced | np.ndarray):
            return cls(x, tuple(range(x.ndim)), x.shape)
        return x

    @property
    def dtype(self) -> DType:
        return self.source.dtype

    @property
    def value(self) -> Traced:
        source, order = constant(self.source), [dim for dim in self.dims if dim is not None]
        if source.shape and source.size == math.prod(self.shape) and order == sorted(order):
            return with_shape(source, self.shape)
        if not source.shape and not self.shape:
            return source
        return kernel(lambda x: x, self.shape, [self.along(range(len(self.shape)))])

    def along(self, indices: IndexMap) -> Input:
        """Returns a kernel's input, given the index of each dimension."""
        return constant(self.source), ["0" if dim is None else indices[dim] for dim in self.dims]

    def moved(self, places: Sequence[int | None], shape: Shape) -> Self:
        """Moves each dimension to its place in `shape`. One of size 1 may grow, or have none."""
        kept = [
            None if place is None or size != shape[place] else place
            for place, size in zip(places, self.shape, strict=True)
        ]
        dims = tuple(None if dim is None else kept[dim] for dim in self.dims)
        return self._replace(dims=dims, shape=shape)


def each(body: Callable[..., Sequence[Any]], shape: Shape, *operands: View) -> list[Traced]:
    """Applies a function of scalars to operands that have `shape`, or no dimensions."""
    inputs = [x.along(range(len(x.shape))) for x in operands]
    if not shape and (current().is_kernel or all(x.is_scalar for x, _ in inputs)):
        return [as_scalar(x) for x in body(*(as_scalar(x.value) for x in operands))]
    return kernels(body, shape, inputs)
