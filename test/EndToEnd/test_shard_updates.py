"""Updates of many shapes are found from the IR, and what cannot be sharded says why."""

import numpy as np
import pytest
import shoal
from numpy.testing import assert_allclose
from shoal._trace.trees import flatten

from .training import Training, adam, adam_state, count, gradients, make_weights


def each(function, *trees):
    return {name: function(*(tree[name] for tree in trees)) for name in trees[0]}


def accumulate(state, x, reduce):
    def add(n, total):
        return each(np.add, total, reduce(gradients(state["weights"], x[n][None])))

    return shoal.fori_loop(0, len(x), add, each(np.zeros_like, state["weights"]))


def reduced_after_a_loop(state, x, mean):
    return adam(state, mean(each(lambda g: g / 3, accumulate(state, x, lambda tree: tree))))


def reduced_inside_a_loop(state, x, mean):
    return adam(state, accumulate(state, x, mean), clip=0.3)


def steps_in_a_loop(state, x, mean):
    return shoal.fori_loop(0, 2, lambda _, s: adam(s, mean(gradients(s["weights"], x))), state)


def two_steps(state, x, mean):
    for _ in range(2):
        state = adam(state, mean(gradients(state["weights"], x)))
    return state


def skipped_if_not_finite(state, x, mean):
    slopes = mean(gradients(state["weights"], x))
    is_finite = True
    for slope in slopes.values():
        is_finite &= np.isfinite(slope).all()
    return shoal.cond(is_finite, lambda: adam(state, slopes), lambda: state)


def transposed_after_the_sum(state, x, mean):
    slopes = mean(each(np.transpose, gradients(state["weights"], x)))
    return adam(state, each(lambda g: (g * 2).T.reshape(-1).reshape(g.T.shape), slopes))


def with_a_ratio_for_each_tensor(state, x, mean):
    """The ratio is NaN on padding, which must stay out of the sum and the maximum."""
    slopes = mean(gradients(state["weights"], x))
    return adam(state, each(lambda g: g * (g / g).sum() / (g / abs(g) * g).max() / 99, slopes))


def one_after_the_other(state, x, mean):
    """The second layer's gradient is taken with the first layer's next weights."""
    first = adam(state, mean(gradients(state["weights"], x)))
    early = {name: first["weights"][name] for name in ("w0", "b0")}
    second = adam(state, mean(gradients(state["weights"] | early, x)))
    for part in ("weights", "m", "v"):
        second[part] |= {name: first[part][name] for name in early}
    return second


def with_a_mask(state, x, mean):
    masks = each(lambda w: np.cumsum(np.ones_like(w), 0) % 2, state["weights"])
    return adam(state, each(np.multiply, mean(gradients(state["weights"], x)), masks))


def centred_by_column(state, x, mean):
    return adam(state, each(lambda g: g - g.mean(0), mean(gradients(state["weights"], x))))


