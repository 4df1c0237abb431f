"""The results that PopART's own tests assert for its collectives, on the CPU and on GPUs."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from shoal import popart
from shoal.popart import CollectiveOperator as Op
from shoal.popart import CommGroup, CommGroupType

from .sessions import run

P = np.float32([[1, 2, 5, 6, 9, 10, 13, 14, 17, 18], [0, 3, 4, 7, 8, 11, 12, 15, 16, 19]])
Q = np.hstack([P, np.float32([[21], [20]])])
TEN = np.arange(10, dtype=np.float32)


@pytest.fixture
def backend():
    return os.environ.get("SHOAL_TEST_BACKEND", "threads")


@pytest.mark.gpu
def test_all_of_these_on_simulated_gpus():
    """The driver is chosen when a process starts."""
    command = [sys.executable, "-m", "pytest", "-qs", "-m", "not gpu", __file__]
    variables = os.environ | {"SHOAL_TEST_BACKEND": "nccl", "SHOAL_SIM_GPUS": "8"}
    subprocess.run(command, env=variables, timeout=300, check=True)


def start(x):
    builder = popart.Builder()
    return builder, builder.addInputTensor(popart.TensorInfo(x[0]))


def custom(builder, name, x, **attributes):
    return builder.customOp(name, 1, "ai.graphcore", [x], 1, attributes)[0]


def test_all_reduce(backend):
    expected = {
        Op.Add: [1, 5, 9, 13, 17, 21, 25, 29, 33, 37],
        Op.Mul: [0, 6, 20, 42, 72, 110, 156, 210, 272, 342],
        Op.Max: range(1, 20, 2),
        Op.Min: range(0, 20, 2),
        Op.Mean: P.mean(0),
        Op.SquareAdd: (P * P).sum(0),
    }
    builder, x = start(P)
    sums = [builder.aiGraphcore.replicatedallreduce([x], op) for op in [*expected, Op.Local]]
    *reduced, local = run(builder, sums, {x: P}, 2, backend=backend)
    assert_array_equal(reduced, [[row, row] for row in expected.values()])
    assert_array_equal(local, P)


def test_logical_all_reduce(backend):
    flags = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], bool)
    builder, x = start(flags)
    both = [
        builder.aiGraphcore.replicatedallreduce([x], op) for op in (Op.LogicalAnd, Op.LogicalOr)
    ]
    found = run(builder, both, {x: flags}, 2, backend=backend)
    assert_array_equal(found, [[[0, 0, 0, 1]] * 2, [[0, 1, 1, 1]] * 2])


def test_all_reduce_of_a_variable_in_place_and_after_a_sum(backend):
    builder = popart.Builder()
    w = builder.addInitializedInputTensor(TEN, "input")
    in_place = custom(builder, "ReplicatedAllReduceInplace", w)
    after = builder.aiGraphcore.replicatedallreduce([builder.aiOnnx.add([w, w])])
    found = run(builder, [in_place, after], {}, 2, backend=backend)
    assert_array_equal(found, [[2 * TEN] * 2, [4 * TEN] * 2])


def test_reduce_scatter_pads_with_zeros(backend):
    expected = {
        Op.Add: [[1, 5, 9, 13, 17, 21], [25, 29, 33, 37, 41, 0]],
        Op.Local: [[1, 2, 5, 6, 9, 10], [12, 15, 16, 19, 20, 0]],
        Op.Mul: [[0, 6, 20, 42, 72, 110], [156, 210, 272, 342, 420, 0]],
        Op.Max: [[1, 3, 5, 7, 9, 11], [13, 15, 17, 19, 21, 0]],
        Op.Min: [[0, 2, 4, 6, 8, 10], [12, 14, 16, 18, 20, 0]],
    }
    builder, x = start(Q)
    shards = [builder.aiGraphcore.replicatedreducescatter([x], op) for op in expected]
    assert_array_equal(run(builder, shards, {x: Q}, 2, backend=backend), list(expected.values()))


def test_all_gather_flattens_and_keeps_padding(backend):
    halves = np.arange(22, dtype=np.float32).reshape(2, 11)
    builder, x = start(halves)
    whole = custom(builder, "ReplicatedAllGather", x, __collectiveCommGroup=[0, 2])
    padded = custom(
        builder, "ReplicatedAllGather", builder.aiGraphcore.replicatedreducescatter([x])
    )
    found = run(builder, [whole, padded], {x: halves}, 2, backend=backend)
    assert_array_equal(found[0], [range(22)] * 2)
    assert_array_equal(found[1], [[*range(11, 32, 2), 0]] * 2)


@pytest.mark.parametrize(
    ("op", "shards", "sums"),
    [
        (
            Op.Add,
            [[10000, 10002], [10004, 10006], [50000, 50002], [50004, 50006]],
            [[60000, 60004], [60008, 60012]],
        ),
        (
            Op.Local,
            [[0, 1], [10002, 10003], [20000, 20001], [30002, 30003]],
            [[20000, 20002], [40004, 40006]],
        ),
    ],
)
def test_reduce_scatter_in_pairs_and_all_reduce_across_them(backend, op, shards, sums):
    values = np.float32(10000 * np.arange(4)[:, None] + np.arange(4))
    builder, x = start(values)
    pairs = CommGroup(CommGroupType.Consecutive, 2)
    shard = builder.aiGraphcore.replicatedreducescatter([x], collectiveOperator=op, commGroup=pairs)
    with builder.commGroup(2, 2):
        total = builder.aiGraphcore.replicatedallreduce([builder.aiOnnx.identity([shard])])
    assert_array_equal(
        run(builder, [shard, total], {x: values}, 4, backend=backend), [shards, sums * 2]
    )


@pytest.mark.parametrize(
    ("group", "sums", "shards", "with_5"),
    [
        ((1, 1), range(8), range(8), [5]),
        ((1, 2), [1, 1, 5, 5, 9, 9, 13, 13], [1, 0, 5, 0, 9, 0, 13, 0], [4, 5]),
        ((1, 4), [6] * 4 + [22] * 4, [6, 0, 0, 0, 22, 0, 0, 0], [4, 5, 6, 7]),
        ((1, 8), [28] * 8, [28] + [0] * 7, range(8)),
        ((2, 2), [2, 4, 2, 4, 10, 12, 10, 12], [2, 4, 0, 0, 10, 12, 0, 0], [5, 7]),
        ((2, 4), [12, 16] * 4, [12, 16] + [0] * 6, [1, 3, 5, 7]),
        ((4, 2), [4, 6, 8, 10] * 2, [4, 6, 8, 10, 0, 0, 0, 0], [1, 5]),
        (4, [12, 16] * 4, [12, 16] + [0] * 6, [1, 3, 5, 7]),
        (2, [4, 6, 8, 10] * 2, [4, 6, 8, 10, 0, 0, 0, 0], [1, 5]),
    ],
)
def test_groupings_of_eight(backend, group, sums, shards, with_5):
    """A group is a stride and a size, or the size of an Orthogonal `CommGroup`."""
    if isinstance(group, int):
        over = CommGroup(CommGroupType.Orthogonal, group)
        attribute = {"__collectiveCommGroup": [2, group]}
    else:
        over = popart.ReplicaGrouping(8, *group)
        attribute = {"__collectiveReplicaGrouping": [8, *group]}
    ids = np.arange(8, dtype=np.int32)[:, None]
    builder, x = start(ids)
    gathered = custom(builder, "ReplicatedAllGather", x, **attribute)
    anchors = [
        builder.aiGraphcore.replicatedallreduce([x], commGroup=over),
        custom(builder, "ReplicatedAllReduceInplace", x, **attribute),
        builder.aiGraphcore.replicatedreducescatter([x], commGroup=over),
        builder.reshape_const(builder.aiOnnx, [gathered], [-1, 1]),
    ]
    *reduced, members = run(builder, anchors, {x: ids}, 8, backend=backend)
    assert_array_equal(reduced, np.array([sums, sums, shards])[..., None])
    assert_array_equal(members[5], np.c_[list(with_5)])


@pytest.mark.parametrize(
    ("kind", "size", "rows"),
    [
        (CommGroupType.Consecutive, 2, [0, 0, 1, 1, 2, 2]),
        (CommGroupType.Orthogonal, 2, [0, 1, 2, 0, 1, 2]),
        (CommGroupType.Ungrouped, 0, [0, 1, 2, 3, 4, 5]),
    ],
)
def test_each_group_starts_with_its_row_of_a_variable(backend, kind, size, rows):
    values = np.arange(3 * max(rows) + 3, dtype=np.float32).reshape(-1, 3)
    builder = popart.Builder()
    w = builder.addInitializedInputTensor(values, popart.VariableSettings(CommGroup(kind, size)))
    found = run(builder, [w, builder.aiOnnx.neg([w])], {}, 6, backend=backend)
    assert_array_equal(found, [values[rows], -values[rows]])
