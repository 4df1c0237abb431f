"""Whole models through `shoal.from_onnx`, against onnxruntime."""

import numpy as np
import onnx
import pytest
import shoal
from numpy.testing import assert_allclose, assert_array_equal

from .models import normal, parse, reference

DENSE = "(float[n, 32] x) => (float[n, 16] y) { h = MatMul(x, w) y = Tanh(h) }"
SPLIT = {"inputs": shoal.split(0), "outputs": shoal.split(0)}


def check(model, **inputs):
    returned = shoal.from_onnx(model)(**inputs)
    outputs = returned if isinstance(returned, tuple) else [returned]
    for found, wanted in zip(outputs, reference(model, **inputs), strict=True):
        assert_allclose(np.asarray(found), wanted, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize("opset", [7, 11, 15, 22])
def test_a_cnn_in_old_and_new_opsets(rng, opset):
    graph = """(float[n, 4, h, w] x) => (y) {
        a = Conv<pads = [1, 0, 2, 1], strides = [2, 1], group = 2>(x, grouped, bias)
        b = BatchNormalization(a, bias, bias, bias, variance)
        c = Relu(b)
        d = Conv<group = 6, dilations = [1, 2], pads = [1, 1, 1, 1]>(c, depthwise)
        e = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(d)
        f = Conv(e, pointwise)
        g = ConvTranspose<strides = [2, 3], group = 3, pads = [1, 0, 0, 1]>(f, transposed, bias)
        i = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(g)
        j = GlobalAveragePool(i)
        k = Flatten(j)
        y = Gemm<transB = 1>(k, dense, bias)
    }"""
    shapes = {"grouped": (6, 2, 3, 3), "depthwise": (12, 1, 3, 3), "pointwise": (6, 12, 1, 1)}
    shapes |= {"transposed": (6, 2, 3, 2), "bias": (6,), "dense": (6, 6)}
    weights = {name: normal(rng, *shape) / 3 for name, shape in shapes.items()}
    check(parse(graph, opset, variance=np.ones(6, "f"), **weights), x=normal(rng, 2, 4, 11, 12))


@pytest.mark.parametrize(
    ("opset", "nodes"),
    [
        (9, "y = Slice<starts = [1, -3], ends = [99, -1], axes = [1, 3]>(x)"),
        (9, "y = Clip<min = -0.5, max = 0.25>(x)"),
        (9, "y = Pad<pads = [0, 0, 1, 2, 0, 0, -1, 1], value = 1.5>(x)"),
        (9, "y = Dropout<ratio = 0.3>(x)"),
        (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)"),
        (10, 's = Constant<value = float[4] {1, 1, 1.5, 2}>() y = Resize<mode = "linear">(x, s)'),
        (11, "y = Softmax(x)"),
        (11, "y = LogSoftmax<axis = 2>(x)"),
        (11, "a = Unsqueeze<axes = [0, -1]>(x) y = Squeeze<axes = [0]>(a)"),
        (11, "a, y = Split<axis = 1, split = [1, 2]>(x)"),
        (11, "y = ReduceSum<axes = [1, -1], keepdims = 0>(x)"),
        (12, "a, y = MaxPool<kernel_shape = [2, 3], pads = [1, 1, 0, 1], storage_order = 1>(x)"),
    ],
)
def test_operators_as_old_opsets_define_them(rng, opset, nodes):
    check(parse(f"(float[2, 3, 4, 6] x) => (y) {{ {nodes} }}", opset), x=normal(rng, 2, 3, 4, 6))


def test_shapes_are_computed_for_each_new_input(rng):
    model = parse("""(float[n, m, 6] x) => (y, steps) <int64 zero = {0}, int64 one = {1}> {
        front = Shape<end = 2>(x)
        heads = Constant<value_ints = [2, -1]>()
        shape = Concat<axis = 0>(front, heads)
        y = Reshape(x, shape)
        length = Gather(front, one)
        steps = Range(zero, length, one)
    }""")
    function = shoal.from_onnx(model)
    for n, m in [(2, 3), (1, 5), (2, 3)]:
        x = normal(rng, n, m, 6)
        y, steps = function(x)
        assert_array_equal(y, x.reshape(n, m, 2, 3))
        assert_array_equal(steps, np.arange(m))


def test_an_input_that_decides_a_shape_is_read_on_each_call():
    function = shoal.from_onnx(parse("(int32[6] x, int64[2] s) => (y) { y = Reshape(x, s) }"))
    x = np.arange(6, dtype=np.int32)
    for shape in [(2, 3), (3, 2), (2, 3)]:
        assert_array_equal(function(x, shape), x.reshape(shape))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("test", ["total = ReduceSum(x)", "n = Size(x) total = Cast<to = 1>(n)"])
def test_branches_read_outer_tensors(rng, sign, test):
    graph = f"""(float[400] x) => (y) <float zero = {{0}}> {{
        {test}
        positive = Greater(total, zero)
        y = If<then_branch = a () => (float[400] p) {{ p = Add(x, w) }},
               else_branch = b () => (float[400] q) {{ q = Neg(x) }}>(positive)
    }}"""
    check(parse(graph, w=normal(rng, 400)), x=sign * abs(normal(rng, 400)))


def test_a_models_own_functions_are_inlined(rng):
    twice = '<domain: "local", opset_import: ["": 18]> Twice (a) => (b) { b = Add(a, a) }'
    check(parse("(float[3] x) => (y) { y = local.Twice(x) }", functions=twice), x=normal(rng, 3))


def test_large_weights_are_shared_arguments_and_uploaded_once(rng):
    w = normal(rng, 32, 16)
    function = shoal.from_onnx(parse(DENSE, w=w), replicas=2, **SPLIT)
    text = function.lower(normal(rng, 2, 32))
    assert 'tensor<32x16xf32> {shoal.name = "w", shoal.shared' in text
    assert w.tobytes()[:16].hex() not in text.lower()
    before = shoal.memory_used()
    for rows in (2, 4, 6):
        function(normal(rng, rows, 32))
        assert shoal.memory_used() - before == 2 * w.nbytes


def test_external_weights(rng, tmp_path):
    model, x = parse(DENSE, w=normal(rng, 32, 16)), normal(rng, 3, 32)
    (wanted,) = reference(model, x=x)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="weights.bin")
    assert (tmp_path / "weights.bin").exists()
    assert_allclose(shoal.from_onnx(tmp_path / "m.onnx")(x), wanted, atol=1e-5)


