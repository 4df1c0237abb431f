"""Layers and optimizers at the ends of their types' ranges, and with nothing to attend to."""

import ml_dtypes
import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal
from Python.programs import alone
from shoal import nn

BF16 = ml_dtypes.bfloat16


def with_gradient(layer, x, *rest, scale=1):
    """Returns the layer's result and the gradient of its sum, which both have the type of `x`."""

    def both(x, *rest):
        slope = shoal.grad(lambda x: layer(x, *rest).astype(np.float32).sum() * scale)(x)
        return np.stack([layer(x, *rest), slope])

    found = alone(both, x, *rest)
    assert found.dtype == x.dtype
    return found.astype(float)


@pytest.mark.parametrize("causal", [False, True])
def test_a_query_that_sees_no_key_gives_zeros(causal):
    def attend(x, mask):
        return nn.attention(x, x, x, heads=1, causal=causal, mask=mask)

    y, slope = with_gradient(attend, np.ones((2, 2), np.float32), np.int32([[0, 0], [2, -4]]))
    assert_array_equal(y, [[0, 0], [1, 1]])
    assert_array_equal(slope, np.full((2, 2), 0.5))


def test_attention_does_not_overflow_f16():
    x = np.full((2, 64), 2000, np.float16)
    y, slope = with_gradient(lambda x: nn.attention(x, x, x, heads=1), x)
    assert_array_equal(y, x)
    assert_array_equal(slope, np.ones(x.shape))


def test_bf16_scores_are_not_rounded():
    def attend(query, key, value):
        return nn.attention(query, key, value, heads=1)

    # The products are 1024 and 1026, which are one number in bf16.
    operands = [[32, 1, 0, 0]], [[32, 0, 0, 0], [32, 2, 0, 0]], [[0] * 4, [1] * 4]
    y, slope = with_gradient(attend, *(np.array(x, BF16) for x in operands))
    weight = 1 / (1 + np.exp(-1))
    assert_allclose(y, np.full((1, 4), weight), 0.01)
    assert_allclose(slope[0, 1], 4 * weight * (1 - weight), 0.01)


@pytest.mark.parametrize("dtype", [np.float16, BF16, np.float32])
def test_gelu_at_the_ends_of_the_range(dtype):
    most = ml_dtypes.finfo(dtype).max
    y, slope = with_gradient(nn.gelu, np.array([-most, -300, 0, 300, most], dtype))
    assert_array_equal(y, [0, 0, 0, 300, float(most)])
    assert_array_equal(slope, [0, 0, 0.5, 1, 1])


def test_a_norms_gradient_survives_a_loss_scale():
    x, gain = np.float16([-1000, 0, 1000]), np.float16([8, 0, 0])
    found = with_gradient(lambda x, gain: nn.layer_norm(x, gain, 0), x, gain, scale=2**15)[1]
    assert_allclose(found, 2**18 / x.std(dtype=float) * np.array([1, -2, 1]) / 6, 1e-3)


def test_a_target_beyond_the_vocabulary_spoils_the_gradient_too():
    def loss(logits, targets):
        return nn.cross_entropy(logits, targets, vocabulary=2).sum()

    slope = alone(shoal.grad(loss), np.zeros((3, 2)), np.uint64([0, 2, 2**63]))
    assert_array_equal(slope, [[-0.5, 0.5], [np.nan] * 2, [np.nan] * 2])


def test_a_complex_weight_is_two_real_ones():
    adam = nn.Adam(0.5)

    def step(weight, slope):
        clipped = nn.clip_by_norm(slope, 1, shoal.shared())
        return np.stack([clipped, adam.update(weight, clipped, adam.init(weight))[0]])

    found = alone(step, np.array([1 + 1j]), np.array([3 - 4j]))
    assert_allclose(found, [[0.6 - 0.8j], [0.5 + 1.5j]], 1e-6)
