"""Tracing grows no faster than the job. The work is counted in function calls, not timed."""

import cProfile
import pstats

import numpy as np
import pytest
import shoal


def ring(n):
    return lambda x: shoal.permute(x, [(i, (i + 1) % n) for i in range(n)])


def gradient_after_a_reduction(_):
    slope = shoal.grad(lambda x: shoal.all_reduce(np.sin(x).sum()))
    return lambda x: slope(shoal.all_reduce(x))


def gradient_of_shared_pairs(_):
    slope = shoal.grad(lambda x: shoal.all_reduce(np.sin(x).sum()))
    return lambda x: slope(shoal.assume_shared(x, over=shoal.consecutive(2)))


def count_calls(make, replicas):
    traced = shoal.jit(make(replicas), replicas=replicas)
    with cProfile.Profile() as profile:
        traced.lower(np.ones((replicas, 2), np.float32))
    return pstats.Stats(profile).total_calls


@pytest.mark.parametrize("make", [ring, gradient_after_a_reduction, gradient_of_shared_pairs])
def test_ten_times_the_replicas(make):
    assert count_calls(make, 1020) < 11 * count_calls(make, 102)


def test_kernels_are_merged_only_if_their_bodies_are_the_same():
    def f(x):
        return [shoal.all_reduce(np.sin(x + 1) + i % 2, "max") for i in range(6)]

    jitted, x = shoal.jit(f, replicas=2, optimize=False), np.float32([[-1], [-1]])
    assert [float(np.asarray(y)[0, 0]) for y in jitted(x)] == [0, 1] * 3
    assert len(jitted.compile(x).report["calls"]) == 2
