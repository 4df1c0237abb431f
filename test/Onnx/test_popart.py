"""PopART's builder, groups, anchors and errors."""

import re

import numpy as np
import onnx
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal
from shoal import popart
from shoal.popart import AnchorReturnType, CommGroup, CommGroupType, ReplicaGrouping

from .models import normal, reference
from .sessions import make_session, run, step

GROUP = "__collectiveCommGroup"


def raises(text):
    return pytest.raises(popart.popart_exception, match=re.escape(text))


def start(*shape):
    builder = popart.Builder()
    return builder, builder.addInputTensor("FLOAT", shape, "x")


def test_operators_take_poparts_arguments(rng):
    builder, x = start(2, 1, 6, 6)
    w, dense = (builder.addInitializedInputTensor(normal(rng, *s)) for s in [(4, 1, 3, 3), (5, 36)])
    ops = builder.aiOnnx
    y = ops.conv([x, w], dilations=[1, 1], pads=[1, 1, 1, 1], strides=[], debugContext="conv")
    (y,) = ops.maxpool([ops.relu([y], "relu")], 1, [2, 2], strides=[2, 2])
    y = ops.concat(ops.split([builder.reshape_const(ops, [y], [2, 36])], 2, 1)[::-1], 1)
    y = ops.gemm([y, dense, ops.constant(np.float32([1]))], 2, 0.5, 0, 1)
    y = ops.cast([ops.softmax([y], axis=1)], "DOUBLE")
    assert builder.getTensorShape(y) == [2, 5]
    given = normal(rng, 2, 1, 6, 6)
    (found,) = run(builder, [y], {x: given}, 1)
    model = onnx.load_from_string(builder.getModelProto())
    model.ir_version = 10
    assert_allclose(found, reference(model, x=given)[0], atol=1e-5, strict=True)
    gemm = next(node for node in model.graph.node if node.op_type == "Gemm")
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in gemm.attribute}
    assert attributes == {"alpha": 2, "beta": 0.5, "transA": 0, "transB": 1}


def test_the_builder_stores_only_what_it_is_given_and_unchecked():
    builder, x = start(1)
    plain = builder.aiGraphcore.replicatedallreduce([x])
    given = builder.aiGraphcore.replicatedallreduce([x], commGroup=CommGroup(CommGroupType.All, 4))
    with builder.commGroup(2, 7):
        scoped = builder.aiOnnx.neg([x])
        with raises(f"got {GROUP} from both"):
            builder.aiGraphcore.replicatedallreduce([x], commGroup=CommGroup())
    assert builder.getAllNodeAttributeNames({plain}) == []
    assert builder.getAllNodeAttributeNames({builder.aiOnnx.neg([x])}) == []
    assert builder.getAllNodeAttributeNames({given}) == [GROUP]
    assert builder.getInt64VectorNodeAttribute(GROUP, {given}) == [0, 4]
    assert builder.getInt64VectorNodeAttribute(GROUP, {scoped}) == [2, 7]
    with raises(f"has no INTS attribute '{GROUP}'"):
        builder.getInt64VectorNodeAttribute(GROUP, {plain})


def test_an_embedded_factor_replicates_from_onnx_but_not_a_session():
    builder, x = start(1)
    builder.addOutputTensor(y := builder.aiGraphcore.replicatedallreduce([x]))
    builder.embedReplicationFactor(2)
    proto = builder.getModelProto()
    assert_array_equal(shoal.from_onnx(proto)([[1], [2]]), [[3], [3]])
    session = popart.InferenceSession(proto, popart.DataFlow(1, [y]))
    assert_array_equal(step(session, {x: np.float32([5])})[y], np.float32([5]), strict=True)


def test_a_saved_model_can_be_extended(tmp_path):
    first, x = start(1)
    y = first.aiOnnx.add([x, x])
    first.saveModelProto(tmp_path / "m.onnx")
    second = popart.Builder(tmp_path / "m.onnx")
    assert_array_equal(run(second, [second.aiOnnx.add([y, x])], {x: np.float32([2])}, 1), [[6]])


