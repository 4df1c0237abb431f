"""At stage 3, weights that a step only reads are sharded too."""

import gc

import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal

SHARED = shoal.shared()


def layers(rng, count=4, width=67):
    return [(rng.normal(size=(width, width)) / 8).astype(np.float32) for _ in range(count)]


def forward(weights, x):
    for w in weights:
        x = np.tanh(x @ w)
    return x


def test_training_a_head_on_frozen_layers(rng):
    def slope(head, frozen, x):
        seen = forward(frozen, x)
        return seen.T @ (seen @ head - 1)

    def step(head, frozen, x):
        return head - 0.01 * shoal.all_reduce(slope(head, frozen, x), "mean")

    frozen, x = layers(rng), rng.normal(size=(3, 2, 67)).astype(np.float32)
    head = expected = np.zeros((67, 5), np.float32)
    inputs = {"head": shoal.state(SHARED), "frozen": SHARED}
    train = shoal.jit(step, inputs=inputs, replicas=3, shard_state=3)
    program = train.compile(head, frozen, x)
    gc.collect()
    before = shoal.memory_used()
    resident = [program.put(1 + n, w) for n, w in enumerate(frozen)]
    for given in (frozen, resident, resident):
        head = train(head, given, x)
        expected = expected - 0.01 * np.mean([slope(expected, frozen, own) for own in x], 0)
    assert_allclose(head, expected, atol=1e-6)
    assert shoal.memory_used() - before < 1.05 * sum(w.nbytes for w in frozen)
    assert_array_equal([np.asarray(w) for w in resident], frozen)


@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
def test_a_step_with_no_state(tools, rng, backend):
    weights, x = layers(rng), rng.normal(size=(3, 2, 67)).astype(np.float32)
    text = shoal.jit(forward, inputs={"weights": SHARED}, replicas=3).lower(weights, x)
    done = tools.run(text, [*weights, x], "--shard-state", 3, "--backend", backend)
    assert_allclose(done.outputs[0], forward(weights, x), atol=1e-5)
    assert {call["op"] for call in done.report["calls"]} == {"all_gather"}


def test_on_a_mesh_a_run_resumes_at_another_stage(tools, rng):
    data, tensor = shoal.orthogonal(2), shoal.consecutive(2)

    def step(bias, frozen, x):
        return bias + shoal.all_reduce(np.tanh(x @ frozen + bias).mean(0), "mean", over=data)

    frozen, bias = layers(rng, 1, 128)[0], np.zeros(128, np.float32)
    x = rng.normal(size=(2, 64, 128)).astype(np.float32)
    inputs = (shoal.state(shoal.split(0, tensor)), shoal.split(1, tensor), shoal.shared(tensor))
    text = shoal.jit(step, inputs=inputs, replicas=4).lower(bias, frozen, x)
    for steps, stage in ((1, 3), (2, 0), (3, 3)):
        options = ["--checkpoint=run", "--steps", steps, "--shard-state", stage]
        done = tools.run(text, [bias, frozen, x], *options)
    for _ in range(3):
        bias = bias + np.tanh(x @ frozen + bias).mean((0, 1))
    assert_allclose(done.outputs[0], bias, atol=1e-5)
    # The weight's piece and the bias's are gathered, but not the batch that a group shares.
    calls = [call for call in done.report["calls"] if call["op"] == "all_gather"]
    assert sum(call["bytes"] * call["times"] for call in calls) == 4 * (128 * 64 + 64)


def test_state_may_also_be_passed_as_a_frozen_weight(rng):
    def step(student, teacher, x):
        shift = shoal.all_reduce((forward(student, x) - forward(teacher, x)).sum())
        return [w + shift for w in student]

    inputs = {"student": shoal.state(SHARED), "teacher": SHARED}
    train = shoal.jit(step, inputs=inputs, replicas=2, shard_state=3, shard_chunk_bytes=1 << 20)
    weights, x = layers(rng, 2), np.ones((2, 1, 67), np.float32)
    student = train(weights, weights, x)
    student = train(student, [student[0], weights[1]], x)
    assert_array_equal([np.asarray(w) for w in student], weights)


def test_a_weight_that_is_updated_but_not_state_gets_a_remark(rng):
    def step(w, x):
        return w - shoal.all_reduce(x.T @ (x @ w))

    train = shoal.jit(step, inputs={"w": SHARED}, replicas=2, shard_state=3)
    with pytest.warns(match="'w' stays whole .* not annotated as state"):
        train.compile(layers(rng, 1)[0], np.ones((2, 1, 67), np.float32))
