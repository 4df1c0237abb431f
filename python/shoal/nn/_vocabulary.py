"""The two ends of a language model, with the vocabulary split over a group."""

import math

import numpy as np

from .._trace import Operand, constant
from .._trace.collectives import all_reduce, rank
from .._trace.dtypes import family
from .._trace.gradients import stop_gradient
from .._trace.groups import NONE, Over
from ._pieces import check_piece, mask_padding, places, sum_parts, widened


def _clamped(ids: Operand, vocabulary: int) -> Operand:
    ids = constant(ids)
    if ids.dtype.kind not in "iu":
        raise TypeError(f"expected integers as token ids, but got {ids}")
    return np.clip(ids.astype(np.int64), 0, vocabulary - 1)


def embedding(
    ids: Operand, table: Operand, *, vocabulary: int, over: Over = NONE, sequence: int | None = None
) -> Operand:
    """Returns the rows `ids` of a table of `vocabulary` rows, from the replica's piece of them.

    `sequence` is as in `row_linear`. An id outside the vocabulary gives a row of NaN.
    """
    ids, table = constant(ids), constant(table)
    if family(table.dtype) not in "fc":
        raise TypeError(
            f"expected a table of floats, which can flag a bad id with NaN, but got {table}; "
            "convert it with astype"
        )
    check_piece(len(table), vocabulary, over, "a vocabulary")
    rows = _clamped(ids, vocabulary) - rank(over) * len(table)
    found = np.take(table, rows, axis=0, mode="clip")
    is_own = (rows >= 0) & (rows < len(table))
    own = np.where(is_own[..., None], found, 0)
    is_known = (ids >= 0) & (ids < vocabulary)
    return sum_parts(np.where(is_known[..., None], own, math.nan), over, sequence)


def cross_entropy(
    logits: Operand, targets: Operand, *, vocabulary: int, over: Over = NONE, smoothing: float = 0
) -> Operand:
    """Returns each token's loss, from the replica's piece of its `vocabulary` logits.

    `smoothing` is the share of the target that is spread evenly over the whole vocabulary.
    A negative target, such as PyTorch's -100, has a loss of zero. A too large one makes the loss
    and its gradient NaN.
    """
    logits, given, targets = widened(logits), constant(targets), _clamped(targets, vocabulary)
    if not logits.ndim or logits.shape[:-1] != targets.shape:
        raise ValueError(f"expected a target for each row of {logits}, but got {targets}")
    if not 0 <= smoothing <= 1:
        raise ValueError(f"expected a smoothing from 0 to 1, but got {smoothing}")
    check_piece(logits.shape[-1], vocabulary, over, "a vocabulary")

    def real(x: Operand, fill: float) -> Operand:
        return mask_padding(x, vocabulary, over=over, fill=fill)

    largest = all_reduce(stop_gradient(real(logits, -math.inf)).max(axis=-1), "max", over=over)
    shifted = logits - stop_gradient(largest)[..., None]
    is_target = places(logits.shape[-1], over) == targets[..., None]
    expected = np.where(is_target, shifted, 0)
    if smoothing:
        expected = (1 - smoothing) * expected + smoothing / vocabulary * real(shifted, 0)
    powers = np.exp(real(shifted, -math.inf))
    total, expected = all_reduce((powers.sum(axis=-1), expected.sum(axis=-1)), over=over)
    weight = np.where(given < vocabulary, 1, math.nan).astype(total.dtype)
    return np.where(given < 0, 0, weight * (np.log(total) - expected))
