"""The layers of a transformer block, split as in Megatron-LM (Shoeybi et al., 2019)."""

import math
from collections.abc import Callable

import numpy as np

from .._trace import Operand, constant, kernel, loop_index
from .._trace.casts import result_type, rounded
from .._trace.collectives import all_reduce
from .._trace.dtypes import BFLOAT16
from .._trace.gradients import custom_vjp, stop_gradient
from .._trace.groups import NONE, Over, groups
from ._pieces import join_sequence, mask_padding, sum_parts, widened


def column_linear(
    x: Operand, weight: Operand, bias: Operand = None, *, over: Over, sequence: int | None = None
) -> Operand:
    """Returns the replica's columns of `x @ weight + bias`, from its columns of both.

    `x` is whole; or, if `sequence` gives its length, split along the axis before the last.
    """
    y = join_sequence(constant(x), over, sequence) @ weight
    return y if bias is None else y + bias


def row_linear(
    x: Operand, weight: Operand, bias: Operand = None, *, over: Over, sequence: int | None = None
) -> Operand:
    """Returns `x @ weight + bias`, from the replica's columns of `x` and rows of `weight`.

    `bias` is whole. So is the result; or, with `sequence`, it is split as `column_linear` takes it.
    """
    y = sum_parts(constant(x) @ weight, over, sequence)
    return y if bias is None else y + bias


def gelu(x: Operand) -> Operand:
    """The GELU activation, in the approximation by tanh that GPT-2 uses."""
    wide = widened(x)
    square = 0.044715 * wide * wide
    # From 5 on the tanh is 1 even in f64, and its slope of 0 must not meet an infinity.
    tanh = np.tanh(math.sqrt(2 / math.pi) * (wide + wide * np.where(square < 5, square, 5)))
    return rounded(0.5 * wide * (1 + tanh), x)


def _softmax(x: Operand, may_be_empty: bool) -> Operand:
    """With `may_be_empty`, a row that is all -inf gives zeros."""
    least = np.finfo(x.dtype).min if may_be_empty else None
    powers = np.exp(x - stop_gradient(x).max(axis=-1, keepdims=True, initial=least))
    total = powers.sum(axis=-1, keepdims=True)
    return powers * (1 / np.where(total == 0, 1, total))


def softmax(x: Operand) -> Operand:
    """Along the last axis, which is whole."""
    return rounded(_softmax(widened(x), may_be_empty=False), x)


def layer_norm(
    x: Operand,
    scale: Operand,
    bias: Operand,
    *,
    epsilon: float = 1e-5,
    over: Over = NONE,
    width: int | None = None,
) -> Operand:
    """Normalizes the last axis. If that is split `over` a group, `width` is its whole size.

    A replica that holds some of the tokens needs neither: the norm is then sequence-parallel as it
    stands, and `shoal.grad` sums the gradients of `scale` and `bias` over the replicas.
    """
    wide = widened(x)
    if width is None and groups(over).size() > 1:
        raise TypeError(f"expected `width`, the whole size of the axis that is split over {over}")
    size = wide.shape[-1] if width is None else width

    def mean(values: Operand) -> Operand:
        total = mask_padding(values, size, over=over).sum(axis=-1, keepdims=True)
        return all_reduce(total, over=over) / size

    centred = mask_padding(wide - mean(wide), size, over=over)
    normal = centred * (1 / np.sqrt(mean(centred * centred) + epsilon))
    return rounded(normal * scale + bias, x, scale, bias)


def _with_bf16_cotangent(x: Operand) -> Operand:
    """Keeps the backward products of an f32 product of bf16 factors as fast as the forward one."""
    same = custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, dy: (dy.astype(BFLOAT16),))
    return same(x)


def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    *,
    heads: int,
    over: Over = NONE,
    causal: bool = False,
    mask: Operand = None,
    dropout: Callable[[Operand], Operand] | None = None,
) -> Operand:
    """Scaled dot-product attention for the replica's share of `heads`. Nothing is sent.

    The operands and the result are [..., tokens, features], split as `column_linear` leaves them.
    A query sees the keys where `mask` is not zero; with `causal`, only those up to its own
    position. One that sees none gives zeros.
    The mask broadcasts to the weights, [..., own heads, queries, keys], which `dropout` may change.
    """
    own, left = divmod(heads, members := groups(over).size())
    if left or own < 1:
        raise ValueError(f"expected heads that {members} replicas divide, but got {heads}")

    def by_head(x: Operand) -> Operand:
        x = constant(x)
        if x.ndim < 2 or x.shape[-1] % own:
            raise ValueError(f"expected tokens whose features {own} heads divide, but got {x}")
        return x.reshape(*x.shape[:-1], own, x.shape[-1] // own)

    query, key, value = by_head(query), by_head(key), by_head(value)
    dtype = result_type(query, key)
    scores = np.einsum("...qhd,...khd->...hqk", widened(query), widened(key))
    scores = _with_bf16_cotangent(scores) if dtype == BFLOAT16 else scores
    scores = scores * (1 / math.sqrt(query.shape[-1]))
    if mask is not None and (mask := constant(mask)).dtype.kind not in "biu":
        raise TypeError(f"expected a mask that is true for the keys to see, but got {mask}")
    if causal:
        seen = kernel(lambda: loop_index(1) <= loop_index(0), scores.shape[-2:])
        mask = seen if mask is None else seen & (mask != 0)
    scores = scores if mask is None else np.where(mask, scores, -math.inf)
    weights = _softmax(scores, may_be_empty=True)
    # The weights' cotangent is a product like the scores, so it needs more range than f16 has.
    weights = weights.astype(dtype) if dtype == BFLOAT16 else weights
    mixed = np.einsum("...hqk,...khd->...qhd", dropout(weights) if dropout else weights, value)
    return rounded(mixed, query, key, value).reshape(*mixed.shape[:-2], own * mixed.shape[-1])
