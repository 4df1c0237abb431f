"""A function of an uneven split gives what NumPy gives for the whole array, or is refused."""

import numpy as np
import pytest
import shoal
from shoal import all_reduce, nn

# Rows and replicas: a short last piece; one that is empty; pieces of one row; long pieces.
SPLITS = [(7, 2), (5, 4), (4, 3), (3, 4), (1001, 2)]
FEATURES = 6
W = np.linspace(-1, 2, FEATURES)


def rows(count):
    return np.random.default_rng(count).uniform(0.9, 1.1, (count, FEATURES))


def jit(function, replicas, outputs=None, **options):
    annotations = {"inputs": (shoal.split(0), shoal.shared()), "outputs": outputs or shoal.shared()}
    return shoal.jit(function, replicas=replicas, **annotations, **options)


def mask(x, size, fill=0):
    return nn.mask_padding(x, size, over=shoal.ALL, dim=0, fill=fill)


def is_real(x, size):
    return (np.arange(len(x)) + shoal.rank() * len(x) < size)[:, None]


def softmax(x):
    powers = np.exp(x - all_reduce(x.max(0), "max"))
    return powers / all_reduce(powers.sum(0))


def sum_by_loop(x, term):
    return all_reduce(shoal.fori_loop(0, len(x), lambda i, total: total + term(x[i]), 0 * W))


def ids(x):
    return (x[:, 0] * 50).astype(int) % FEATURES


def gradient(loss):
    return lambda x, w, n: shoal.grad(lambda w: loss(x, w, n))(w)


REFUSED = {
    "mean": lambda x, w, n: all_reduce(x.mean(), "mean"),
    "mean of columns": lambda x, w, n: all_reduce(x.mean(0), "mean"),
    "mean by hand": lambda x, w, n: all_reduce(x.sum(0) / len(x), "mean"),
    "mean divided early": lambda x, w, n: all_reduce((x / len(x)).sum(0), "mean"),
    "mean divided late": lambda x, w, n: all_reduce(x.sum(0)) / len(x) / shoal.ALL.size(),
    "mean before the sum": lambda x, w, n: all_reduce(x.sum() / (x.size * shoal.ALL.size())),
    "mean by a factor": lambda x, w, n: all_reduce(x.sum() * (1 / len(x))) / shoal.ALL.size(),
    "mean by one factor": lambda x, w, n: all_reduce(x.sum()) * (1 / (x.size * shoal.ALL.size())),
    "mean in two sums": lambda x, w, n: all_reduce(x.sum(1).sum()) / (x.size * shoal.ALL.size()),
    "mean of divided terms": lambda x, w, n: all_reduce((x / (x.size * shoal.ALL.size())).sum()),
    "mean by added lengths": lambda x, w, n: all_reduce(x.sum(0)) / all_reduce(np.float64(len(x))),
    "mean of integers": lambda x, w, n: all_reduce(ids(x).sum()) // (len(x) * shoal.ALL.size()),
    "gradient by hand": lambda x, w, n: all_reduce(x.T @ (x @ w / len(x))) / shoal.ALL.size(),
    "mean of a masked array": lambda x, w, n: all_reduce(mask(x, n).mean(), "mean"),
    "mean of pieces": lambda x, w, n: all_reduce(x, "mean"),
    "variance": lambda x, w, n: all_reduce(x.var(0), "mean"),
    "minimum": lambda x, w, n: all_reduce(x.min(), "min"),
    "maximum": lambda x, w, n: all_reduce((-x).max(), "max"),
    "minimum of pieces": lambda x, w, n: all_reduce(x, "min"),
    "minimum with the wrong mask": lambda x, w, n: all_reduce(mask(x, n).min(), "min"),
    "minimum with a small mask": lambda x, w, n: all_reduce(mask(x, n, 0.5).min(), "min"),
    "product": lambda x, w, n: all_reduce(x.prod(0), "mul"),
    "all": lambda x, w, n: all_reduce((x > 0).all(), "and"),
    "count": lambda x, w, n: all_reduce((x < 1).sum()),
    "count of ones": lambda x, w, n: all_reduce(np.ones_like(x).sum()),
    "argmin": lambda x, w, n: shoal.all_gather(x, dim=0).argmin(0),
    "bias": lambda x, w, n: all_reduce((x + w).sum()),
    "exponential": lambda x, w, n: all_reduce(np.exp(x).sum()),
    "exponential after the mask": lambda x, w, n: all_reduce(np.exp(mask(x, n)).sum()),
    "mask that is too long": lambda x, w, n: all_reduce((np.exp(x) * is_real(x, n + 1)).sum()),
    "zero times infinity": lambda x, w, n: all_reduce((x * np.log(x)).sum()),
    "power of zero": lambda x, w, n: all_reduce((x * x**w).sum()),
    "zero by zero": lambda x, w, n: all_reduce(x.T @ (x / x.sum(1, keepdims=True))),
    "softmax": lambda x, w, n: all_reduce((softmax(x) * x).sum()),
    "flattened": lambda x, w, n: all_reduce(np.cos(x.T).ravel().sum()),
    "last row": lambda x, w, n: shoal.all_gather(x, dim=0)[-1],
    "gathered with its padding": lambda x, w, n: shoal.all_gather(x + 1, dim=0),
    "loop": lambda x, w, n: sum_by_loop(x, lambda row: (w - row) ** 2),
    "histogram": lambda x, w, n: all_reduce(shoal.scatter_add(0 * W, ids(x), 1.0)),
    "condition": lambda x, w, n: shoal.cond(all_reduce(x.min(), "min") > 0, lambda: w, lambda: -w),
    "gradient of a mean": gradient(lambda x, w, n: all_reduce(np.mean((x @ w) ** 2), "mean")),
    "second derivative of a mean": gradient(
        lambda x, w, n: gradient(lambda x, w, n: all_reduce(np.mean((x @ w) ** 4), "mean"))(
            x, w, n
        ).sum()
    ),
    "gradient of a bias": gradient(lambda x, w, n: all_reduce(np.sum((w - x) ** 2))),
    "gradient of a lookup": gradient(lambda x, w, n: all_reduce(w[ids(x)].sum())),
    "gradient through a masked NaN": gradient(
        lambda x, w, n: all_reduce(mask(np.log(x * w * w), n).sum())
    ),
}

