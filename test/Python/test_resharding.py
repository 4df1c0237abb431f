"""Training that is saved with one sharding goes on with another, as if on one machine."""

import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose
from safetensors.numpy import load_file, save_file

# Each is the size of the data group, that of the tensor group, and the stage.
MOVES = [((4, 1, 3), (2, 1, 0)), ((2, 4, 3), (4, 2, 1))]


def update(state, x, total=lambda slope: slope):
    """A step with momentum on half the squared output of `x @ w`."""
    w = state["w"]
    momentum = 0.5 * state["momentum"] + total(x.T @ (x @ w))
    return {"w": w - 0.01 * momentum, "momentum": momentum}


def make_step(data, tensor, stage):
    rows = shoal.orthogonal(data)
    columns = shoal.split(1, shoal.consecutive(tensor)) if tensor > 1 else shoal.shared()

    def step(state, x):
        return update(state, x, lambda slope: shoal.all_reduce(slope, over=rows))

    inputs = (shoal.state(columns), shoal.split(0, rows))
    return shoal.jit(step, inputs=inputs, replicas=data * tensor, shard_state=stage)


@pytest.fixture
def problem(rng):
    """The first state, the batch, and the state after five steps in NumPy."""
    w, x = rng.normal(size=(37, 27)).astype("f"), rng.normal(size=(8, 37)).astype("f")
    last = first = {"w": w, "momentum": np.zeros_like(w)}
    for _ in range(5):
        last = update(last, x)
    return first, x, last


@pytest.mark.parametrize(("before", "after"), MOVES, ids=str)
def test_in_python(tmp_path, problem, before, after):
    (first, x, expected), path = problem, tmp_path / "state.safetensors"
    step, state = make_step(*before), first
    assert step.compile(first, x).report["state_bytes"] < 1.2 * 2 * first["w"].nbytes / 4
    for _ in range(3):
        state = step(state, x)
    shoal.save(path, {"state": state})

    step = make_step(*after)
    loaded = shoal.load(path, like=step.compile(first, x))
    state = {name: loaded[f"state.{name}"] for name in first}
    for _ in range(2):
        state = step(state, x)
    for name, value in expected.items():
        assert_allclose(state[name], value, atol=1e-4)


@pytest.mark.parametrize(("before", "after"), MOVES, ids=str)
def test_in_the_tools(tools, problem, before, after):
    first, x, expected = problem
    inputs = {"x": x} | {f"state.{name}": value for name, value in first.items()}
    for layout, steps in ((before, 3), (after, 5)):
        save_file(inputs, tools.folder / "in.safetensors")
        options = ["--checkpoint=ck", "--steps", steps, "--shard-state", layout[2]]
        tools.run(make_step(*layout).lower(first, x), ["in.safetensors"], *options, results=2)
        inputs["state.w"] = 0 * first["w"]
    for name, value in expected.items():
        assert_allclose(load_file(tools.folder / "ck")[f"state.{name}"], value, atol=1e-4)
