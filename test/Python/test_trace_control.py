"""Loops and branches in traced functions."""

import numpy as np
import shoal


def test_a_counted_loop_carries_a_tree():
    @shoal.jit(replicas=2)
    def f(rows):
        def body(i, carry):
            return {"pair": carry["pair"][::-1], "total": carry["total"] + i * rows[i]}

        return shoal.fori_loop(
            1, 4, body, {"total": np.zeros(2, np.float32), "pair": (rows[0], rows[1])}
        )

    rows = np.arange(16, dtype=np.float32).reshape(2, 4, 2)
    result = f(rows)
    np.testing.assert_array_equal(
        result["total"], np.arange(4, dtype=np.float32) @ rows, strict=True
    )
    np.testing.assert_array_equal(result["pair"], [rows[:, 1], rows[:, 0]])


def test_a_python_number_takes_the_type_that_the_body_gives_it():
    f = shoal.jit(lambda x: shoal.fori_loop(0, 3, lambda i, total: total + x[i], 0), replicas=1)
    np.testing.assert_array_equal(f(np.float16([[1, 2, 4]])), np.float16([7]), strict=True)


def test_trip_counts_may_differ_between_replicas_and_calls():
    @shoal.jit(replicas=3)
    def f(n):
        return shoal.fori_loop(shoal.rank(), n, lambda i, product: product * (i + 1), 1)

    assert np.asarray(f(4)).tolist() == [24, 24, 12]
    assert np.asarray(f(1)).tolist() == [1, 1, 1]


def test_a_while_loop_holds_a_branch():
    @shoal.jit(replicas=3)
    def collatz_steps(start):
        def step(carry):
            n, steps = carry
            return shoal.cond(n % 2, lambda n: 3 * n + 1, lambda n: n // 2, n), steps + 1

        return shoal.while_loop(lambda carry: carry[0] != 1, step, (start, 0))[1]

    assert np.asarray(collatz_steps(np.int32([1, 6, 27]))).tolist() == [0, 8, 111]


def test_a_loop_holds_a_collective():
    @shoal.jit(replicas=3)
    def around(x):
        return shoal.fori_loop(0, 2, lambda _, x: shoal.permute(x, [(0, 1), (1, 2), (2, 0)]), x)

    assert np.asarray(around(np.arange(3))).tolist() == [1, 2, 0]


def test_branches_return_trees_and_a_python_number_adapts():
    @shoal.jit(replicas=2)
    def f(x):
        return shoal.cond(
            x.sum() > 0, lambda: {"x": x, "scale": 1}, lambda: {"scale": x.max(), "x": -x}
        )

    result = f(np.float32([[1, 2], [-3, -4]]))
    np.testing.assert_array_equal(result["x"], [[1, 2], [3, 4]])
    np.testing.assert_array_equal(result["scale"], np.float32([1, -3]), strict=True)


def test_loops_and_branches_may_carry_nothing():
    @shoal.jit(replicas=1)
    def f(x):
        nothing = shoal.fori_loop(0, 2, lambda i, carry: carry, None)
        nothing = shoal.while_loop(lambda carry: x < 0, lambda carry: carry, nothing)
        return shoal.cond(x > 0, lambda: nothing, lambda: None), x

    nothing, x = f(np.ones(1))
    assert (nothing, np.asarray(x).tolist()) == (None, [1])
