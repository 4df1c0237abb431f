"""Programs in upstream's `shard` dialect run, and give what NumPy does."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

# Each device of a 2 x 3 grid has a 6 x 2 matrix.
X = np.random.default_rng(0).integers(1, 9, (2, 3, 6, 2), np.int32)
CONVERT = "convert-shard-to-shoal"


def run(tools, text, inputs, passes=CONVERT, results=1):
    converted = tools.folder / "converted.mlir"
    pipeline = f"--pass-pipeline=builtin.module({passes})"
    tools.call("shoal-opt", tools.source(text), pipeline, "-o", converted)
    return tools.run(converted, inputs, results=results).outputs


def mlir_type(array):
    element = {"int32": "i32", "float64": "f64"}[array.dtype.name]
    return f"tensor<{'x'.join(map(str, array.shape))}x{element}>"


CASES = {
    "all_reduce [1] reduction = max": lambda i, j: X[i].max(0),
    "all_reduce [0, 1] reduction = average": lambda i, j: X.mean((0, 1)),
    "all_reduce []": lambda i, j: X[i, j],
    "all_gather [1, 0] gather_axis = 1": lambda i, j: np.hstack([*np.vstack(X.swapaxes(0, 1))]),
    "all_slice [1, 0] slice_axis = 0": lambda i, j: X[i, j][None, 2 * j + i],
    "all_to_all [1] split_axis = 0 concat_axis = 1": lambda i, j: np.hstack(
        X[i, :, 2 * j : 2 * j + 2]
    ),
    "reduce_scatter [0] scatter_axis = 1": lambda i, j: X[:, j, :, i, None].sum(0, np.int32),
    "shift [0, 1] shift_axis = 1 offset = -4 rotate": lambda i, j: X[i, (j + 4) % 3],
    "shift [0] shift_axis = 0 offset = 1": lambda i, j: X[i - 1, j] * i,
    "broadcast [1, 0] root = [2, %zero]": lambda i, j: X[0, 2],
    "scatter [1] scatter_axis = 0 root = [1]": lambda i, j: X[i, 1, 2 * j : 2 * j + 2],
    "gather [0] gather_axis = 0 root = [1]": lambda i, j: np.vstack(X[:, j]),
    "reduce [1] reduction = product root = [2]": lambda i, j: X[i].prod(0, np.int32) * (j == 2),
}


@pytest.mark.parametrize("case", CASES)
def test_collectives(tools, case):
    expected = [CASES[case](i, j) for i, j in np.ndindex(2, 3)]
    (op, details), result = case.split(" ", 1), mlir_type(expected[0])
    operands = "tensor<6x2xi32>" + ", index" * ("%" in case)
    text = f"""
    shard.grid @grid(shape = 2x3)
    func.func @main(%x: tensor<6x2xi32>) -> {result} {{
      %zero = arith.constant 0 : index
      %y = shard.{op} %x on @grid grid_axes = {details}
        : {f"({operands})" if "root" in case else operands} -> {result}
      return %y : {result}
    }}"""
    assert_array_equal(run(tools, text, [X.reshape(6, 6, 2)])[0], expected)


def test_a_devices_place(tools):
    text = """
    shard.grid @grid(shape = 2x3)
    func.func @main() -> tensor<5xindex> {
      %id = shard.process_linear_index on @grid : index
      %place:2 = shard.process_multi_index on @grid : index, index
      %size:2 = shard.grid_shape @grid axes = [1, 0] : index, index
      %all = tensor.from_elements %id, %place#0, %place#1, %size#0, %size#1 : tensor<5xindex>
      return %all : tensor<5xindex>
    }"""
    assert run(tools, text, [])[0].tolist() == [[n, n // 3, n % 3, 3, 2] for n in range(6)]


def test_halos_come_from_the_neighbours_corners_too(tools):
    text = """
    shard.grid @grid(shape = 2x3)
    func.func @main(%x: tensor<6x3xi32>) -> tensor<6x3xi32> {
      %y = shard.update_halo %x on @grid split_axes = [[0], [1]] halo_sizes = [1, 2, 1, 0]
        : tensor<6x3xi32>
      return %y : tensor<6x3xi32>
    }"""
    whole = np.pad(
        np.arange(36, dtype=np.int32).reshape(6, 6), [(1, 2), (1, 0)], constant_values=-1
    )
    expected = np.array([whole[3 * i :, 2 * j :][:6, :3] for i, j in np.ndindex(2, 3)])
    stale = np.pad(expected[:, 1:4, 1:], [(0, 0), (1, 2), (1, 0)], constant_values=-1)
    assert_array_equal(run(tools, text, [stale])[0], expected)


def test_a_partitioned_mlp(tools):
    """Upstream finds the column- and row-parallel products from the weights' annotations."""
    text = """
    shard.grid @grid(shape = 3)
    func.func @main(%x: tensor<2x4xi32>, %up: tensor<4x6xi32>, %down: tensor<6x4xi32>,
                    %first: tensor<2x6xi32>, %second: tensor<2x4xi32>) -> tensor<2x4xi32> {
      %rows = shard.sharding @grid split_axes = [[0]] : !shard.sharding
      %columns = shard.sharding @grid split_axes = [[], [0]] : !shard.sharding
      %whole = shard.sharding @grid split_axes = [[]] : !shard.sharding
      %u = shard.shard %up to %columns : tensor<4x6xi32>
      %d = shard.shard %down to %rows : tensor<6x4xi32>
      %h = linalg.matmul ins(%x, %u : tensor<2x4xi32>, tensor<4x6xi32>)
        outs(%first : tensor<2x6xi32>) -> tensor<2x6xi32>
      %y = linalg.matmul ins(%h, %d : tensor<2x6xi32>, tensor<6x4xi32>)
        outs(%second : tensor<2x4xi32>) -> tensor<2x4xi32>
      %result = shard.shard %y to %whole annotate_for_users : tensor<2x4xi32>
      return %result : tensor<2x4xi32>
    }"""
    rng = np.random.default_rng(0)
    shapes = (2, 4), (4, 6), (6, 4), (2, 6), (2, 4)
    x, up, down, first, second = (rng.integers(9, size=shape, dtype=np.int32) for shape in shapes)
    pieces = [x] * 3, np.hsplit(up, 3), np.vsplit(down, 3), np.hsplit(first, 3), [second] * 3
    passes = f"func.func(sharding-propagation, shard-partition), {CONVERT}"
    (y,) = run(tools, text, list(map(np.array, pieces)), passes)
    assert_array_equal(y, [(x @ up + first) @ down + second] * 3)