@pytest.mark.parametrize(
    ("attributes", "text"),
    [
        ({GROUP: [1, 3]}, "expected groups that divide 4 replicas"),
        ({GROUP: [2, 8]}, "expected groups that divide 4 replicas"),
        ({GROUP: [2, 0]}, "expected a group size of at least 1"),
        ({GROUP: [0, -1]}, "no negative size"),
        ({GROUP: [3, 0]}, "but got [3, 0]"),
        ({GROUP: [1, 2, 2]}, "but got [1, 2, 2]"),
        ({"__collectiveReplicaGrouping": [8, 1, 2]}, "for 4 replicas, but got [8, 1, 2]"),
        ({"__collectiveReplicaGrouping": [4, 4, 2]}, "expected groups that divide 4 replicas"),
        ({GROUP: [0, 0], "__collectiveReplicaGrouping": [4, 1, 4]}, "but got both"),
    ],
)
@pytest.mark.parametrize("is_anchored", [True, False])
def test_groups_are_checked_when_a_session_is_made(attributes, text, is_anchored):
    builder, x = start(1)
    (y,) = builder.customOp("ReplicatedAllReduce", 1, "ai.graphcore", [x], 1, attributes, "sum")
    with raises(text) as raised:
        make_session(builder, popart.DataFlow(1, [y if is_anchored else x]), 4)
    assert "node 'sum'" in str(raised.value)


def test_replica_groupings():
    grouping = ReplicaGrouping(numReplicas=8, stride=2, groupSize=2)
    assert [grouping.getReplicasAt(g) for g in range(4)] == [[0, 2], [1, 3], [4, 6], [5, 7]]
    assert [grouping.getGroupAt(r) for r in range(8)] == [0, 1, 0, 1, 2, 3, 2, 3]
    assert [grouping.getIndexInGroupAt(r) for r in range(8)] == [0, 0, 1, 1, 0, 0, 1, 1]
    assert ReplicaGrouping(8, 4, 1) == ReplicaGrouping(8).getTranspose()
    assert ReplicaGrouping(8, 1, 2).getTranspose() == ReplicaGrouping(8, 2, 4)
    assert ReplicaGrouping(8, 4, 2).getTranspose() == ReplicaGrouping(8, 1, 4)
    for kind, size, numbers in [(0, 0, (1, 8)), (1, 4, (1, 4)), (2, 2, (4, 2)), (3, 0, (1, 1))]:
        group = CommGroup(CommGroupType(kind), size)
        assert group.toReplicaGrouping(8) == ReplicaGrouping(8, *numbers)
        assert ReplicaGrouping(8, *numbers).toCommGroup() == group
    for wrong in (grouping.getTranspose, grouping.toCommGroup, lambda: grouping.getGroupAt(8)):
        with pytest.raises(popart.popart_exception):
            wrong()
    for numbers in [(0, 1, 1), (8, 0, 1), (8, 1, 0), (8, 3, 1), (8, 4, 4)]:
        with pytest.raises(popart.popart_exception):
            ReplicaGrouping(*numbers)


def test_a_variable_has_an_axis_for_its_groups_only_if_there_are_several():
    settings = popart.VariableSettings(CommGroup(CommGroupType.Consecutive, 2))
    assert settings.groups(4) == [[0, 1], [2, 3]]
    assert (settings.shapeOnHost([3], 4), settings.shapeOnHost([3], 2)) == ([2, 3], [3])
    assert (settings.shapeOnReplica([2, 3], 4), settings.shapeOnReplica([2, 3], 2)) == ([3], [2, 3])
    builder = popart.Builder()
    w = builder.addInitializedInputTensor(np.float32([1, 2, 3]), settings, "w")
    assert_array_equal(run(builder, [w], {}, 2), [[[1, 2, 3]] * 2])
    with raises("weight 'w': expected a leading axis of 2"):
        make_session(builder, popart.DataFlow(1, [w]), 4)
    with raises("expected a group size of at least 1"):
        popart.VariableSettings(CommGroup(CommGroupType.Orthogonal, 0))