# Each is the replica's function, and what it means for the whole array.
ACCEPTED = {
    "sum": (lambda x, w, n: all_reduce(x.sum(0)), lambda x: x.sum(0)),
    "mean": (lambda x, w, n: all_reduce(x.sum()) / (n * FEATURES), np.mean),
    "weighed average": (
        lambda x, w, n: all_reduce(x.sum(0) / n * shoal.ALL.size(), "mean"),
        lambda x: x.mean(0),
    ),
    "rate": (lambda x, w, n: 0.125 * all_reduce(x.sum(0)), lambda x: x.sum(0) / 8),
    "product of matrices": (lambda x, w, n: all_reduce(x.T @ np.exp(x)), lambda x: x.T @ np.exp(x)),
    "norm": (
        lambda x, w, n: np.sqrt(all_reduce(np.sum(np.tanh(x) ** 2))),
        lambda x: np.linalg.norm(np.tanh(x)),
    ),
    "largest magnitude": (
        lambda x, w, n: all_reduce(abs(x * w).max(), "max"),
        lambda x: abs(x * W).max(),
    ),
    "any": (lambda x, w, n: all_reduce((x > 1).any(), "or"), lambda x: (x > 1).any()),
    "masked sum": (lambda x, w, n: all_reduce(mask(np.log(x), n).sum()), lambda x: np.log(x).sum()),
    "masked minimum": (lambda x, w, n: all_reduce(mask(x, n, np.inf).min(), "min"), np.min),
    "masked product": (
        lambda x, w, n: all_reduce(mask(x, n, 1).prod(0), "mul"),
        lambda x: x.prod(0),
    ),
    "mask by hand": (
        lambda x, w, n: all_reduce(((x + w) * is_real(x, n)).sum()),
        lambda x: (x + W).sum(),
    ),
    "mask from data": (
        lambda x, w, n: all_reduce(((x + w) * (x > 0)).sum()),
        lambda x: (x + W).sum(),
    ),
    "large negative mask": (
        lambda x, w, n: all_reduce(
            (softmax(x + np.where(is_real(x, n), 0, -1e9)) * np.cos(x)).sum(0)
        ),
        lambda x: (np.exp(x) * np.cos(x)).sum(0) / np.exp(x).sum(0),
    ),
    "flattened": (lambda x, w, n: all_reduce(np.sin(x.T).ravel().sum()), lambda x: np.sin(x).sum()),
    "gathered": (
        lambda x, w, n: shoal.all_gather(np.exp(x), dim=0, shape=(n, FEATURES)).mean(),
        lambda x: np.exp(x).mean(),
    ),
    "gathered and cut": (
        lambda x, w, n: shoal.all_gather(x + 1, dim=0)[:n].min(),
        lambda x: x.min() + 1,
    ),
    "loop": (lambda x, w, n: sum_by_loop(x, lambda row: w * row), lambda x: W * x.sum(0)),
    "weighted histogram": (
        lambda x, w, n: all_reduce(shoal.scatter_add(0 * W, ids(x), x[:, 1])),
        lambda x: np.bincount(ids(x), x[:, 1], FEATURES),
    ),
    "gradient of a sum": (
        gradient(lambda x, w, n: all_reduce(np.sum((x @ w) ** 2 + 1))),
        lambda x: 2 * x.T @ x @ W,
    ),
    "gradient of a masked mean": (
        gradient(lambda x, w, n: all_reduce(mask((w - x) ** 2, n).sum()) / n),
        lambda x: 2 * (W - x.mean(0)),
    ),
    "gradient of a masked lookup": (
        gradient(lambda x, w, n: all_reduce(mask(w[ids(x)], n).sum())),
        lambda x: np.bincount(ids(x), minlength=FEATURES),
    ),
}


