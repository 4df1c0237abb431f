"""A shard size that no group can have is refused, whether or not state ends up sharded."""

import numpy as np
import pytest
import shoal


@pytest.mark.parametrize(
    ("group", "shard_size", "options"),
    [
        (4, 8, {"shard_state": 1}),
        (2, 4, {"shard_state": 1}),
        (2, 4, {"shard_state": 3}),
        (4, 8, {}),
    ],
)
def test_a_shard_size_beyond_the_group_is_refused(group, shard_size, options):
    over = shoal.consecutive(group)

    def step(w, velocity, x):
        velocity = 0.9 * velocity + shoal.all_reduce(w * x, over=over)
        return w - velocity, velocity

    state = shoal.state(shoal.shared(over))
    train = shoal.jit(
        step, replicas=4, inputs=(state, state, None), shard_size=shard_size, **options
    )
    w = np.zeros((2, 64) if group == 2 else 64, np.float32)
    with pytest.raises(shoal.Error, match=f"shard size that divides .* but got {shard_size}"):
        train.compile(w, w, np.ones((4, 64), np.float32))
