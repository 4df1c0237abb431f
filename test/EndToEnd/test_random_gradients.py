"""Random programs' gradients, against finite differences of all replicas together in NumPy."""

import random

import numpy as np
import pytest
import shoal

from .generator.gradients import SHAPE, Loss, Model, Tracer

STEP = 1e-6


def per_replica(groups, logical):
    """Gives each replica the entry of its group."""
    owners = {replica: n for n, members in enumerate(groups.lists) for replica in members}
    return logical[[owners[replica] for replica in range(groups.replicas)]]


def check(seed):
    rng = random.Random(seed)
    loss, numbers = Loss(rng), np.random.default_rng(rng.getrandbits(64))
    values = [numbers.uniform(-1, 1, (len(g.lists), *SHAPE)) for g in loss.sharing]
    annotations = tuple(shoal.shared(g.lists) for g in loss.sharing)

    # `outputs` makes the compiler prove that each gradient is as shared as its argument.
    @shoal.jit(replicas=loss.replicas, inputs=annotations, outputs=(shoal.shared(), annotations))
    def step(a, b, c):
        return shoal.value_and_grad(lambda *x: loss(Tracer(), x), argnums=(0, 1, 2))(a, b, c)

    def expected(values):
        return loss(Model(), list(map(per_replica, loss.sharing, values)))[0]

    value, gradients = step(*(x[0] if len(x) == 1 else x for x in values))
    np.testing.assert_allclose(value, expected(values), rtol=1e-9, atol=1e-11)
    # A random direction moves every element of one argument at once.
    for n, gradient in [*enumerate(gradients)] * 2:
        direction = numbers.normal(size=values[n].shape)
        ahead, behind = (
            expected([*values[:n], values[n] + step * direction, *values[n + 1 :]])
            for step in (STEP, -STEP)
        )
        slope = np.vdot(np.asarray(gradient), direction)
        np.testing.assert_allclose(slope, (ahead - behind) / (2 * STEP), rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("case", range(12))
def test_a_few(case, pytestconfig):
    check(f"{pytestconfig.option.seed} {case}")


@pytest.mark.slow
@pytest.mark.parametrize("case", range(12, 400))
def test_many(case, pytestconfig):
    check(f"{pytestconfig.option.seed} {case}")
