"""Fusion changes no result."""

import math
import random

import numpy as np
import pytest

from .checked_program import CheckedProgram, typed

pytestmark = pytest.mark.usefixtures("each_device")

BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.addi": np.add,
    "arith.subi": np.subtract,
    "arith.muli": np.multiply,
    "arith.xori": np.bitwise_xor,
}
UNARY = {"math.sqrt": np.sqrt, "math.erf": np.vectorize(math.erf, [np.float32])}


class Graph(CheckedProgram):
    """Adds one op at a time, and computes it with NumPy too."""

    def apply(self, name, *operands):
        array = (BINARY | UNARY)[name](*(operand.array for operand in operands))
        return self.let(array, f"{name} {', '.join(operands)} : $T")

    def structured(self, name, array, x, tail):
        return self.let(
            array, f"linalg.{name} ins({typed(x)}) outs({self.empty(array)} : $T) {tail}"
        )

    def sum(self, x, dim, name="arith.addf"):
        array = x.array.sum(dim, dtype=x.array.dtype)
        return self.structured(f"reduce {{{name}}}", array, x, f"dimensions = [{dim}]")

    def broadcast(self, x, dim, size):
        array = np.stack([x.array] * size, dim)
        return self.structured("broadcast", array, x, f"dimensions = [{dim}]")

    def transpose(self, x, order):
        return self.structured("transpose", x.array.transpose(order), x, f"permutation = {order}")

    def reshape(self, x, shape):
        array = x.array.reshape(shape)
        sizes = self.input(np.int32(array.shape))
        text = f"tensor.reshape {x}({sizes}) : ({x.type}, {sizes.type}) -> $T"
        return self.let(array, text)

    def keep(self, x, tolerance=0):
        self.results.append((x, f"the value of {x}", tolerance))


def test_adam_has_the_bits_of_its_separate_ops(tools):
    graph = Graph()
    rng = np.random.default_rng(0)
    w, m, v, g = (graph.input(rng.random(1001, np.float32)) for _ in range(4))

    def average(old, new, kept):
        old = graph.apply("arith.mulf", old, graph.splat(w.array, kept))
        new = graph.apply("arith.mulf", new, graph.splat(w.array, 1 - kept))
        return graph.apply("arith.addf", old, new)

    m, v = average(m, g, 0.875), average(v, graph.apply("arith.mulf", g, g), 0.75)
    step = graph.apply("arith.divf", m, graph.apply("math.sqrt", v))
    rate = graph.broadcast(graph.input(np.float32(0.01)), 0, 1001)
    for result in m, v, graph.apply("arith.subf", w, graph.apply("arith.mulf", step, rate)):
        graph.keep(result)
    graph.check(tools)


def test_layer_norm_gelu_and_softmax(tools):
    graph = Graph()
    x = graph.input(np.random.default_rng(0).normal(size=(5, 37)).astype(np.float32))

    def mean(rows):
        total = graph.sum(rows, 1)
        return graph.apply("arith.divf", total, graph.splat(total.array, 37))

    centred = graph.apply("arith.subf", x, graph.broadcast(mean(x), 1, 37))
    spread = graph.apply("math.sqrt", mean(graph.apply("arith.mulf", centred, centred)))
    normal = graph.apply("arith.divf", centred, graph.broadcast(spread, 1, 37))
    erf = graph.apply("math.erf", graph.apply("arith.mulf", normal, graph.splat(x.array, 0.5**0.5)))
    gelu = graph.apply(
        "arith.mulf", normal, graph.apply("arith.addf", erf, graph.splat(x.array, 1))
    )
    graph.keep(normal, 1e-5)
    powers = np.exp(gelu.array)
    graph.named("softmax dimension(1)", powers / powers.sum(1, keepdims=True), gelu, tolerance=1e-5)
    graph.check(tools)


def add_random_op(graph, rng, values):
    """Wrapping integers make every order of evaluation exact."""
    x = rng.choice(values[-4:] if rng.random() < 0.7 else values)
    shape, rank = x.array.shape, x.array.ndim
    kind = rng.choice(["binary"] * 4 + ["index", "broadcast", "transpose", "reshape", "sum"])
    if kind == "broadcast" and x.array.size < 200 and rank < 5:
        return graph.broadcast(x, rng.randint(0, rank), rng.choice([1, 2, 3]))
    if kind == "transpose" and rank:
        return graph.transpose(x, rng.sample(range(rank), rank))
    if kind == "reshape":
        others = [value.array.shape for value in values if value.array.size == x.array.size]
        return graph.reshape(x, rng.choice([*others, (-1,)]) or (1,)) if rank else x
    if kind == "sum" and rank:
        return graph.sum(x, rng.randrange(rank), "arith.addi")
    if kind == "index" and rank:
        dim = rng.randrange(rank)
        return graph.let(
            x.array + np.indices(shape, np.int32)[dim],
            f"""linalg.map ins({typed(x)}) outs({x} : $T) (%in: i32, %out: i32) {{
              %i = linalg.index {dim} : index
              %n = arith.index_cast %i : index to i32
              %sum = arith.addi %in, %n : i32
              linalg.yield %sum : i32
            }}""",
        )
    y = rng.choice([value for value in values if value.array.shape == shape])
    names = ["arith.addi", "arith.muli"] + ["arith.subi", "arith.xori"] * (x is not y)
    return graph.apply(rng.choice(names), x, y)


@pytest.mark.parametrize("case", range(6))
def test_random_graphs(tools, pytestconfig, case):
    rng = random.Random(f"{pytestconfig.getoption('seed')}/{case}")
    data = np.random.default_rng(rng.getrandbits(32))
    graph = Graph()
    shapes = [(), (3,), (3, 3), (2, 3), (6,), (2, 3, 3), (1, 6, 3)]
    values = [graph.input(data.integers(-99, 99, shape, np.int32)) for shape in shapes]
    for _ in range(150):
        values.append(add_random_op(graph, rng, values))
    for value in rng.sample(values, 25):
        graph.keep(value)
    graph.check(tools)


def test_long_chain_is_cut_into_a_few_kernels(tools):
    graph = Graph()
    x = y = graph.input(np.arange(1, 40, 2, dtype=np.int32))
    for step in range(1000):
        y = graph.apply(["arith.muli", "arith.addi", "arith.xori"][step % 3], y, x)
    graph.keep(y)
    passes = ["--shoal-generalize", "--shoal-fuse"]
    fused = tools.call("shoal-opt", tools.source(graph.text()), *passes).stdout
    assert fused.count("linalg.generic") == math.ceil(1000 / 128)
    graph.check(tools)
