"""The optimizers, against optax's."""

import ml_dtypes
import numpy as np
import optax
import pytest
import shoal
from shoal import nn

LAYOUTS = {"matrix": shoal.split(1), "bias": shoal.shared()}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn.SGD(0.1), optax.sgd(0.1)),
        (nn.SGD(0.1, 0.9, 0.01), optax.chain(optax.add_decayed_weights(0.01), optax.sgd(0.1, 0.9))),
        (nn.Adam(0.1), optax.adam(0.1)),
        (nn.Adam(0.1, (0.8, 0.9), 1e-3, 0.2), optax.adamw(0.1, 0.8, 0.9, 1e-3, weight_decay=0.2)),
    ],
    ids=["sgd", "momentum", "adam", "adamw"],
)
def test_steps_with_clipping(ours, theirs):
    @shoal.jit(replicas=2, inputs=(shoal.state(LAYOUTS), shoal.state(ours.marks(LAYOUTS)), LAYOUTS))
    def step(weights, state, slopes):
        return ours.update(weights, nn.clip_by_norm(slopes, 2, LAYOUTS), state)

    rng = np.random.default_rng(0)

    def draw(scale):
        shapes = {"matrix": (3, 5), "bias": (3,)}
        return {name: rng.normal(0, scale, s).astype(np.float32) for name, s in shapes.items()}

    theirs = optax.chain(optax.clip_by_global_norm(2), theirs)
    found = expected = draw(1)
    our_state, their_state = ours.init(found), theirs.init(found)
    for scale in 0.1, 3, 0.2, 1, 0.1:
        slopes = draw(scale)
        found, our_state = step(found, our_state, slopes)
        updates, their_state = theirs.update(slopes, their_state, expected)
        expected = optax.apply_updates(expected, updates)
    for name in LAYOUTS:
        np.testing.assert_allclose(found[name], expected[name], atol=1e-5)


def test_half_weights_have_f32_state_and_the_rate_may_be_an_argument():
    adam = nn.Adam()

    @shoal.jit(replicas=1, inputs=(*shoal.state([shoal.shared()] * 2), shoal.shared(), None))
    def step(weight, state, slope, rate):
        return adam.update(weight, slope, state, rate=rate)

    weight = np.ones(2, ml_dtypes.bfloat16)
    weight, state = step(weight, adam.init(weight), np.array([3, -3], weight.dtype), 0.5)
    # Adam's first step is the rate, against the gradient's sign.
    assert np.asarray(weight).tolist() == [0.5, 1.5]
    assert (weight.dtype, state["mean"].dtype) == (ml_dtypes.bfloat16, np.float32)


def test_gradients_must_match_the_weights():
    with pytest.raises(TypeError, match=r"expected gradients to be a dict with the keys \['w'\]"):
        shoal.jit(lambda x: nn.SGD(1).update({"w": x}, {"v": x}, {}), replicas=1).lower(1.0)
