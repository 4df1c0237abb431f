"""Random losses, each of which can be traced or run by NumPy on all replicas at once.

A step is a function of a machine and the values so far, and returns one more of `SHAPE`.
"""

import numpy as np
import shoal

from . import model
from .groups import alone, everyone, pick_groups

SHAPE = (3, 2)
KINDS = ["add", "add", "mean", "mean", "mul", "min", "max", "square_add"]
LOCAL = [
    lambda a, b: np.tanh(a) * b,
    lambda a, b: a + 0.5 * b,
    lambda a, b: np.sin(a),
    lambda a, b: a[::-1],
    lambda a, b: np.tanh(a @ b.T @ a),
    lambda a, b: np.maximum(a, 0.9 * b + 0.01),
    lambda a, b: a / (2 + np.cos(b)),
    lambda a, b: a - b.mean(0),
    lambda a, b: a * np.sin(b.sum()),
    lambda a, b: a - b.max(1, keepdims=True),
    lambda a, b: a.T.reshape(SHAPE),
    lambda a, b: np.concatenate([a[1:], b[:1]]),
    lambda a, b: a[np.array([2, 0, 2])],
]


class Tracer:
    """Runs steps as one replica of a traced function."""

    def local(self, function, *values):
        return function(*values)

    def exchange(self, groups, traced, _, x):
        return traced(x, shoal.groups(groups.lists))

    def number(self, groups):
        """The lowest id in the replica's group, which the group provably agrees on."""
        return shoal.all_reduce(shoal.rank(), "min", over=groups.lists)

    def branch(self, number, first, second):
        return shoal.cond(number % 2 == 0, first, second)

    def loop(self, trip_count, body, start):
        return shoal.fori_loop(0, trip_count, lambda _, carried: body(carried), start)

    def recompute(self, body):
        return shoal.recompute(body)()

    def barrier(self, *values):
        return shoal.barrier(values)


class Model:
    """Runs steps on arrays that have a row for each replica. All take both arms of a branch."""

    def local(self, function, *values):
        return np.stack([function(*row) for row in zip(*values, strict=True)])

    def exchange(self, groups, _, modelled, x):
        return groups.apply(modelled, x)

    def number(self, groups):
        return groups.apply(lambda ids: ids * 0 + ids.min(), np.arange(groups.replicas))

    def branch(self, number, first, second):
        return np.where(number[:, None, None] % 2 == 0, first(), second())

    def loop(self, trip_count, body, start):
        for iteration in range(np.max(trip_count)):
            runs = np.reshape(iteration < trip_count, (-1, 1, 1))
            start = [np.where(runs, new, old) for new, old in zip(body(start), start, strict=True)]
        return start

    def recompute(self, body):
        return body()

    def barrier(self, *values):
        return values


def pick_exchange(rng, size):
    """Picks a collective that keeps the shape and one that does not, each traced and modelled."""
    kind, dim, root = rng.choice(KINDS), rng.choice([None, 0, 1]), rng.randrange(size)
    ranks = rng.sample(range(size), size)
    pairs = list(enumerate(ranks))[: rng.randint(1, size)]
    return rng.choice(
        [
            (lambda x, g: shoal.all_reduce(x, kind, over=g), lambda m: model.all_reduce(m, kind)),
            (lambda x, g: shoal.all_reduce(x, over=g), lambda m: model.all_reduce(m, "add")),
            (lambda x, g: shoal.vary(x, over=g), lambda m: m),
            (lambda x, g: shoal.permute(x, pairs, over=g), lambda m: model.permute(m, pairs)),
            (
                lambda x, g: shoal.broadcast(x, root=root, over=g),
                lambda m: model.broadcast(m, root),
            ),
            (
                lambda x, g: shoal.reduce(x, kind, root=root, over=g),
                lambda m: model.reduce(m, kind, root),
            ),
        ]
    ), rng.choice(
        [
            (lambda x, g: shoal.slice(x, dim=dim, over=g), lambda m: model.slice_(m, dim)),
            (
                lambda x, g: shoal.reduce_scatter(x, kind, dim=dim, over=g),
                lambda m: model.reduce_scatter(m, kind, dim),
            ),
            (
                lambda x, g: shoal.all_gather(x, dim=dim, over=g),
                lambda m: np.stack([np.concatenate(m, dim)] * len(m)),
            ),
            (
                lambda x, g: shoal.all_to_all(spread(x, size), split=0, concat=1, over=g),
                lambda m: model.all_to_all(np.stack([spread(x, size) for x in m]), 0, 1),
            ),
        ]
    )