def recomputed_in_the_backward_pass(state, x, _):
    layer = shoal.recompute(lambda x, w, b: np.tanh(x @ w + b))

    def loss(weights):
        y = x
        for n in range(len(weights) // 2):
            y = layer(y, weights[f"w{n}"], weights[f"b{n}"])
        return shoal.all_reduce((y * y).sum(), "mean")

    return adam(state, shoal.grad(loss)(state["weights"]))


STEPS = [
    recomputed_in_the_backward_pass,
    reduced_after_a_loop,
    reduced_inside_a_loop,
    steps_in_a_loop,
    two_steps,
    skipped_if_not_finite,
    transposed_after_the_sum,
    with_a_ratio_for_each_tensor,
    one_after_the_other,
    with_a_mask,
    centred_by_column,
]


def make_training(rng, step, widths=(9, 20, 20, 11)):
    x = rng.normal(size=(3, 3, widths[0])).astype(np.float32)
    return Training(step, adam_state(make_weights(rng, widths)), x)


@pytest.mark.parametrize("step", STEPS)
def test_sharded_follows_whole(tools, rng, step):
    training = make_training(rng, step)
    whole = training.run(tools, 4, "--shard-state", 0)
    for stage, share in ((1, 0.62), (3, 0.37)):
        sharded = training.run(tools, 4, "--shard-state", stage, "--shard-chunk-bytes", 1800)
        assert sharded.report["state_bytes"] < share * whole.report["state_bytes"]
        assert step is centred_by_column or count(sharded.report, "reduce_scatter") > 0
        for got, expected in zip(sharded.outputs, whole.outputs, strict=True):
            assert_allclose(got, expected, atol=1e-5, rtol=1e-4, equal_nan=False)


@pytest.mark.parametrize("step", [reduced_after_a_loop, reduced_inside_a_loop])
def test_accumulated_gradients_are_sharded(tools, rng, step):
    training = make_training(rng, step, [48] * 17)
    report = training.run(tools, 1, "--shard-state", 3).report
    assert report["pool_bytes"] < sum(w.nbytes for w in training.state["weights"].values())


@pytest.mark.parametrize("options", [[], ["--capabilities", "nccl"]])
@pytest.mark.parametrize("stage", [1, 3])
def test_the_data_group_of_a_mesh(tools, rng, stage, options):
    data, tensor = shoal.orthogonal(3), shoal.consecutive(2)

    def step(state, x):
        w, scale = state["weights"]["w"], state["weights"]["scale"]
        y = shoal.all_reduce(np.tanh((x * scale) @ w) @ w.T, over=tensor)
        slopes = {"w": x.T @ (y @ w), "scale": (x * y).sum(0)}
        return adam(state, shoal.all_reduce(slopes, "mean", over=data))

    weights = {"w": rng.normal(size=(7, 25)).astype("f"), "scale": rng.normal(size=7).astype("f")}
    state, x = adam_state(weights), rng.normal(size=(3, 4, 7)).astype("f")
    layouts = {"w": shoal.split(1, tensor), "scale": shoal.shared()}
    annotations = {
        "weights": layouts,
        "m": layouts,
        "v": layouts,
        "masters": {},
        "t": layouts["scale"],
    }
    inputs = {"state": shoal.state(annotations), "x": shoal.shared(tensor)}
    text = shoal.jit(step, inputs=inputs, replicas=6).lower(state, x)
    leaves = flatten(state)[0]
    whole, sharded = (
        tools.run(
            text, [*leaves, x], "--steps=5", *options, "--shard-state", n, results=len(leaves)
        )
        for n in (0, stage)
    )
    assert sharded.report["state_bytes"] < 0.75 * whole.report["state_bytes"]
    for got, expected in zip(sharded.outputs, whole.outputs, strict=True):
        assert_allclose(got, expected, atol=1e-5, rtol=1e-4)


def in_a_branch(g, x):
    return shoal.cond(x > 0.5, lambda: (g * g).sum(), lambda: x)


def in_a_loop(g, x):
    return shoal.fori_loop(0, (x * 3).astype(np.int32), lambda _, t: t + (g * g).sum(), x)


def with_a_factor(g, x):
    return (g * x).sum()


@pytest.mark.parametrize("stage", [None, 1, 3])
@pytest.mark.parametrize(
    ("measure", "expected"),
    [(in_a_branch, [0.25, 512]), (in_a_loop, [0.25, 1024.75]), (with_a_factor, [256, 768])],
)
def test_a_sum_that_replicas_take_differently(measure, expected, stage):
    def step(w, m, x):
        g = shoal.all_reduce(w * x, "mean")
        return w - (m + g), m + g, measure(g, x)

    state, options = shoal.state(shoal.shared()), {} if stage is None else {"shard_state": stage}
    train = shoal.jit(step, inputs={"w": state, "m": state}, replicas=2, **options)
    ones, x = np.ones(2048, np.float32), np.float32([0.25, 0.75])
    assert not stage or train.compile(ones, ones, x).report["state_bytes"] < 2 * ones.nbytes
    w, m, measured = train(ones, ones, x)
    assert np.asarray(measured).tolist() == expected
    assert np.all(w == -0.5)
    assert np.all(m == 1.5)


def test_state_that_stays_whole_gets_a_remark(tools):
    def step(own, w, x):
        return own + x, w @ shoal.all_reduce(x @ w)

    x = np.ones((2, 4, 4), np.float32)
    inputs = {"own": shoal.state(), "w": shoal.state(shoal.shared())}
    text = shoal.jit(step, inputs=inputs, replicas=2).lower(x, x[0], x)
    told = tools.call("shoal-compile", tools.source(text), "--shard-state", 1).stderr
    assert "'own' stays whole on every replica: it, or state that" in told
    assert "'w' stays whole on every replica: the step reads all of it" in told
    assert not tools.call("shoal-compile", tools.source(text)).stderr
