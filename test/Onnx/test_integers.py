"""Integer results keep every digit. The expected values come from Python's own integers."""

import math
from fractions import Fraction

import numpy as np
import pytest

from .models import run_node

TYPES = [np.int32, np.uint32, np.int64, np.uint64]
both_ways = pytest.mark.parametrize("is_folded", [False, True])


def reduce_rows(name, x, is_folded):
    (y,) = run_node(f"Reduce{name}", x, is_folded=is_folded, opset=13, axes=[1], keepdims=0)
    assert y.dtype == x.dtype
    return y.tolist()


@both_ways
@pytest.mark.parametrize("dtype", TYPES)
def test_a_norm_is_the_whole_part_of_the_root(rng, dtype, is_folded):
    most = np.iinfo(dtype).max // 5
    triples = rng.integers(0, most, (20, 1)) * [3, 4]
    x = np.concatenate([triples, triples - [1, 0], [[0, 0], [1, 1], [0, 1]]]).astype(dtype)
    x = np.concatenate([x, np.array([[np.iinfo(dtype).max, 0]], dtype)])
    x = np.concatenate([x, -x]) if np.iinfo(dtype).min else x
    assert reduce_rows("L2", x, is_folded) == [math.isqrt(a * a + b * b) for a, b in x.tolist()]


@both_ways
@pytest.mark.parametrize("dtype", TYPES)
def test_a_mean_does_not_overflow(rng, dtype, is_folded):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = rng.integers(least, most, (20, 3), dtype)
    x[0], x[1] = least, most
    assert reduce_rows("Mean", x, is_folded) == [int(Fraction(sum(row), 3)) for row in x.tolist()]


@both_ways
@pytest.mark.parametrize("dtype", TYPES)
def test_logarithms_of_sums(dtype, is_folded):
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    x = np.array([[most] * 3], dtype)
    assert reduce_rows("LogSum", x, is_folded) == [int(math.log(3 * most))]
    x = np.array([[most - 1] * 3, [least, least, most], [1, 5, 2], [least] * 3], dtype)
    wanted = [most, most, 5, least + 2 if least else 1]
    assert reduce_rows("LogSumExp", x, is_folded) == wanted


@both_ways
@pytest.mark.parametrize("dtype", [np.int8, np.uint64, np.float16, np.float64])
def test_a_whole_power_is_exact(dtype, is_folded):
    x, exponents = [3, -7, 2**62 + 1, 0, -1], [39, 21, 1, 0, 5]
    (y,) = run_node("Pow", np.int64(x), np.array(exponents, dtype), is_folded=is_folded)
    assert y.tolist() == list(map(pow, x, exponents))


@both_ways
@pytest.mark.parametrize(
    ("x", "exponents", "wanted"),
    [
        (np.int32([2, 1, -1, -1, -3]), np.int32([-1, -2, -3, -4, -1]), [0, 1, -1, 1, 0]),
        (np.int32([16, 10, 2]), np.float32([0.5, 1.5, -1]), [4, 31, 0]),
        (np.int64([-1, 0]), np.uint64([2**64 - 1, 2**63]), [-1, 0]),
        (np.float32([-1, -1]), np.int32([2**24 + 1, 2**24]), [-1, 1]),
    ],
)
def test_other_powers(x, exponents, wanted, is_folded):
    assert run_node("Pow", x, exponents, is_folded=is_folded)[0].tolist() == wanted


@both_ways
def test_whole_factors_of_a_gemm_are_exact(is_folded):
    big = np.int64([[2**60 + 1]])
    (y,) = run_node("Gemm", big, np.int64([[1]]), big, is_folded=is_folded, alpha=4.0, beta=-1.0)
    assert y.item() == 3 * (2**60 + 1)


def test_a_huge_unsigned_index_is_not_negative():
    (y,) = run_node("OneHot", np.uint64([2**64 - 1, 1]), np.int64(2), np.int32([0, 1]))
    assert y.tolist() == [[0, 0], [0, 1]]