@pytest.mark.parametrize(("size", "replicas"), SPLITS)
@pytest.mark.parametrize("name", REFUSED)
def test_padding_that_reaches_a_result_is_refused(name, size, replicas):
    step = jit(lambda x, w: REFUSED[name](x, w, size), replicas)
    with pytest.raises(shoal.Error, match=rf"test_traced.py.*no padding.* {size} along .*'x'"):
        step.compile(rows(size), W)


@pytest.mark.parametrize(("size", "replicas"), SPLITS)
@pytest.mark.parametrize("name", ACCEPTED)
def test_padding_that_changes_nothing_is_accepted(name, size, replicas):
    function, whole = ACCEPTED[name]
    found = jit(lambda x, w: function(x, w, size), replicas)(rows(size), W)
    np.testing.assert_allclose(np.asarray(found), whole(rows(size)), rtol=1e-9)


@pytest.mark.parametrize(("size", "replicas"), SPLITS)
def test_a_split_result_drops_the_padding_by_itself(size, replicas):
    found = jit(lambda x, w: np.exp(x + w).T, replicas, shoal.split(-1))(rows(size), W)
    np.testing.assert_allclose(np.asarray(found), np.exp(rows(size) + W).T)


@pytest.mark.parametrize(
    "function",
    [lambda x: x[::-1], lambda x: np.roll(x, 1, 0), lambda x: x - x.mean(0)],
    ids=["flip", "roll", "centre"],
)
def test_padding_must_not_move_into_a_split_result(function):
    with pytest.raises(shoal.Error, match="no padding"):
        jit(lambda x, w: function(x), 2, shoal.split(0, size=7)).compile(rows(7), W)


