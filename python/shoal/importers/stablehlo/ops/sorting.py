"""Sorting, by a bitonic network: about n log²n / 2 comparisons, in kernels that suit a GPU too."""

import numpy as np

from shoal._trace import Scalar, Traced, cast, constant, element, kernel, loop_index
from shoal._trace.control import fori_loop
from shoal._trace.dtypes import INT64
from shoal._trace.kernels import kernels
from shoal._trace.ufuncs import where

from ..evaluator import Evaluator, rule
from ..graph import Op
from ..views import View


def _masks(size: int) -> list[int]:
    """In each stage, element `i` meets element `i ^ mask`, and the lesser goes first."""
    levels = range((size - 1).bit_length())
    return [x for n in levels for x in [(2 << n) - 1, *(1 << k for k in reversed(range(n)))]]


@rule("sort")
def _sort(evaluator: Evaluator, op: Op, *operands: View) -> list[Traced]:
    """Sorts the elements' positions, which also break ties, so the sort is always stable."""
    values, rank = [x.value for x in operands], len(op.shape)
    dim = op.attributes.get("dimension", -1) % rank
    size = op.shape[dim]
    if size < 2 or 0 in op.shape:
        return values

    def at(x: Traced, place: Scalar) -> Traced:
        return element(x, [place if n == dim else loop_index(n) for n in range(rank)])

    def precedes(first: list[Traced], second: list[Traced]) -> Scalar:
        pairs = (x for pair in zip(first, second, strict=True) for x in pair)
        return evaluator.call(op.regions[0], *pairs)[0]

    masks = constant(np.array(_masks(size), INT64))

    def stage(number: Traced, order: Traced) -> Traced:
        mask = element(masks, [number])

        def exchange(own: Scalar) -> Traced:
            place = cast(loop_index(dim), INT64)
            partner = place ^ mask
            other = at(order, partner)
            early, late = where(place < partner, own, other), where(place < partner, other, own)
            first, second = ([at(x, n) for x in values] for n in (early, late))
            swaps = precedes(second, first) | (~precedes(first, second) & (late < early))
            # A partner past the end stands for an element that follows all others.
            return where(swaps & (partner < size), other, own)

        return kernel(exchange, op.shape, [(order, range(rank))])

    start = kernel(lambda: cast(loop_index(dim), INT64), op.shape)
    order = fori_loop(0, masks.size, stage, start)
    return kernels(lambda place: [at(x, place) for x in values], op.shape, [(order, range(rank))])
