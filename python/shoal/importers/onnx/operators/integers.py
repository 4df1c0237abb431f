"""Formulas on integers that keep every digit, where floats or an overflow on the way would not.

A result that is a fraction rounds towards zero.
"""

import math

import numpy as np

from .registry import Tensor

Axes = tuple[int, ...]


def _in_64_bits(x: Tensor) -> Tensor:
    return x.astype(f"{x.dtype.kind}8")


def _total(x: Tensor, axes: Axes) -> Tensor:
    return np.sum(x, axes, x.dtype, keepdims=True)


def mean(x: Tensor, axes: Axes) -> Tensor:
    """Quotients and remainders are summed apart, since the elements' sum may not fit."""
    x, count = _in_64_bits(x), max(math.prod(x.shape[axis] for axis in axes), 1)
    rests = _total(x % count, axes)
    below = _total(x // count, axes) + rests // count
    return below + ((below < 0) & (rests % count != 0))


def _square(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the low 64 bits of `x * x`, and `a` and a float `b` such that it is a * 2**64 + b."""
    low = (x & 2**32 - 1).astype(np.float64)
    return x * x, (x >> 32) * (x >> 32), low * (2 * x.astype(np.float64) - low)


def norm(x: Tensor, axes: Axes) -> Tensor:
    """Corrects a root in floats by a step of Newton's method, and then by at most one."""
    sums = [_total(part, axes) for part in _square(abs(_in_64_bits(x)).astype(np.uint64))]

    def residual(root: Tensor) -> Tensor:
        """The sum of squares less the root's. The low bits give a small one exactly."""
        bits, high, rest = (a - b for a, b in zip(sums, _square(root), strict=True))
        near = high.astype(np.int64) * 2.0**64 + rest
        return np.where(abs(near) < 2.0**62, bits.astype(np.int64), near)

    guess = np.sqrt(sums[1] * 2.0**64 + sums[2])
    root = np.minimum(guess, np.nextafter(2.0**64, 0)).astype(np.uint64)
    step = np.rint(residual(root) / np.maximum(2 * guess, 1))
    root = root + step.astype(np.int64).astype(np.uint64)
    return root - (residual(root) < 0)


def log_sum(x: Tensor, axes: Axes) -> Tensor:
    return np.log(_total(x.astype(np.float64), axes))


def log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    top = _in_64_bits(np.max(x, axes, keepdims=True, initial=np.iinfo(x.dtype).min))
    gaps = top.astype(np.uint64) - _in_64_bits(x).astype(np.uint64)
    extra = np.log(_total(np.exp(-gaps.astype(np.float64)), axes))
    whole: Tensor = np.where(top + extra < 0, np.ceil(extra), np.floor(extra))
    return top + whole.astype(top.dtype)


def power(x: Tensor, exponent: Tensor) -> Tensor:
    if exponent.dtype.kind not in "iu":
        exponent = exponent.astype(np.float64)
        is_whole = (np.floor(exponent) == exponent) & (abs(exponent) < 2.0**63)
        exact = power(x, np.where(is_whole, exponent, 0).astype(np.int64))
        return np.where(is_whole, exact, np.power(x, exponent).astype(x.dtype))
    exponent = exponent.astype(np.int64)
    # Only 1 and -1 have whole reciprocals.
    found = np.power(x.astype(np.int64), np.where(exponent < 0, exponent & 1, exponent))
    return np.where((exponent < 0) & (abs(x) != 1), 0, found)
