"""Products and convolutions, as kernels in the form that the compiler sends to the matmul."""

import math
from collections.abc import Sequence

import numpy as np

from shoal._trace import Scalar, Shape, Traced, cast, kernel
from shoal._trace.dtypes import dtype_of, element_type, family, promote
from shoal._trace.generic import Input
from shoal._trace.kernels import elementwise
from shoal._trace.rules import full_product
from shoal._trace.shapes import flip, moveaxis

from ..evaluator import Evaluator, rule
from ..graph import Op
from ..views import View
from .accuracy import rounded_to
from .shapes import padded


def _rounded(factor: Input, element: str) -> Input:
    x, indices = factor
    if element_type(x.dtype) == element:
        return factor
    return elementwise(lambda x: rounded_to(x, element), x), indices


def _product(op: Op, factors: Sequence[Input], shape: Shape, summed: Sequence[int]) -> Traced:
    """The compiler gives a sum in f16 or bf16 an accumulator of f32."""
    dtype, is_full = op.dtype, "HIGHEST" in op.attributes.get("precision_config", ())
    if algorithm := op.attributes.get("algorithm"):
        if {family(x.dtype) for x in (*op.operands, *op.results)} != {"f"}:
            raise TypeError(f"expected an algorithm only for real floats, but got {op.dtype}")
        factors = list(map(_rounded, factors, algorithm))
        dtype, is_full = dtype_of(algorithm.total), "f32" in (algorithm.left, algorithm.right)
    types = {dtype, *(x.dtype for x, _ in factors)}
    wide = dtype if dtype.kind in "iu" or len(types) == 1 else promote(*types)

    def term(a: Scalar, b: Scalar) -> Scalar:
        a, b = cast(a, wide), cast(b, wide)
        return full_product(a, b) if is_full else a * b

    if summed:
        zero = np.zeros((), wide)
        y = kernel(lambda a, b, y: y + term(a, b), shape, factors, reduce=summed, start=zero)
    else:
        y = kernel(term, shape, factors)
    return cast(cast(y, dtype), op.dtype)


@rule("dot_general")
def _dot_general(_: Evaluator, op: Op, left: View, right: View) -> Traced:
    rank, batches = len(op.shape), len(op["lhs_batching_dimensions"])
    order = op.attributes.get("permutation", range(rank))
    places = [order.index(dim) for dim in range(rank)]
    free, factors = iter(places[batches:]), []
    for x, side in ((left, "lhs"), (right, "rhs")):
        loops = dict(zip(op[f"{side}_batching_dimensions"], places, strict=False))
        loops |= {dim: n for n, dim in enumerate(op[f"{side}_contracting_dimensions"], rank)}
        factors.append(
            x.along([loops[n] if n in loops else next(free) for n in range(len(x.shape))])
        )
    summed = [left.shape[dim] for dim in op["lhs_contracting_dimensions"]]
    return _product(op, factors, op.shape, summed)


def _arranged(op: Op, x: Traced, prefix: str, first: str, last: str) -> Traced:
    dims = op[f"{prefix}_{first}_dimension"], op[f"{prefix}_{last}_dimension"]
    return x.transpose(dims[0], *op[f"{prefix}_spatial_dimensions"], dims[1])


@rule("convolution")
def _convolution(_: Evaluator, op: Op, image: View, weights: View) -> View:
    """Copies each window into a row of a matrix, and multiplies that with the weights."""
    if 0 in (*op.shape, *weights.shape):
        return View(np.zeros((), op.dtype), (), op.shape)
    count = len(op.shape) - 2
    strides, spacings, dilations = (
        op.attributes.get(key) or [1] * count
        for key in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding = [(0, 0), *(op.attributes.get("padding") or [(0, 0)] * count), (0, 0)]
    x = _arranged(op, image.value, "input", "batch", "feature")
    low, high = zip(*padding, strict=True)
    x = padded(x, np.zeros((), x.dtype), low, high, [0, *(n - 1 for n in spacings), 0])
    w = _arranged(op, weights.value, "kernel", "input_feature", "output_feature")
    w = flip(w, [n for n, flag in enumerate(op.attributes.get("window_reversal", ()), 1) if flag])
    depth, *taps, filters = w.shape
    positions = [op.shape[dim] for dim in op["output_spatial_dimensions"]]
    batch = op.shape[op["output_batch_dimension"]]
    by_feature, by_batch = op["feature_group_count"], op["batch_group_count"]
    groups = by_feature * by_batch

    # The loops are the group, the batch, the positions, the taps and the features.
    sliding = (
        f"d{2 + n} * {stride} + d{2 + count + n} * {dilation}"
        for n, (stride, dilation) in enumerate(zip(strides, dilations, strict=True))
    )
    last = 2 + 2 * count
    first_index = f"d0 * {batch} + d1" if by_batch > 1 else 1
    last_index = f"d0 * {depth} + d{last}" if by_feature > 1 else last
    rows = kernel(
        lambda x: x,
        [groups, batch, *positions, *taps, depth],
        [(x, [first_index, *sliding, last_index])],
    )
    inner, outer = math.prod(taps) * depth, batch * math.prod(positions)
    w = moveaxis(w, 0, -2).reshape(inner, groups, filters // groups)
    factors = [(rows.reshape(groups, outer, inner), [1, 0, 3]), (w, [3, 1, 2])]
    y = _product(op, factors, (outer, groups, filters // groups), [inner])
    places = [op[f"output_{x}"] for x in ("batch_dimension", "feature_dimension")]
    places[1:1] = op["output_spatial_dimensions"]
    return View.of(y.reshape(batch, *positions, filters)).moved(places, op.shape)
