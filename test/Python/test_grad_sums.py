"""Sums of many cotangents or updates keep their digits."""

import ml_dtypes
import numpy as np
import pytest
import shoal
from shoal._trace import kernel

from .programs import alone

BF16 = ml_dtypes.bfloat16


def wide(x):
    return x.astype(np.float32).sum()


def looped(trip_count, term):
    return shoal.fori_loop(0, trip_count, lambda i, total: total + term(i), np.float32(0))


# A bf16 total of ones stops at 256. Each loss has the slope 320 in the first element.
@pytest.mark.parametrize(
    "loss",
    [
        lambda w, n: looped(320, lambda i: wide(w)),
        lambda w, n: looped(n, lambda i: wide(w.T @ np.full(2, 1, BF16))),
        lambda w, n: looped(640, lambda i: wide(w[i % 2])),
        lambda w, n: looped(320, lambda i: wide(w[i - i, 0])),
        lambda w, n: looped(320, lambda i: looped(2, lambda j: wide(w[j]))),
        lambda w, n: looped(320, lambda i: shoal.cond(i < n, lambda: wide(w), lambda: wide(-w))),
        lambda w, n: shoal.fori_loop(0, 320, lambda i, c: (c[0], c[1] + wide(c[0])), (w, 0.0))[1],
    ],
    ids=["whole", "product", "rows", "element", "nested", "branch", "carried"],
)
def test_a_loops_cotangents_add_up_in_f32(loss):
    gradient = alone(shoal.grad(loss), np.ones((2, 2), BF16), 320)
    assert (gradient.dtype, gradient[0, 0]) == (BF16, 320)


@pytest.mark.parametrize(
    ("shape", "term"),
    [
        ((), lambda w, i: w),
        ((2, 2), lambda w, i: w @ np.ones((2, 1), np.float32)),
        ((2, 2), lambda w, i: w[i - i]),
        ((2, 2), lambda w, i: looped(2, lambda j: wide(w[j]))),
        ((2, 2), lambda w, i: shoal.cond(i >= 0, lambda: w, lambda: -w)),
        ((5000, 2), lambda w, i: w[np.arange(2) * i % 5000] * np.float32([[1], [0]])),
    ],
    ids=["scalar", "product", "row", "rows", "branch", "gather"],
)
@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_a_long_loops_cotangents_add_up_in_f64(shape, term, dtype):
    def loss(w):
        return looped(100, lambda _: looped(100, lambda i: wide(term(w, i).real) * 0.1))

    gradient = alone(shoal.grad(loss), np.ones(shape, dtype))
    assert (gradient.dtype, gradient.flat[0]) == (dtype, pytest.approx(1000, rel=2e-6))


def test_a_differentiated_sum_that_skips_terms_keeps_its_digits():
    def loss(x):
        def add(x, total):
            return np.where(x > 0, total + x, total)

        return kernel(add, (), [(x, [0])], reduce=x.shape, start=np.float32(0))

    x = np.full(20_000, 0.1, np.float32)
    assert alone(lambda x: shoal.value_and_grad(loss)(x)[0], x) == pytest.approx(2000, rel=1e-6)


@pytest.mark.parametrize("part", [lambda w, k: w, lambda w, k: w[: k + 1]], ids=["whole", "slice"])
def test_unrolled_cotangents_add_up_in_f32(part):
    # The backward pass meets the large term first, to which bf16 cannot add 1.
    factors = [1, 1, 1, 1, 256]

    def loss(w):
        return sum(wide(np.exp(part(w, k) * f + k - k)) for k, f in enumerate(factors))

    assert alone(shoal.grad(loss), np.zeros(6, BF16))[0] == 260


def test_a_stack_of_layers_gets_no_f32_copy_of_its_gradient():
    def loss(w, x):
        return wide(shoal.fori_loop(0, len(w), lambda i, h: np.tanh(h @ w[i]), x))

    step = shoal.jit(shoal.grad(loss), replicas=1, inputs=shoal.shared())
    w = np.zeros((16, 64, 64), BF16)
    assert step.compile(w, w[0, :2]).report["pool_bytes"] < w.nbytes


@pytest.mark.parametrize("size", [8, 40, 200_000], ids=["tiny", "small", "large"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex64, BF16])
def test_many_terms_in_one_element(size, dtype, rng):
    ids = rng.choice([0, 7, -1], 20_000, p=[0.98, 0.01, 0.01])
    table, terms = np.ones((size, 2), dtype), np.full((len(ids), 2), 0.1, dtype)

    def both(table, ids, terms):
        slope = shoal.grad(lambda t: wide((t[ids] * terms).real) + wide(t.real))(table)
        return np.stack([shoal.scatter_add(table, ids, terms), slope])

    np.add.at(expected := table.astype(complex), ids, terms.astype(complex))
    found = alone(both, table, ids, terms)
    assert found.dtype == dtype
    np.testing.assert_allclose(
        found.astype(complex), [expected] * 2, 2**-7 if dtype is BF16 else 1e-6
    )


def test_a_few_f16_updates_of_a_large_table_do_not_overflow():
    updates = np.float16([[60000, 5, 60000, -60000]])
    found = alone(
        lambda *x: shoal.scatter_add(*x, axis=1),
        np.zeros((1, 99), np.float16),
        np.uint8([3, 98, 3, 3]),
        updates,
    )
    assert (found[0, 3], found[0, 98], np.count_nonzero(found)) == (60000, 5, 2)


def test_steps_of_an_f16_derivative_do_not_overflow():
    def loss(x):
        return wide(np.arcsinh(x[0])) + wide(np.arctan2(x[1], x[2])) + wide(x[3:].max()) * 1024

    found = alone(shoal.grad(loss), np.full(3 + 2**17, 512, np.float16))
    np.testing.assert_allclose(found[:4], [2**-9, 2**-10, -(2**-10), 2**-7], 1e-3)


def test_a_product_that_is_differentiated_is_still_taken_in_f32():
    x = np.float16([512, 512, 1 / 1024])
    assert alone(lambda x: shoal.value_and_grad(np.prod)(x)[0], x) == 256
