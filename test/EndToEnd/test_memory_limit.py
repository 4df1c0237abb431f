"""The error for a memory limit says what holds the memory, and names a limit that can be met."""

import re

import numpy as np
import pytest
import shoal

from .training import adam_training, make_weights


def refusal(compile_):
    with pytest.raises(shoal.Error) as caught:
        compile_()
    return str(caught.value)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": False},
        {"target": "h100", "shard_state": 0},
        {"target": "h100", "shard_state": 2},
        {"shard_state": 3},
        {"target": "h100", "shard_state": 3, "shard_chunk_bytes": 30000},
    ],
    ids=str,
)
def test_the_limit_that_is_named_can_be_met(rng, options):
    text = adam_training(rng, make_weights(rng, [64, 48, 96, 200]), 4, clip=1).trace()
    message = refusal(lambda: shoal.compile(text, memory_limit=1000, **options))
    enough = int(re.search(r"(?:it needs|limit of at least) (\d+)", message)[1])
    assert shoal.compile(text, memory_limit=enough, **options).report["peak_bytes"] <= enough
    refusal(lambda: shoal.compile(text, memory_limit=enough - 1, **options))

    parts = re.search(r"note: state takes .*", message)[0]
    assert sum(map(int, re.findall(r"\d+", parts))) == enough
    assert re.search(r"training.py:\d+:\d+: note: .* the argument \"state\.\w+\.w2\"", message)


def test_temporaries_are_added_up_by_line():
    def loss(w, x):
        for _ in range(6):
            x = np.tanh(x @ w)
        return shoal.all_reduce(x.sum())

    f = shoal.jit(shoal.grad(loss), replicas=2, inputs=(shoal.shared(), None), memory_limit=1000)
    message = refusal(lambda: f.compile(np.ones((8, 8), "f"), np.ones((2, 1000, 8), "f")))
    line, size, count = re.search(
        r"test_memory_limit.py:(\d+):\d+: note: .* of (\d+) bytes: (\d+) temporaries", message
    ).groups()
    assert int(line) == loss.__code__.co_firstlineno + 2
    assert int(count) >= 5
    assert int(size) == int(count) * 32000
    assert 'of 32000 bytes: the argument "x"' in message
