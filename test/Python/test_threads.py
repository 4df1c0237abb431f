"""A replica's threads share its large kernels and matmuls, and change no bit."""

import os

import ml_dtypes
import numpy as np
import pytest
import shoal

from .programs import SUM, run_python

DOUBLE = """func.func @main(%x: tensor<1048576xf32>) -> tensor<1048576xf32> {
  %y = arith.addf %x, %x : tensor<1048576xf32>
  return %y : tensor<1048576xf32>
}"""


def layer(x, w):
    hidden = np.tanh(x @ w)
    weights = np.exp(hidden - np.max(hidden, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True), np.swapaxes(hidden, -1, -2) @ x


@pytest.mark.parametrize(
    ("x_shape", "w_shape", "dtype", "tolerance"),
    [
        ((403, 131), (131, 257), np.float32, 1e-4),
        ((9, 131), (131, 3001), np.float64, 1e-12),
        ((7, 67, 131), (7, 131, 129), ml_dtypes.bfloat16, 0.2),
    ],
)
def test_any_number_of_threads_gives_the_same_bits(x_shape, w_shape, dtype, tolerance):
    rng = np.random.default_rng(0)
    x, w = ((rng.standard_normal(shape) / 4).astype(dtype) for shape in (x_shape, w_shape))
    annotations = {"inputs": shoal.shared(), "outputs": shoal.shared()}
    runs = [
        list(map(np.asarray, shoal.jit(layer, replicas=2, threads=threads, **annotations)(x, w)))
        for threads in (1, 2, 3, 5)
    ]
    for got, expected in zip(runs[0], layer(x.astype(float), w.astype(float)), strict=True):
        np.testing.assert_allclose(got.astype(float), expected, atol=tolerance)
    for run in runs[1:]:
        assert [each.tobytes() for each in run] == [each.tobytes() for each in runs[0]]


def test_a_replica_gets_threads_only_for_large_work_and_within_its_share():
    core = min(os.sched_getaffinity(0))
    printed = run_python(f"""
        import os
        kept = []

        def count_threads(text, size, **options):
            kept.append(shoal.compile(text, replicas=1, **options))
            before = len(os.listdir("/proc/self/task"))
            kept[-1](np.ones((1, size), np.float32))
            return len(os.listdir("/proc/self/task")) - before + 1

        print(count_threads({DOUBLE!r}, 1 << 20, threads=3), count_threads(SUM, 3, threads=3))
        os.sched_setaffinity(0, [{core}])
        print(count_threads({DOUBLE!r}, 1 << 20))
    """)
    assert printed.split() == ["3", "1", "1"]


def test_a_forked_child_makes_its_own_threads():
    printed = run_python(f"""
        import os, sys, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        program = shoal.compile({DOUBLE!r}, replicas=1, threads=3)
        x = program(np.ones((1, 1 << 20), np.float32))
        if os.fork() == 0:
            print(np.unique(program(x).piece(0)))
            sys.exit()
        print(os.wait()[1], np.unique(program(x).piece(0)))
    """)
    assert printed == "[4.]\n0 [4.]\n"


@pytest.mark.parametrize("threads", [0, -1, 1025, 1.5, "all"])
def test_a_bad_number_of_threads_is_refused(threads):
    with pytest.raises(shoal.Error, match=r"threads: expected .* 1 to 1024"):
        shoal.compile(SUM, replicas=2, threads=threads)