@pytest.mark.parametrize("target", ["cpu", "h100"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_the_verdict_does_not_depend_on_how_rows_are_added_up(target, dtype):
    function, _ = ACCEPTED["gradient of a masked lookup"]
    step = jit(lambda x, w: function(x, w, 1001), 2, target=target)
    assert step.compile(rows(1001), np.ones(4096, dtype)).report["calls"]


def clipped_step(activation):
    annotations = {"up": shoal.split(1), "down": shoal.split(0)}

    def loss(w, x):
        hidden = activation(nn.column_linear(x, w["up"], over=shoal.ALL))
        return np.mean(nn.row_linear(hidden, w["down"], over=shoal.ALL) ** 2)

    def step(w, x):
        slopes = nn.clip_by_norm(shoal.grad(loss)(w, x), 0.01, annotations)
        return {name: w[name] - slopes[name] for name in w}

    def run(replicas):
        weights = {"up": rows(7).T, "down": rows(7)}
        f = shoal.jit(step, replicas=replicas, inputs=(shoal.state(annotations), shoal.shared()))
        return np.asarray(f(weights, rows(3))["down"])

    return run


def test_a_hidden_layer_may_be_uneven_if_its_padding_stays_zero():
    run = clipped_step(nn.gelu)
    np.testing.assert_allclose(run(3), run(1), rtol=1e-12)


def test_the_padding_of_a_gradient_must_not_reach_its_norm():
    with pytest.raises(shoal.Error, match="no padding"):
        clipped_step(np.cos)(3)


def test_a_vocabulary_may_leave_a_replica_without_a_row():
    annotations, tokens = (
        {"table": shoal.split(0), "up": shoal.split(1)},
        np.array([[0, 2], [1, 1]]),
    )

    def loss(w):
        x = nn.embedding(tokens, w["table"], vocabulary=3, over=shoal.ALL)
        logits = x @ w["table"].T
        hidden = all_reduce(np.sin(x @ w["up"]).sum())
        return nn.cross_entropy(logits, tokens, vocabulary=3, over=shoal.ALL).sum() + hidden

    def run(replicas):
        step = shoal.jit(
            lambda w: nn.clip_by_norm(shoal.grad(loss)(w), 0.01, annotations),
            replicas=replicas,
            inputs=(shoal.state(annotations),),
        )
        return np.asarray(step({"table": rows(3), "up": rows(4).T})["table"])

    np.testing.assert_allclose(run(4), run(1), rtol=1e-9)


def test_a_deep_nest_of_loops_is_followed_to_its_end():
    def nest(x, depth):
        return shoal.fori_loop(0, 2, lambda _, y: nest(y, depth - 1), x) if depth else np.cos(x)

    with pytest.raises(shoal.Error, match="no padding"):
        jit(lambda x, w: all_reduce(nest(x, 40).sum()), 2).compile(rows(7), W)


@pytest.mark.parametrize("dim", [0, 1])
def test_a_result_with_parts_that_no_replica_holds_is_refused(dim):
    with pytest.raises(shoal.Error, match="parts that none holds"):
        jit(lambda x, w: x, 2, shoal.split(0) | shoal.split(dim)).compile(rows(4), W)


def test_a_mean_over_a_grid_must_not_count_the_padding():
    mesh = shoal.Mesh(data=2, tensor=3)
    grid = shoal.split(0, mesh.group("data")) | shoal.split(1, mesh.group("tensor"))
    step = shoal.jit(lambda x: all_reduce(x.sum()) / (6 * x.size), replicas=6, inputs=grid)
    with pytest.raises(shoal.Error, match="this mean counts the padding"):
        step.compile(rows(5))


def test_many_updates_may_go_to_a_large_table():
    def histogram(x, w):
        places, terms = (x[:, 0] * 50).astype(int), x[:, 1].astype(np.float32)
        return all_reduce(shoal.scatter_add(np.zeros(9000, np.float32), places, terms))

    x = rows(1001)
    expected = np.bincount((x[:, 0] * 50).astype(int), x[:, 1], 9000)
    np.testing.assert_allclose(np.asarray(jit(histogram, 2)(x, W)), expected, rtol=1e-6)
