"""Programs that grow in one way each: in ops, in arguments, in depth or in replicas."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import shoal

Make = Callable[[int], str]
STATE = shoal.state(shoal.shared())
VECTOR = "tensor<256xf32>"


@dataclass(frozen=True)
class Growing:
    """`make(n)` gives MLIR text, and `usual` is a common n."""

    name: str
    make: Make
    usual: int
    options: dict[str, Any]


PROGRAMS: list[Growing] = []


def growing(usual: int, **options: Any) -> Callable[[Make], Make]:
    def register(make: Make) -> Make:
        name = " ".join([make.__name__, *(f"{key}={value}" for key, value in options.items())])
        PROGRAMS.append(Growing(name, make, usual, options))
        return make

    return register


def ones(*shape: int) -> Any:
    return np.broadcast_to(np.float32(1), shape)


def trace(function: Callable[..., Any], replicas: int = 8) -> str:
    """Of a function of one vector, which each replica has its own of."""
    return shoal.jit(function, replicas=replicas).lower(ones(replicas, 256))


def repeat(n: int, step: Callable[[int, Any], Any], replicas: int = 8) -> str:
    def function(x: Any) -> Any:
        for i in range(n):
            x = step(i, x)
        return x

    return trace(function, replicas)


def training(layers: int, replicas: int) -> str:
    """An MLP's step with momentum, clipped by the global norm."""

    def step(weights: Any, velocities: Any, x: Any) -> Any:
        def loss(weights: Any) -> Any:
            y = x
            for w in weights:
                y = np.tanh(y @ w)
            return shoal.all_reduce(np.square(y).mean(), "mean")

        slopes = shoal.grad(loss)(weights)
        scale = 1 / np.sqrt(sum((g * g).sum() for g in slopes))
        velocities = [0.9 * v + scale * g for v, g in zip(velocities, slopes, strict=True)]
        return [w - 0.1 * v for w, v in zip(weights, velocities, strict=True)], velocities

    weights = [ones(128, 128)] * layers
    jitted = shoal.jit(step, replicas=replicas, inputs=(STATE, STATE, None))
    return jitted.lower(weights, weights, ones(replicas, 4, 128))


# More ops


@growing(500)
@growing(500, target="h100")
def chain(n: int) -> str:
    """Each all-reduce needs the one before, and a kernel lies between them."""
    return trace(lambda x: [y := x, *(y := shoal.all_reduce(y) * x for _ in range(n))][-1])


@growing(1000)
def inserts(n: int) -> str:
    """One long chain of aliases."""
    body = "".join(
        f"%x{i + 1} = tensor.insert_slice %part into %x{i}[{i % 251}] [4] [1]"
        f" : tensor<4xf32> into {VECTOR}\n"
        for i in range(n)
    )
    return f"""module attributes {{shoal.replicas = 8}} {{
      func.func @main(%x0: {VECTOR}, %part: tensor<4xf32>) -> {VECTOR} {{
        {body} return %x{n} : {VECTOR}
    }} }}"""


@growing(300)
def summed_reductions(n: int) -> str:
    return trace(lambda x: sum(shoal.all_reduce(x + i) for i in range(n)))


@growing(100)
def loops_in_a_row(n: int) -> str:
    return repeat(n, lambda _, x: shoal.fori_loop(0, 3, lambda _, y: shoal.all_reduce(y) * x, x))


@growing(100)
def branches_in_a_row(n: int) -> str:
    return repeat(n, lambda i, x: shoal.cond(x[0] > i, np.sin, np.cos, x))


@growing(50)
def branches_on_one_condition(n: int) -> str:
    def function(x: Any) -> Any:
        taken = x[0] > 0
        return sum(shoal.cond(taken, partial(np.multiply, i), np.sin, x) for i in range(n))

    return trace(function)


@growing(200)
def constants(n: int) -> str:
    return repeat(n, lambda i, x: shoal.all_reduce(x) + np.arange(i, i + 256, dtype=np.float32))


@growing(200)
def recurrence(n: int) -> str:
    """The gradient of a recurrence that keeps each of its states."""

    def loss(x: Any) -> Any:
        states = [x]
        for _ in range(n):
            states.append(np.tanh(states[-1] * x))
        return shoal.all_reduce(np.stack(states).sum())

    return trace(shoal.grad(loss))


@growing(30)
def gradients_in_a_row(n: int) -> str:
    slope = shoal.grad(lambda x: shoal.all_reduce(np.sin(x).sum()))
    return repeat(n, lambda _, x: x - slope(x))


@growing(100, target="h100")
def distinct_groups(n: int) -> str:
    orders = [np.random.default_rng(i).permutation(64).reshape(8, 8).tolist() for i in range(n)]
    return repeat(n, lambda i, x: shoal.all_reduce(x, over=orders[i]) * x, 64)


# More arguments