@pytest.mark.parametrize("sizes", [(4, 3, 2), (2, 1, 2), (4, 1, 1), (1, 1, 2), (1, 1, 1)])
def test_anchors_have_poparts_shapes_and_contents(sizes):
    batches, accumulation, replicas = sizes
    period = min(batches, 2)
    builder, x = start(1, 3)
    kinds = [("All",), ("EveryN", period), ("FINAL",), ("sum",)]
    anchors = {builder.aiOnnx.identity([x]): AnchorReturnType(*kind) for kind in kinds}
    data = np.arange(np.prod(sizes) * 3, dtype=np.float32).reshape(*sizes, 1, 3)

    def squeezed(array):
        return array.reshape(*(size for size in array.shape[:-2] if size > 1), 1, 3)

    session = make_session(builder, popart.DataFlow(batches, anchors), replicas, accumulation)
    found = step(session, {x: squeezed(data)})
    expected = [data, data[period - 1 :: period], data[-1, -1], data.sum((0, 1))]
    for name, wanted in zip(anchors, expected, strict=True):
        assert_array_equal(found[name], squeezed(wanted), strict=True)


def test_a_broadcast_input_has_no_axis_for_the_replicas():
    builder = popart.Builder()
    broadcast = popart.InputSettings(popart.ReplicatedStreamMode.Broadcast)
    x = builder.addInputTensor(popart.TensorInfo("INT32", []), broadcast, "x")
    y = builder.aiGraphcore.replicatedallreduce([x])
    found = step(make_session(builder, popart.DataFlow(2, [y]), 3), {x: np.array([1, 5])})
    assert_array_equal(found[y], np.int32([[3] * 3, [15] * 3]), strict=True)


def test_a_bad_step_is_refused_and_leaves_the_session_usable():
    builder, x = start(3)
    y, good = builder.aiOnnx.neg([x], "y"), np.ones((2, 3), np.float32)
    session = make_session(builder, popart.DataFlow(1, [y]), 2)
    anchors = session.initAnchorArrays()
    with raises("expected a call of prepareDevice before run"):
        session.run(popart.PyStepIO({x: good}, anchors))
    session.prepareDevice()
    for inputs, outputs, text in [
        ({}, anchors, "input 'x': expected an array"),
        ({x: good, "z": good}, anchors, "but got ['z']"),
        ({x: good[0]}, anchors, "input 'x': expected the shape [2, 3], but got [3]"),
        ({x: good.astype("e")}, anchors, "input 'x': expected the dtype float32"),
        ({x: good}, {}, "expected an array from initAnchorArrays"),
        ({x: good}, {y: good[0]}, "expected float32[2, 3], but got float32[3]"),
    ]:
        with raises(text):
            session.run(popart.PyStepIO(inputs, outputs))
    assert not anchors[y].any()
    assert_array_equal(step(session, {x: good})[y], -good)


def test_bad_settings():
    builder, x = start(3)
    with raises("expected a tensor of this model, but got 'z'"):
        builder.aiOnnx.add([x, "z"])
    with pytest.raises(TypeError, match=r"expected softmax\(args, axis, debugContext\)"):
        builder.aiOnnx.softmax([x], dim=0)
    with raises("is not known until a session is made"):
        builder.getTensorShape(builder.aiGraphcore.replicatedreducescatter([x]))
    with raises("expected anchors that are in the model, but got ['z']"):
        make_session(builder, popart.DataFlow(1, ["z"]), 1)
    with raises("expected a period that divides 4 batches, but got 3"):
        popart.DataFlow(4, {x: AnchorReturnType("EveryN", 3)})
    with raises("expected Final, EveryN, All or Sum"):
        AnchorReturnType("Mean")
    with raises("expected a type such as 'FLOAT'"):
        popart.TensorInfo("REAL", [1])
    with pytest.raises(AttributeError, match="replicatedGraphsCount"):
        popart.SessionOptions().replicatedGraphsCount = 2
