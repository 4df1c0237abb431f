"""Traced f32 sums of very many terms, against f64. Broadcasts give them terms without memory."""

import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal

from .programs import run_python

TENTH = np.float32(0.1)
EXACT = float(TENTH)
MODES = pytest.mark.parametrize(
    "options", [{}, {"deterministic": True}, {"optimize": False}], ids=str
)


def alone(function, *arguments, **options):
    results = shoal.jit(function, replicas=1, **options)(*(x[np.newaxis] for x in arguments))
    return [np.asarray(result)[0] for result in results]


def repeated(x, times):
    return np.broadcast_to(x, (times, *x.shape))


@MODES
def test_a_hundred_million_terms(options):
    def sums(one, row):
        return (
            repeated(one, 10**8).sum(),
            repeated(row, 10**4).sum(),
            repeated(row[:16], 10**7).sum(0),
        )

    whole, rows, columns = alone(sums, np.array(TENTH), np.full(10**4, TENTH), **options)
    assert_allclose([whole, rows, *(10 * columns)], 10**8 * EXACT, rtol=1e-5)


@MODES
def test_statistics_dots_and_gradients(options):
    def results(x):
        signs = np.where(np.arange(x.size) % 2 == 0, x, -x)
        slope = shoal.grad(lambda w: (w * x).sum())(x[0])
        return (
            x.mean(),
            signs.var(),
            np.linalg.norm(x),
            x @ x,
            np.cbrt(x).sum(),
            slope,
            x.cumsum()[-1],
        )

    n = 10**6
    expected = [
        EXACT,
        EXACT**2,
        n**0.5 * EXACT,
        n * EXACT**2,
        n * np.cbrt(EXACT),
        n * EXACT,
        n * EXACT,
    ]
    assert_allclose(alone(results, np.full(n, TENTH), **options), expected, rtol=1e-5)


@MODES
def test_long_products(options):
    def products(x, z):
        value, slopes = shoal.value_and_grad(np.prod)(x)
        return x.prod(), value, slopes[0] * x[0], x.reshape(-1, 4).prod(0).prod(), z.prod()

    x = (1 + (8 + np.arange(10**6) % 3) * 2.0**-23).astype(np.float32)
    z = x * np.complex64(1 + 1e-6j)
    expected = [x.prod(dtype=np.float64)] * 4 + [z.prod(dtype=np.complex128)]
    assert_allclose(alone(products, x, z, **options), expected, rtol=1e-6)


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize("shape", [(20_011,), (300_007,), (70, 301), (9001, 3), (3, 2, 5000)])
def test_more_totals_than_one_tile_holds(shape, deterministic):
    def sums(x, factors):
        terms = factors.reshape(-1, *[1] * x.ndim) * x
        return [terms.sum(0)]

    x = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    factors = np.full(300, TENTH)
    one, four = (alone(sums, x, factors, threads=n, deterministic=deterministic)[0] for n in (1, 4))
    assert_allclose(one, x.astype(np.float64) * 300 * EXACT, rtol=1e-5)
    assert_array_equal(one, four)


@pytest.mark.parametrize("deterministic", [False, True])
def test_sums_that_feed_a_collective_in_tiles(deterministic):
    x = np.full((2, 4000, 256), TENTH)
    results = []
    for chunk_bytes in 256, 1 << 20:
        options = {"replicas": 2, "chunk_bytes": chunk_bytes, "deterministic": deterministic}
        results.append(np.asarray(shoal.jit(lambda x: shoal.all_reduce(x.sum(0)), **options)(x)))
    assert_allclose(results, 8000 * EXACT, rtol=1e-5)
    if deterministic:
        assert_array_equal(*results)


@pytest.mark.gpu
@pytest.mark.slow
def test_gpu_threads_that_share_a_sum_and_still_take_many_terms():
    run_python("""
        total = shoal.jit(lambda x: np.broadcast_to(x, 4 * 10**7).sum(), replicas=1, backend="nccl")
        np.testing.assert_allclose(total(np.float32([0.1])), 4 * 10**6, rtol=2e-6)
    """)
