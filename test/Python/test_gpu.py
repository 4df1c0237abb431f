"""Programs and resident arrays on simulated GPUs. Each test has a process of its own."""

import json
import textwrap

import pytest

from .programs import run_python

pytestmark = pytest.mark.gpu

PRELUDE = """
from numpy.testing import assert_array_equal
from Python.on_gpu import OnGpu, StillWritten
X = np.arange(6, dtype=np.float32).reshape(2, 3)
"""


def check(script, **env):
    return run_python(PRELUDE + textwrap.dedent(script), env=env)


def test_state_stays_on_the_chosen_gpus():
    printed = check("""
        step = shoal.compile(ACCUMULATE, replicas=2, backend="nccl", devices=[3, 1])
        w, g = step(X, X)
        for _ in range(3):
            w, g = step(w, g)
        assert_array_equal(w, 5 * X)
        print(w.places, shoal.memory_used())
    """)
    assert printed == "(3, 1) 48\n"


def test_arrays_move_between_back_ends():
    check("""
        on_gpus = shoal.compile(SUM, replicas=2, backend="nccl")
        on_threads = shoal.compile(SUM, replicas=2)
        assert_array_equal(on_gpus(on_threads(on_gpus(X))), [4 * X.sum(0)] * 2)
    """)


@pytest.mark.parametrize("backend", ["threads", "nccl"])
def test_a_gpu_array_is_an_argument(backend):
    check(f"""
        for rows in (1, 4, 1500):
            x = np.arange(1, 1 + rows * 3).reshape(rows, 3)
            text = identity(f"{{rows}}x2xi64", split(cut(1, 3)))
            program = shoal.compile(text, replicas=2, backend="{backend}")
            for select in (lambda x: x, lambda x: x[::-1]):
                result = program(OnGpu(x, 1, select))
                assert_array_equal(result, select(x))
                assert_array_equal(result.piece(1)[:, 1], 0)
    """)


@pytest.mark.parametrize("backend", ["threads", "nccl"])
def test_managed_memory_is_read_once_its_producer_has_finished(backend):
    check(f"""
        program = shoal.compile(SUM, replicas=2, backend="{backend}")
        for x in (X, X.astype(np.float64)):
            given = StillWritten(x, 1)
            assert_array_equal(program(given), [X.sum(0)] * 2)
            del given
    """)


def test_small_results_share_their_allocations(tmp_path):
    check(
        """
        program = shoal.compile(SUM, replicas=2, backend="nccl")
        kept = [program(X * i) for i in range(64)]
        assert_array_equal([y.piece(1) for y in kept], np.outer(range(64), X.sum(0)))
        """,
        SHOAL_SIM_COUNTS=str(tmp_path / "counts"),
    )
    counts = map(json.loads, (tmp_path / "counts").read_text().splitlines())
    assert 0 < max(gpu["total"]["allocations"] for gpu in counts) < 16


def test_threads_may_use_gpus_at_once():
    check("""
        from concurrent.futures import ThreadPoolExecutor
        program = shoal.compile(SUM, replicas=2, backend="nccl")
        with ThreadPoolExecutor(3) as threads:
            found = threads.map(lambda i: np.asarray(program(program(X * i)))[0], range(9))
            assert_array_equal([*found], np.outer(range(9), 2 * X.sum(0)))
    """)


def test_a_missing_gpu_is_an_error_but_a_report_needs_none():
    printed = check(
        """
        print(shoal.compile(SUM, replicas=2, target="h100").report["launches"])
        try:
            shoal.compile(SUM, replicas=2, backend="nccl")
        except shoal.Error as error:
            print(error)
        """,
        SHOAL_SIM_GPUS="1",
    )
    assert printed.startswith("1\nexpected")
    assert "GPU" in printed


def test_a_forked_child_is_refused_the_gpus():
    printed = check("""
        import os, warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        program = shoal.compile(SUM, replicas=2, backend="nccl")
        x = program(X)
        if os.fork() == 0:
            try:
                program(x)
            except shoal.Error as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        assert_array_equal(program(x), [2 * X.sum(0)] * 2)
    """)
    assert "'spawn'" in printed


@pytest.mark.parametrize("backend", ["threads", "nccl"])
def test_a_jitted_step_takes_gpu_arrays(backend):
    check(f"""
        table = np.arange(600, dtype=np.float32)
        annotations = shoal.state(shoal.shared()), shoal.split(0), None

        @shoal.jit(replicas=2, backend="{backend}", inputs=annotations)
        def step(w, x, rate):
            return w + rate * shoal.all_reduce(x.sum(0)) + shoal.constant(table)[3:6]

        w = step(OnGpu(X[0], 1), OnGpu(X, 0), 1.0)
        w = step(w, OnGpu(X, 2, lambda x: x[:, ::-1]), 2.0)
        assert_array_equal(w, X[0] + X.sum(0) + 2 * X.sum(0)[::-1] + 2 * table[3:6])
        assert (w.places == (0, 1)) == {backend == "nccl"}
        assert shoal.jit(np.negative)(w).places == w.places
    """)
