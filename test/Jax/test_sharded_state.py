"""Optax's optimizers are sharded as they come, and still follow JAX."""

import jax
import optax
import pytest
import shoal

from . import models
from .peer import assert_close
from .programs import ALL, ROWS, classification, mean_loss, on

OPTIMIZERS = {
    "adamw_clipped": optax.chain(optax.clip_by_global_norm(0.5), optax.adamw(1e-2, eps=1e-3)),
    "lamb": optax.lamb(1e-2, eps=1e-3),
    "if_finite": optax.apply_if_finite(optax.sgd(0.1, momentum=0.9), 3),
    "every_other_step": optax.MultiSteps(models.adam(), 2),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_stage_three_follows_jax(name):
    optimizer = OPTIMIZERS[name]

    @on(4, (ALL, ALL, ROWS, ROWS), ALL)
    def step(params, state, x, y):
        return models.updated(optimizer, params, state, jax.grad(mean_loss)(params, x, y))

    params, *batch = classification(4, models.Data())
    found = expected = params, optimizer.init(params)
    whole = sum(x.nbytes for x in jax.tree.leaves(found))
    ours = shoal.from_jax(step, *found, *batch, donate_argnums=(0, 1), shard_state=3)
    assert ours.report["state_bytes"] < 0.3 * whole
    theirs = jax.jit(step)
    for _ in range(4):
        expected = theirs(*expected, *batch)
    for _ in range(4):
        found = ours(*found, *batch)
    assert_close(found, expected, 1e-4)
