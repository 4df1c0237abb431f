"""`linalg.generic` ops whose bodies are written with traced scalars."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from .constants import as_scalar, as_tensor, constant
from .dtypes import INT64, Shape, tensor_type
from .generic import Input, generic
from .scope import current
from .value import Operand, Traced, emit, emit_scalar, empty


def kernel(
    body: Callable[..., Operand],
    shape: Sequence[int],
    inputs: Sequence[Input] = (),
    *,
    reduce: Sequence[int] = (),
    start: Operand = None,
) -> Traced:
    """Returns the tensor of `shape` whose elements `body` computes from those of `inputs`.

    The loops are one for each dimension of `shape`, and then one for each size in `reduce`.
    `body` gets an element of each input. It may use ufuncs, `np.where`, `astype`, `loop_index`,
    `element` and scalars from outside. With `start`, which is broadcast to `shape`, it also gets
    the total so far, and returns the next. A 1-D convolution with stride 2 is:

        kernel(lambda x, w, total: total + x * w, [length], [(x, ["d0 * 2 + d1"]), (w, [1])],
               reduce=w.shape, start=np.float32(0))
    """
    starts = [] if start is None else [start]
    return kernels(lambda *x: [body(*x)], shape, inputs, reduce=reduce, starts=starts)[0]


def kernels(
    body: Callable[..., Sequence[Operand]],
    shape: Sequence[int],
    inputs: Sequence[Input] = (),
    *,
    reduce: Sequence[int] = (),
    starts: Sequence[Operand] = (),
) -> list[Traced]:
    """Like `kernel`, for a `body` that returns an element of each of several results."""
    shape = tuple(map(int, shape))
    totals = [as_tensor(broadcast_to(start, shape)) for start in starts]
    return generic(lambda *x: list(map(as_scalar, body(*x))), shape, inputs, reduce, totals)


def to_index(x: Operand) -> str:
    """Returns the name of an integer scalar as a value of MLIR's `index` type."""
    x = as_scalar(x)
    if x.dtype.kind not in "iu":
        raise TypeError(f"expected an integer, but got {x}; convert it with astype")
    op = "index_cast" if x.dtype.kind == "i" else "index_castui"
    return current().add(f"arith.{op} {x.ref} : {x.type} to index")[0]


def element(x: Traced, indices: Sequence[Operand]) -> Traced:
    """Returns one element of a tensor, also in a kernel's body. Indices are clamped."""
    where = ", ".join(map(to_index, indices))
    return emit_scalar(f"tensor.extract {x.ref}[{where}] : {x.type}", x.dtype)


def with_shape(x: Traced, shape: Shape) -> Traced:
    """Returns the same elements in another shape."""
    if x.shape == shape:
        return x
    if not x.size:
        return empty(shape, x.dtype)
    x, listed = as_tensor(x), tensor_type((len(shape),), INT64)
    (sizes,) = current().add(f"arith.constant dense<{list(shape) or ''}> : {listed}")
    return emit(f"tensor.reshape {x.ref}({sizes}) : ({x.type}, {listed}) ->", shape, x.dtype)


def along(x: Traced, loops: Sequence[int], sizes: Sequence[int]) -> Input:
    """Reads each dimension of `x` along one of the loops with `sizes`, broadcasting those of 1."""
    kept = [loop for loop, size in zip(loops, x.shape, strict=True) if size == sizes[loop]]
    return with_shape(x, tuple(sizes[loop] for loop in kept)), kept


def broadcast_input(x: Traced, shape: Shape) -> Input:
    return along(x, range(len(shape) - x.ndim, len(shape)), shape)


def broadcast_shapes(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise ValueError(f"expected shapes that broadcast together, but got {listed}") from None


def broadcast_to(operand: Operand, shape: Shape) -> Traced:
    x = constant(operand)
    if broadcast_shapes(x.shape, shape) != shape:
        raise ValueError(f"expected a shape that broadcasts to {shape}, but got {x.shape}")
    if x.shape == shape:
        return replace(x, weak=False)
    return kernel(lambda x: x, shape, [broadcast_input(x, shape)])


def elementwise(body: Callable[..., Operand], *operands: Operand) -> Traced:
    """Applies `body`, as `kernel` takes it, to operands that broadcast together."""
    values = [constant(x) for x in operands]
    if current().is_kernel or all(x.is_scalar for x in values):
        return replace(as_scalar(body(*map(as_scalar, values))), weak=False)
    shape = broadcast_shapes(*(x.shape for x in values))
    return kernel(body, shape, [broadcast_input(x, shape) for x in values])