def spread(x, copies):
    return np.concatenate([x * (1 + n) for n in range(copies)])


def refit(x):
    """Makes a value of `SHAPE` that depends on every element of `x`."""
    weights = np.cos(np.arange(x.size * 6.0)).reshape(x.size, 6)
    return np.sin(x.reshape(-1) @ weights).reshape(SHAPE)


def pick_step(rng, within, count, depth):
    """Picks a step on `count` values. Its collectives stay inside the groups `within`."""
    a, b = rng.choice([count - 1, rng.randrange(count)]), rng.randrange(count)
    choice = rng.random() * (1 if depth else 0.78)
    if choice < 0.42:
        function = rng.choice(LOCAL)
        return lambda m, values: m.local(function, values[a], values[b])
    if choice < 0.75:
        keeps_shape = rng.random() < 0.55
        groups = pick_groups(rng, within, ragged=keeps_shape and rng.random() < 0.4)
        forms = pick_exchange(rng, groups.size)[not keeps_shape]
        after = np.tanh if keeps_shape else refit
        return lambda m, values: m.local(after, m.exchange(groups, *forms, values[a]))
    if choice < 0.78:
        return lambda m, values: m.local(np.subtract, *m.barrier(values[a], values[b]))
    if choice < 0.83:
        body = pick_block(rng, within, count, depth - 1)
        return lambda m, values: m.recompute(lambda: body(m, values))
    agree = pick_groups(rng, within, ragged=rng.random() < 0.3)
    if choice < 0.91:
        arms = [pick_block(rng, agree, count, depth - 1) for _ in range(2)]
        return lambda m, values: m.branch(
            m.number(agree), lambda: arms[0](m, values), lambda: arms[1](m, values)
        )
    fixed = rng.choice([0, 2, 3, 3, None, None])
    body = pick_block(rng, agree if fixed is None else within, count + 2, depth - 1)

    def loop(m, values):
        trip_count = m.number(agree) % 3 + 1 if fixed is None else fixed
        start = [values[a], values[b]]
        return m.loop(trip_count, lambda pair: [pair[1], body(m, [*values, *pair])], start)[b % 2]

    return loop


def pick_block(rng, within, count, depth, length=3):
    steps = [pick_step(rng, within, count + n, depth) for n in range(rng.randint(1, length))]

    def block(m, values):
        values = list(values)
        for step in steps:
            values.append(step(m, values))
        return m.local(lambda *new: sum(new[:-1], new[-1]) / len(new), *values[count:])

    return block


class Loss:
    """A scalar function of arguments that the groups in `sharing` share."""

    def __init__(self, rng):
        self.replicas = rng.choice([1, 2, 3, 4, 4, 6, 6, 8, 9])
        self._all = everyone(self.replicas)
        some = [pick_groups(rng, self._all, ragged=n == 0) for n in range(2)]
        self.sharing = [*some, rng.choice([self._all, alone(self.replicas)])]
        self._body = pick_block(rng, self._all, len(self.sharing), depth=2, length=9)

    def __call__(self, machine, values):
        own = machine.local(lambda x: np.sum(refit(x)), self._body(machine, values))
        return machine.exchange(
            self._all,
            lambda x, _: shoal.all_reduce(x, "mean"),
            lambda m: model.all_reduce(m, "mean"),
            own,
        )
