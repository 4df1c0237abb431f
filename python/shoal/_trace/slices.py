"""Reads and replaces windows of a tensor. A start may be traced, and is then clamped to fit."""

from collections.abc import Sequence

from .constants import as_tensor
from .dtypes import Shape
from .kernels import to_index
from .value import Operand, Traced, emit, empty


def _window(x: Traced, starts: Sequence[Operand], sizes: Shape, steps: Sequence[int]) -> str:
    axes = zip(starts, sizes, x.shape, strict=True)
    starts = [0 if size == whole else start for start, size, whole in axes]
    offsets = ", ".join(to_index(n) if isinstance(n, Traced) else str(n) for n in starts)
    return f"{x.ref}[{offsets}] {list(sizes)} {list(steps) or [1] * x.ndim}"


def extract(
    x: Traced, starts: Sequence[Operand], sizes: Sequence[int], steps: Sequence[int] = ()
) -> Traced:
    shape = tuple(sizes)
    if 0 in shape:
        return empty(shape, x.dtype)
    if shape == x.shape:
        return x
    return emit(
        f"tensor.extract_slice {_window(x, starts, shape, steps)} : {x.type} to", shape, x.dtype
    )


def insert(part: Traced, x: Traced, starts: Sequence[Operand], steps: Sequence[int] = ()) -> Traced:
    """Returns `x` with `part` in the window that `extract` would read."""
    if part.shape == x.shape or not part.size:
        return part if part.size else x
    part, where = as_tensor(part), _window(x, starts, part.shape, steps)
    return emit(f"tensor.insert_slice {part.ref} into {where} : {part.type} into", x.shape, x.dtype)
