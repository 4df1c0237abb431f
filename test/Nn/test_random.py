"""Random numbers, against JAX's, and dropout's masks."""

import jax
import numpy as np
import pytest
import shoal
from shoal import nn

MESH = shoal.Mesh(data=2, tensor=3)
DATA, TENSOR = MESH.group("data"), MESH.group("tensor")


@pytest.mark.parametrize(
    ("layout", "piece", "whole"),
    [
        (shoal.shared(), (4, 6), (4, 6)),
        (None, (5,), (6, 5)),
        (shoal.shared(TENSOR), (5,), (2, 5)),
        (shoal.shared(DATA), (), (3,)),
        (shoal.split(0, DATA) | shoal.split(-1, TENSOR, size=7), (2, 3), (4, 7)),
        (shoal.split(0, DATA) | shoal.split(0, TENSOR), (2, 3), (12, 3)),
    ],
)
def test_every_layout_gives_jaxs_numbers(layout, piece, whole):
    @shoal.jit(replicas=6, outputs=layout)
    def draw(seed, step):
        return nn.uniform(nn.fold_in(seed, step), piece, layout)

    for seed, step in (0, 0), (2**31 - 1, 12345):
        expected = jax.random.uniform(jax.random.fold_in(jax.random.key(seed), step), whole)
        np.testing.assert_array_equal(draw(seed, step), expected)


def test_normal_numbers():
    draw = shoal.jit(
        lambda key: nn.normal(key, 50_000, shoal.split()), replicas=2, outputs=shoal.split()
    )
    x = np.asarray(draw(7))
    # The standard normal distribution below -2, -1, 0, 1 and 2.
    shares = [np.mean(x < bound) for bound in range(-2, 3)]
    np.testing.assert_allclose(shares, [0.02275, 0.15866, 0.5, 0.84134, 0.97725], atol=0.005)


def test_dropout_keeps_equal_activations_equal_and_is_its_own_backward_pass():
    layout = shoal.split(0, DATA)

    @shoal.jit(replicas=6, inputs=(layout, None), outputs=layout)
    def drop(x, key):
        def total(x):
            return shoal.all_reduce(nn.dropout(x, 0.25, key, layout).sum(), over=DATA)

        return nn.dropout(x, 0.25, key, layout), shoal.grad(total)(x)

    x = np.arange(1, 401, dtype=np.float32).reshape(4, 100)
    y, slope = drop(x, 3)
    kept = np.asarray(jax.random.bernoulli(jax.random.key(3), 0.75, x.shape))
    np.testing.assert_allclose(y, kept * x / 0.75, rtol=1e-6)
    np.testing.assert_allclose(slope, kept / 0.75, rtol=1e-6)


def test_a_mask_that_differs_cannot_pass_for_shared():
    @shoal.jit(replicas=2, inputs=shoal.shared(), outputs=shoal.shared())
    def drop(x):
        return nn.dropout(x, 0.5, 0, None)

    with pytest.raises(shoal.Error, match="differ"):
        drop(np.ones(4, np.float32))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: nn.dropout(x, 1, 0, None), "below 1, but got 1"),
        (lambda x: nn.uniform(x, 3, None), "one integer as a key"),
        (lambda x: nn.uniform(0, 3, shoal.ALL), "expected shoal.shared"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises((TypeError, ValueError), match=rf"test_random.py:\d+: .*{message}"):
        shoal.jit(call, replicas=2).lower(np.ones((2, 3), np.float32))
