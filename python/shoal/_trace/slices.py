"""Reads and replaces windows of a tensor. A start may be traced, and is then clamped to fit."""

from collections.abc import Sequence

from .constants import as_tensor
from .dtypes import Shape
from .kernels import to_index
from .value import Operand, Traced, emit, empty


def _window(x: Traced, starts: Sequence[Operand], sizes: Shape, steps: Sequence[int]) -> str:
    offsets = ", ".join(to_index(n) if isinstance(n, Traced) else str(n) for n in starts)
    return f"{x.ref}[{offsets}] {list(sizes)} {list(steps) or [1] * x.ndim}"


def extract_slice(
    x: Traced, starts: Sequence[Operand], sizes: Shape, steps: Sequence[int] = ()
) -> Traced:
    if 0 in sizes:
        return empty(sizes, x.dtype)
    where = _window(x, starts, sizes, steps)
    return emit(f"tensor.extract_slice {where} : {x.type} to", sizes, x.dtype)


def insert_slice(
    part: Traced, x: Traced, starts: Sequence[Operand], steps: Sequence[int] = ()
) -> Traced:
    part, where = as_tensor(part), _window(x, starts, part.shape, steps)
    return emit(f"tensor.insert_slice {part.ref} into {where} : {part.type} into", x.shape, x.dtype)