@pytest.mark.parametrize("gather", [False, True])
@pytest.mark.parametrize("rows", [1, 5, 6])
def test_a_batch_split_over_replicas(rng, rows, gather):
    model, x = parse(DENSE, w=normal(rng, 32, 16)), normal(rng, rows, 32)
    (wanted,) = reference(model, x=x)
    y = shoal.from_onnx(model, replicas=3, gather=gather, **SPLIT)(x)
    assert_allclose(y, wanted, atol=1e-5)
    assert y.piece(2).shape == (rows if gather else -(-rows // 3), 16)
    if gather:
        assert_allclose(y.piece(2), wanted, atol=1e-5)


def test_unmarked_arrays_have_an_axis_for_the_replicas(rng):
    model = parse("(float[3] a, float[3] b) => (y) { y = Sub(a, b) }")
    function = shoal.from_onnx(model, replicas=2, inputs={"b": shoal.shared()})
    a, b = normal(rng, 2, 3), normal(rng, 3)
    assert_array_equal(function({"a": a, "b": b}), a - b)
    assert_array_equal(function(function(a, b), b=b), a - b - b)
    assert function.report == function.compile(a, b).report


def test_awkward_arrays_give_the_same_result(rng):
    function = shoal.from_onnx(parse("(float[2, 3] x) => (y) { y = Neg(x) }"))
    x = normal(rng, 2, 3)
    for given in (x.astype(">f4"), np.asfortranarray(x), np.broadcast_to(x, x.shape), x.tolist()):
        assert_array_equal(function(given), -x, strict=True)


def test_shards_of_a_sharded_tensor_are_gathered_into_its_shape(rng):
    model = parse("""(float[3, 3] x) => (y) {
        shard = ai.graphcore.ReplicatedReduceScatter<__replicatedTensorSharding = 1>(x)
        changed = Neg(shard)
        y = ai.graphcore.ReplicatedAllGather(changed)
    }""")
    x = normal(rng, 2, 3, 3)
    assert_array_equal(shoal.from_onnx(model, replicas=2)(x), [-x.sum(0)] * 2)


@pytest.mark.slow
def test_minilm_with_its_batch_split_and_its_embeddings_gathered(rng):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    function = shoal.from_onnx(path, replicas=2, gather=True, **SPLIT)
    for lengths in ([32, 7, 20, 1], [9, 12, 3]):
        mask = (np.arange(max(lengths)) < np.c_[lengths]).astype(np.int64)
        tokens = rng.integers(1000, 30000, mask.shape) * mask
        inputs = {"input_ids": tokens, "attention_mask": mask, "token_type_ids": 0 * mask}
        embeddings = function(**inputs)
        for replica in (0, 1):
            assert_allclose(embeddings.piece(replica), reference(path, **inputs)[0], 0, 1e-4)
