"""Distributed arrays on simulated GPUs. Each test has a process of its own."""

import textwrap

import pytest

from .programs import run_python
from .random_arrays import CHECKS

pytestmark = pytest.mark.gpu

PRELUDE = """
from Python.on_gpu import OnGpu
from Python.random_arrays import *
A = np.arange(1, 65, dtype=np.float32).reshape(8, 8)
"""


def run(script):
    return run_python(PRELUDE + textwrap.dedent(script))


@pytest.mark.parametrize("check", CHECKS)
def test_like_numpy(rng, check):
    run(f"""
        rng = np.random.default_rng({rng.integers(2**32)})
        for _ in range(6):
            {check.__name__}(rng, "nccl")
    """)


def test_a_gpu_array_is_tiled_over_the_chosen_gpus():
    printed = run("""
        x = shoal.array(OnGpu(A, 1), tile=(4, 8), backend="nccl", devices=[3, 1])
        assert shoal.memory_used() == A.nbytes
        y = np.sin(x * shoal.array(A, like=x))
        assert_holds(y, np.sin(A * A))
        print(y)
    """)
    assert printed == "Array(float32[8, 8], tile=(4, 8), replicas=2, devices=[3, 1])\n"


def test_padding_reaches_no_result():
    run("""
        a = A[:1, :3]
        x = shoal.array(OnGpu(a, 0), 4, grid=(2, 2), backend="nccl")
        y = x * x / x
        assert_holds(y.mean(axis=0), a[0])
        assert_holds(y.T @ y, a.T @ a)
    """)
