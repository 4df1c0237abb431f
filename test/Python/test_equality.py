"""Traced functions that may hang or drift fail at the user's own lines."""

import inspect

import numpy as np
import pytest
import shoal


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_equality.py:{first + next(i for i, x in enumerate(lines) if text in x)}:"


def test_a_branch_that_could_hang():
    def step(x):
        high = x.sum() > 0
        return shoal.cond(
            high,
            lambda: shoal.all_reduce(x),
            lambda: x,
        )

    with pytest.raises(shoal.Error, match="could hang") as error:
        shoal.jit(step, replicas=2)(np.ones((2, 3), np.float32))
    lines = str(error.value).splitlines()
    assert line_of(step, "all_reduce") in lines[0]
    assert any(line_of(step, "high =") in line and "note" in line for line in lines)
    assert "argument 0 ('x')" in str(error.value)


def test_a_stage_may_communicate_alone():
    @shoal.jit(replicas=6)
    def step(x):
        def exchange():
            return shoal.all_reduce(x, over=shoal.consecutive(2))

        return shoal.cond(shoal.rank() // 2 == 1, exchange, lambda: x)

    assert np.asarray(step(np.arange(6, dtype=np.int32))).tolist() == [0, 1, 5, 5, 4, 5]


def test_claims_are_tested_on_request():
    def step(x, root):
        return shoal.broadcast(x, root=shoal.assume_shared(root))

    checked = shoal.jit(step, replicas=2, check_shared=True)
    x = np.array([5, 7], np.int32)
    assert np.asarray(checked(x, np.array([1, 1]))).tolist() == [7, 7]
    with pytest.raises(shoal.Error, match="replica 1 has other bits") as error:
        checked(x, np.array([0, 1]))
    assert line_of(step, "assume_shared") in str(error.value)
