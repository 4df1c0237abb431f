"""Reductions and contractions, against NumPy."""

import numpy as np
import pytest
import shoal

from .numpy_peer import BFLOAT16, DTYPES, Case, check, check_each, pick, random_shape, sample

REAL = [dtype for dtype in DTYPES if dtype.kind != "c"]
# NumPy rounds each step of these in float16, where Shoal rounds once.
WIDE = [dtype for dtype in DTYPES if dtype != np.float16]
REDUCTIONS = {
    **dict.fromkeys([np.sum, np.prod, np.var, np.std], WIDE),
    **dict.fromkeys([np.mean, np.any, np.all], DTYPES),
    **dict.fromkeys([np.min, np.max, np.argmin, np.argmax], REAL),
}


def test_random_reductions(rng):
    def case(function):
        x = sample(rng, random_shape(rng, 1), pick(rng, REDUCTIONS[function]))
        axes = [None, int(rng.integers(-x.ndim, x.ndim))]
        if function not in (np.argmin, np.argmax):
            axes.append(tuple(rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)].tolist()))
        options = {"axis": pick(rng, axes), "keepdims": pick(rng, [False, True])}
        return Case((function, x, options), lambda x: function(x, **options), (x,))

    check([case(function) for function in REDUCTIONS for _ in range(7)])


def test_running_totals(rng):
    check_each(
        [
            lambda x: [x.cumsum(), x.cumsum(0), np.cumprod(x, -1), x[:, :0].cumsum(1)],
            lambda x: [np.cumsum(x > 1), np.cumsum(x, 1, np.int8), x[0, 0].cumsum()],
        ],
        sample(rng, (3, 7)),
    )


def test_extremes_find_the_first_nan_or_the_first_of_equals():
    x = np.array([[1, np.nan, 3, np.nan], [2, 7, 7, 2], [-np.inf] * 4, [np.inf] * 4], np.float32)
    check_each([lambda x: [x.max(1), x.min(1), x.argmax(1), x.argmin(-1), x.argmax()]], x)


def test_reduction_options(rng):
    check_each(
        [
            lambda x, n: [
                x[:0].sum(0),
                x[:, :0].prod(1),
                x[:0].max(initial=3),
                x[:0].all(),
                x[0, 0].sum(),
            ],
            lambda x, n: [n.sum(dtype=np.uint8), n.mean(dtype=np.float32), x.var(0, ddof=1)],
            lambda x, n: [
                x.sum(where=n > 100),
                x.min(1, initial=1, where=n > 100),
                x[0, 0].argmax(),
            ],
            lambda x, n: [np.add.reduce(n), np.maximum.reduce(x, 1), np.linalg.norm(x, axis=1)],
        ],
        sample(rng, (3, 4)),
        np.arange(12, dtype=np.uint8).reshape(3, 4) * 23,
    )


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16])
def test_half_precision_accumulates_in_float32(dtype):
    x = np.ones((2, 4096), dtype)
    function = lambda x: [x.sum(1), x @ x.T, (x * 64).mean()]  # noqa: E731
    expected = lambda x: [np.full(s, v, dtype) for s, v in [(2, 4096), ((2, 2), 4096), ((), 64)]]  # noqa: E731
    check([Case(dtype, function, (x,), expected)])


def test_random_matmuls(rng):
    def case():
        batch, (m, k, n) = random_shape(rng, 0, 2), rng.integers(1, 6, 3)
        lead = lambda: [pick(rng, [1, size, size]) for size in batch[rng.integers(3) :]]  # noqa: E731
        shapes = pick(rng, [(*lead(), m, k)] * 3 + [k]), pick(rng, [(*lead(), k, n)] * 3 + [k])
        dtypes = pick(rng, [["float32"] * 2, rng.choice(REAL, 2)])
        operands = tuple(sample(rng, *pair) for pair in zip(shapes, dtypes, strict=True))
        operands = tuple(abs(x) for x in operands)
        return Case((shapes, dtypes), pick(rng, [np.matmul, np.matmul, np.dot]), operands)

    check([case() for _ in range(30)])


def test_random_einsums(rng):
    def case():
        sizes = dict(zip("abcde", rng.integers(1, 5, 5), strict=True))
        specs = [
            "".join(rng.choice(list(sizes), rng.integers(4))) for _ in range(rng.integers(1, 5))
        ]
        used = rng.permutation(sorted(set("".join(specs))))
        output = pick(rng, ["", *["->" + "".join(used[: rng.integers(4)])] * 2])
        subscripts, dtype = ",".join(specs) + output, pick(rng, ["float32", "float64", "int32"])
        operands = tuple(sample(rng, [sizes[c] for c in spec], dtype) for spec in specs)
        return Case(subscripts, lambda *x: np.einsum(subscripts, *x), operands)

    check([case() for _ in range(30)])


def test_other_products(rng):
    check_each(
        [
            lambda x, y: [np.einsum("...j,...jk->...k", x, y), np.einsum("i...,i...", x, x[:, :1])],
            lambda x, y: [np.tensordot(x, y, 1), np.tensordot(x, x, ([0, 2], [0, -1]))],
            lambda x, y: [np.inner(x, x), np.outer(y, x[0, 0]), np.dot(x, 2.0), x.dot(y)],
            lambda x, y: [x[..., :0] @ y[:0], np.ones((2, 4), np.float32) @ y, (x * 1j) @ y],
        ],
        sample(rng, (2, 3, 4)),
        sample(rng, (4, 5)),
    )


@pytest.mark.parametrize("dtype", [np.float32, BFLOAT16])
def test_products_reach_the_matmul(dtype, tools):
    @shoal.jit(replicas=1, inputs=shoal.shared())
    def products(x, w):
        return x @ w.T, np.einsum("bij,bkj->bik", x, x)

    source = tools.source(products.lower(np.ones((2, 64, 64), dtype), np.ones((64, 64), dtype)))
    lowered = tools.call("shoal-opt", source, "--shoal-lower", "--shoal-find-matmuls").stdout
    assert lowered.count("host.matmul") == 2