@growing(300)
@growing(300, target="h100")
@growing(100, shard_state=2, chunk_bytes=512)
@growing(100, target="h100", deterministic=True)
def updates(n: int) -> str:
    """An SGD step over n tensors of state."""

    def step(weights: Any, slopes: Any) -> Any:
        return [w - g for w, g in zip(weights, shoal.all_reduce(slopes, "mean"), strict=True)]

    jitted = shoal.jit(step, replicas=8, inputs=(STATE, None))
    return jitted.lower([ones(256)] * n, [ones(8, 256)] * n)


@growing(50)
@growing(50, target="h100", shard_state=1)
@growing(50, target="h100", shard_state=3, shard_chunk_bytes=1 << 16)
def layers(n: int) -> str:
    return training(n, 8)


@growing(100)
def carried_values(n: int) -> str:
    """A loop that shifts all that it carries by one place."""

    def function(x: Any) -> Any:
        start = [x + i for i in range(n)]
        return shoal.fori_loop(0, 3, lambda _, ys: [shoal.all_reduce(ys[-1]), *ys[:-1]], start)

    return trace(function)


@growing(50, target="h100", shard_state=2)
def accumulated_gradients(n: int) -> str:
    """A loop adds up the gradients of n weights."""

    def step(weights: Any, x: Any) -> Any:
        def add(i: Any, totals: Any) -> Any:
            return [t + np.sin(w * x[i]) for t, w in zip(totals, weights, strict=True)]

        totals = shoal.all_reduce(shoal.fori_loop(0, 4, add, list(map(np.zeros_like, weights))))
        return [w - t for w, t in zip(weights, totals, strict=True)]

    return shoal.jit(step, replicas=8, inputs=(STATE, None)).lower([ones(256)] * n, ones(8, 4, 256))


@growing(100)
def joined_values(n: int) -> str:
    """The gradient of many slices of one tensor, which are then joined."""

    def loss(x: Any) -> Any:
        pieces = [np.sin(x[i % 250 : i % 250 + 4] + i) for i in range(n)]
        return shoal.all_reduce(np.square(np.concatenate(pieces)).sum())

    return trace(shoal.grad(loss))


# More depth


def in_loops(depth: int, x: Any, trip_count: Any = 2) -> Any:
    if depth == 0:
        return shoal.all_reduce(np.sin(x))
    return shoal.fori_loop(0, trip_count, lambda _, y: in_loops(depth - 1, y, trip_count) * y, x)


def in_branches(depth: int, x: Any) -> Any:
    if depth == 0:
        return np.sin(x)
    return shoal.cond(x[0] > depth, lambda y: in_branches(depth - 1, y * x), np.cos, x)


@growing(10)
@growing(10, target="h100")
def nested_loops(n: int) -> str:
    return trace(lambda x: in_loops(n, x))


@growing(10)
def nested_branches(n: int) -> str:
    return trace(lambda x: in_branches(n, x))


@growing(2)
def gradient_of_nested_loops(n: int) -> str:
    return trace(shoal.grad(lambda x: shoal.all_reduce(in_loops(n, x).sum())))


@growing(1)
def gradient_of_loops_of_unknown_length(n: int) -> str:
    def slope(x: Any, trip_count: Any) -> Any:
        return shoal.grad(lambda x: shoal.all_reduce(in_loops(n, x, trip_count).sum()))(x)

    jitted = shoal.jit(slope, replicas=8, inputs=(None, shoal.shared()))
    return jitted.lower(ones(8, 256), np.int32(2))


@growing(10)
def gradient_of_nested_branches(n: int) -> str:
    return trace(shoal.grad(lambda x: shoal.all_reduce(in_branches(n, x).sum())))


# More replicas


@growing(4096, target="h100")
def ring(n: int) -> str:
    return trace(lambda x: shoal.permute(x, [(i, (i + 1) % n) for i in range(n)]), n)


@growing(1024, target="h100")
def listed_groups(n: int) -> str:
    pairs = shoal.groups(np.random.default_rng(0).permutation(n).reshape(-1, 2).tolist())
    return repeat(50, lambda _, x: shoal.all_reduce(x, over=pairs) * x, n)


@growing(1024, target="h100")
def ragged_groups(n: int) -> str:
    ragged = shoal.groups([range(n // 2), *([i] for i in range(n // 2, n))])
    return repeat(50, lambda _, x: shoal.all_reduce(x, "mean", over=ragged) * x, n)


@growing(1024, target="h100")
def grid(n: int) -> str:
    rows, columns = shoal.consecutive(8), shoal.orthogonal(n // 8)

    def loss(x: Any) -> Any:
        for _ in range(20):
            x = shoal.all_gather(np.sin(shoal.reduce_scatter(x, over=rows)), over=rows)
            x = shoal.broadcast(x, over=columns) * shoal.rank()
        return shoal.all_reduce(x.sum())

    return trace(shoal.grad(loss), n)


@growing(1024, target="h100")
@growing(1024, target="h100", shard_state=3, shard_size=8)
def data_parallel(n: int) -> str:
    return training(50, n)
