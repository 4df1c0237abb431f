"""Matrix products and einsum, as kernels in the form that the compiler sends to the matmul."""

import math
import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from .axes import as_ints, some_axes
from .casts import promoted
from .constants import constant
from .kernels import along, kernel
from .value import Operand, Traced, implements

# A tensor, and a label for each of its dimensions.
Term: TypeAlias = tuple[Traced, Sequence[Hashable]]


def _factors(*operands: Operand) -> list[Traced]:
    """NumPy's products make arrays of Python numbers first, so those are not weak."""
    return promoted(*(replace(constant(x), weak=False) for x in operands))


def _sizes(terms: Sequence[Term]) -> dict[Hashable, int]:
    sizes: dict[Hashable, int] = {}
    for x, labels in terms:
        for label, size in zip(labels, x.shape, strict=True):
            if sizes.get(label, 1) == 1:
                sizes[label] = size
            elif size not in (1, sizes[label]):
                raise _mismatch([x for x, _ in terms], sizes[label], size)
    return sizes


def _mismatch(operands: Sequence[Traced], first: int, second: int) -> ValueError:
    shapes = " and ".join(str(x.shape) for x in operands)
    return ValueError(
        f"expected the paired dimensions of {shapes} to match, but got {first} and {second}"
    )


def _contract(terms: Sequence[Term], kept: Sequence[Hashable]) -> Traced:
    """Multiplies one or two terms of one type, and sums over the labels that are not kept."""
    sizes = _sizes(terms)
    order = [*kept, *(label for label in sizes if label not in kept)]
    lengths = [sizes[label] for label in order]
    inputs = [along(x, [order.index(label) for label in labels], lengths) for x, labels in terms]
    shape, summed = lengths[: len(kept)], lengths[len(kept) :]

    def product(first: Traced, second: Traced | None = None) -> Traced:
        return first if second is None else first * second

    if not summed:
        return kernel(product, shape, inputs)
    zero = np.zeros((), terms[0][0].dtype)
    return kernel(lambda *x: x[-1] + product(*x[:-1]), shape, inputs, reduce=summed, start=zero)


@implements(np.matmul)
def matmul(x1: Operand, x2: Operand) -> Traced:
    a, b = _factors(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError(f"expected matrices or vectors, but got {a} and {b}; use * to scale")
    if a.shape[-1] != (inner := b.shape[-min(b.ndim, 2)]):
        raise _mismatch([a, b], a.shape[-1], inner)
    rows, columns = ["row"] * (a.ndim > 1), ["column"] * (b.ndim > 1)
    left: list[Hashable] = [*range(2 - a.ndim, 0), *rows, "inner"]
    right: list[Hashable] = [*range(2 - b.ndim, 0), "inner", *columns]
    batch = range(2 - max(a.ndim, b.ndim), 0)
    return _contract([(a, left), (b, right)], [*batch, *rows, *columns])


@implements(np.tensordot)
def tensordot(a: Operand, b: Operand, axes: Any = 2) -> Traced:
    a, b = _factors(a, b)
    pair = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = some_axes(as_ints(pair[0]), a.ndim), some_axes(as_ints(pair[1]), b.ndim)
    if len(left) != len(right):
        raise ValueError(f"expected as many axes of each operand, but got {axes}")
    paired = dict(zip(right, left, strict=True))
    for second, first in paired.items():
        if a.shape[first] != b.shape[second]:
            raise _mismatch([a, b], a.shape[first], b.shape[second])
    labels = [paired.get(n, a.ndim + n) for n in range(b.ndim)]
    kept = [n for n in [*range(a.ndim), *labels] if n not in left]
    return _contract([(a, range(a.ndim)), (b, labels)], kept)


@implements(np.dot)
def dot(a: Operand, b: Operand) -> Traced:
    return tensordot(a, b, (-1, -min(np.ndim(b), 2)) if np.ndim(a) and np.ndim(b) else 0)


@implements(np.inner)
def inner(a: Operand, b: Operand) -> Traced:
    return tensordot(a, b, (-1, -1) if np.ndim(a) and np.ndim(b) else 0)


@implements(np.outer)
def outer(a: Operand, b: Operand) -> Traced:
    return tensordot(np.ravel(a), np.ravel(b), 0)


def _labels(spec: str, ndim: int) -> list[Hashable]:
    """Labels the dimensions under an ellipsis by their distance from its end."""
    before, dots, after = spec.partition("...")
    unnamed = ndim - len(before) - len(after)
    if unnamed < 0 or (unnamed and not dots):
        raise ValueError(f"expected subscripts for {ndim} dimensions, but got '{spec}'")
    return [*before, *range(-unnamed, 0), *after]


def _parse(subscripts: str, operands: Sequence[Traced]) -> tuple[list[Term], list[Hashable]]:
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    specs = inputs.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*", spec) for spec in [*specs, output]):
        raise ValueError(f"expected subscripts such as 'ij,jk->ik', but got '{subscripts}'")
    if len(specs) != len(operands):
        raise ValueError(
            f"expected {len(specs)} operands for '{subscripts}', but got {len(operands)}"
        )
    terms: list[Term] = [(x, _labels(s, x.ndim)) for x, s in zip(operands, specs, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    sizes = _sizes(terms)
    unnamed = sum(isinstance(label, int) for label in sizes)
    kept = _labels(output, len(output.replace("...", "")) + unnamed)
    if len(set(kept)) < len(kept) or not set(kept) <= set(sizes):
        raise ValueError(f"expected distinct subscripts of the operands, but got '->{output}'")
    return terms, kept


@implements(np.einsum)
def einsum(subscripts: str, *operands: Operand, optimize: object = None) -> Traced:
    if not isinstance(subscripts, str):
        raise TypeError("expected the subscripts of np.einsum as one string, such as 'ij,jk->ik'")
    terms, kept = _parse(subscripts, _factors(*operands))
    sizes = _sizes(terms)

    def left_by(pair: tuple[int, int]) -> list[Hashable]:
        """Returns the labels of two terms that the result or another term still needs."""
        needed = {*kept, *(c for n, term in enumerate(terms) if n not in pair for c in term[1])}
        return list(dict.fromkeys(c for n in pair for c in terms[n][1] if c in needed))

    # Always multiply the two terms with the smallest product.
    while len(terms) > 2:
        pairs = [(first, second) for second in range(len(terms)) for first in range(second)]
        pair = min(pairs, key=lambda pair: math.prod(sizes[c] for c in left_by(pair)))
        labels = left_by(pair)
        product = _contract([terms[n] for n in pair], labels)
        terms = [*(term for n, term in enumerate(terms) if n not in pair), (product, labels)]
    return _contract(terms, kept)
