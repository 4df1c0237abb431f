"""TOSA programs give what NumPy gives."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from .checked_program import element_of
from .test_equality import BACKENDS, SHARED

ZERO = np.float32([0])


def type_of(x):
    sign = "u" if x.dtype.kind == "u" else ""
    return f"tensor<{''.join(f'{size}x' for size in x.shape)}{sign}{element_of(x.dtype)}>"


class Constant:
    def __init__(self, value):
        self.value = value


class Graph:
    """A function of independent ops. An array is an argument, and a tuple a shape."""

    def __init__(self):
        self.inputs, self.lines, self.expected, self.names = [], [], [], []

    def operand(self, x):
        name = f"%c{len(self.lines)}"
        if isinstance(x, tuple):
            values, shape = f"dense<{list(x)}> : tensor<{len(x)}xindex>", f"!tosa.shape<{len(x)}>"
            self.lines.append(f"{name} = tosa.const_shape {{values = {values}}} : () -> {shape}")
            return name, shape
        if isinstance(x, Constant):
            values, type_ = x.value.tolist(), type_of(x.value)
            self.lines.append(
                f'{name} = "tosa.const"() <{{values = dense<{values}> : {type_}}}> : () -> {type_}'
            )
            return name, type_
        self.inputs.append(x)
        return f"%a{len(self.inputs) - 1}", type_of(x)

    def add(self, op, operands, expected, attributes=""):
        names, types = zip(*map(self.operand, operands), strict=True)
        results = expected if isinstance(expected, list) else [expected]
        values = ", ".join(f"%r{len(self.expected) + i}" for i in range(len(results)))
        self.lines.append(
            f"{values} = tosa.{op} {', '.join(names)} {{{attributes}}} "
            f": ({', '.join(types)}) -> ({', '.join(map(type_of, results))})"
        )
        self.expected += results
        self.names += [op] * len(results)

    def check(self, tools, *options):
        arguments = ", ".join(f"%a{i}: {type_of(x)}" for i, x in enumerate(self.inputs))
        values = ", ".join(f"%r{i}" for i in range(len(self.expected)))
        types = ", ".join(map(type_of, self.expected))
        body = "\n".join(self.lines)
        text = f"func.func @main({arguments}) -> ({types}) {{\n{body}\nreturn {values} : {types}}}"
        inputs = [x[None] for x in self.inputs]
        outcome = tools.run(text, inputs, "--replicas=1", *options, results=len(self.expected))
        for op, got, expected in zip(self.names, outcome.outputs, self.expected, strict=True):
            assert got.dtype == expected.dtype, op
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(got[0], expected, rtol=1e-5, atol=1e-5, err_msg=op)
            else:
                np.testing.assert_array_equal(got[0], expected, err_msg=op)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def windows(x, size, stride=1, pad=0, fill=0):
    """Of an NHWC image, as [N, H, W, C, size, size]."""
    padded = np.pad(x, [(0, 0), (pad, pad), (pad, pad), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (1, 2))[:, ::stride, ::stride]


def dims(name, *values):
    return f"{name} = array<i64: {', '.join(map(str, values))}>"


@pytest.mark.parametrize("backend", BACKENDS)
def test_convolutions_and_pools(tools, rng, backend):
    graph, x, bias, zero = Graph(), normal(rng, 2, 5, 5, 3), normal(rng, 3), Constant(ZERO)
    window = f"{dims('pad', 1, 1, 1, 1)}, {dims('stride', 2, 2)}"
    conv = f"{window}, {dims('dilation', 1, 1)}, acc_type = f32"
    w, patches = normal(rng, 3, 3, 3, 3), windows(x, 3, 2, 1)
    product = np.einsum("nhwcij,oijc->nhwo", patches, w)
    graph.add("conv2d", [x, w, bias, zero, zero], product + bias, conv)
    product = np.einsum("nhwcij,ijc->nhwc", patches, w[..., 0])
    graph.add("depthwise_conv2d", [x, w[..., :1], bias, zero, zero], product + bias, conv)

    pool = f"{window}, {dims('kernel', 3, 3)}"
    graph.add("max_pool2d", [x], windows(x, 3, 2, 1, -np.inf).max((4, 5)), pool)
    mean = np.nanmean(windows(x, 3, 2, 1, np.nan), (4, 5))
    graph.add("avg_pool2d", [x, zero, zero], mean, f"{pool}, acc_type = f32")

    spread = np.zeros((2, 11, 11, 3), np.float32) + bias
    for i, j in np.ndindex(3, 3):
        spread[:, i : i + 9 : 2, j : j + 9 : 2] += x @ w[:, i, j].T
    transposed = f"{dims('out_pad', 0, 0, 0, 0)}, {dims('stride', 2, 2)}, acc_type = f32"
    graph.add("transpose_conv2d", [x, w, bias, zero, zero], spread, transposed)
    graph.check(tools, f"--backend={backend}")


def test_arithmetic_and_reductions(tools, rng):
    graph, x, y, zero = Graph(), normal(rng, 2, 3, 4), normal(rng, 2, 4, 5), Constant(ZERO)
    row = normal(rng, 1, 1, 4)
    graph.add("matmul", [x, y, zero, zero], x @ y)
    graph.add("mul", [x, row, Constant(np.int8([0]))], x * row)
    graph.add("sigmoid", [x], 1 / (1 + np.exp(-x)))
    graph.add("select", [x > 0, x, row], np.where(x > 0, x, row))
    graph.add("clamp", [x], x.clip(0, 1), "min_val = 0.0 : f32, max_val = 1.0 : f32")
    graph.add("cast", [x * 100], np.rint(x * 100).clip(-128, 127).astype(np.int8))
    graph.add("reduce_sum", [x], x.sum(1, keepdims=True), "axis = 1 : i32")
    graph.add("reduce_max", [x], x.max(2, keepdims=True), "axis = 2 : i32")
    graph.add("reduce_any", [x > 1], (x > 1).any(0, keepdims=True), "axis = 0 : i32")
    graph.add("argmax", [x], x.argmax(2).astype(np.int32), "axis = 2 : i32")
    masked = np.full((1, 2, 2, 1), -np.inf, np.float32)
    graph.add("reduce_max", [masked], masked[:, :1], "axis = 1 : i32")
    graph.add("reduce_min", [-masked], -masked[:, :1], "axis = 1 : i32")
    pool = f"{dims('pad', 1, 0, 1, 0)}, {dims('stride', 1, 1)}, {dims('kernel', 2, 2)}"
    graph.add("max_pool2d", [masked], masked, pool)
    largest = np.finfo(np.float32).max
    bounds = "min_val = 0.0 : f32, max_val = 3.40282347e+38 : f32"
    graph.add("clamp", [-masked], np.full_like(masked, largest), bounds)
    image = normal(rng, 1, 2, 4)
    spectrum = np.fft.rfft2(image).astype(np.complex64)
    graph.add("rfft2d", [image], [spectrum.real, spectrum.imag])
    graph.check(tools)


def test_data_movement(tools, rng):
    graph, x = Graph(), normal(rng, 2, 3, 4)
    graph.add("reshape", [x, (4, -1)], x.reshape(4, 6))
    graph.add("slice", [x, (1, 0, 1), (1, 3, 2)], x[1:, :, 1:3])
    graph.add("pad", [x, (0, 0, 1, 0, 0, 2), Constant(ZERO)], np.pad(x, [(0, 0), (1, 0), (0, 2)]))
    graph.add("tile", [x, (1, 2, 3)], np.tile(x, (1, 2, 3)))
    graph.add("concat", [x, -x], np.concatenate([x, -x], 1), "axis = 1 : i32")
    graph.add("reverse", [x], x[:, ::-1], "axis = 1 : i32")
    graph.add("transpose", [x], x.transpose(2, 0, 1), "perms = array<i32: 2, 0, 1>")
    rows = np.int32([[2, 0], [1, 2]])
    graph.add("gather", [x, rows], np.take_along_axis(x, rows[..., None], 1))
    updates, scattered = normal(rng, 2, 2, 4), x.copy()
    np.put_along_axis(scattered, rows[..., None], updates, 1)
    graph.add("scatter", [x, rows, updates], scattered)
    line = np.float32([0, 2, 8]).reshape(1, 1, 3, 1)
    doubled = np.float32([0, 1, 2, 5, 8]).reshape(1, 1, 5, 1)
    graph.add("resize", [line, (1, 1, 2, 1), (0, 0), (0, 0)], doubled, "mode = BILINEAR")
    graph.check(tools)


def test_quantized_ops(tools, rng):
    graph = Graph()
    x, y = rng.integers(-128, 128, (2, 1, 4, 4), np.int8)
    sums = (x.astype(np.int32) - 3) @ (y.astype(np.int32) + 2)
    graph.add("matmul", [x, y, Constant(np.int8([3])), Constant(np.int8([-2]))], sums)
    table = rng.integers(-128, 128, 256, np.int8)
    graph.add("table", [x, table], table[x.astype(int) + 128])

    def rescale(value, multiplier, shift, zeros, expected):
        scale = [Constant(np.int32([multiplier])), Constant(np.int8([shift]))]
        attributes = (
            "scale32 = true, rounding_mode = SINGLE_ROUND, per_channel = false, "
            "input_unsigned = false, output_unsigned = false"
        )
        graph.add("rescale", [value, *scale, *map(Constant, zeros)], expected, attributes)

    scaled = ((sums.astype(np.int64) * 3 * 2**28 + 2**35) >> 36) + 5
    zeros = [np.int32([0]), np.int8([5])]
    rescale(sums, 3 * 2**28, 36, zeros, scaled.clip(-128, 127).astype(np.int8))
    pixels = np.uint8([0, 100, 200, 255])
    rescale(pixels, 2**30, 30, [np.uint8([128]), np.int8([0])], np.int8([-128, -28, 72, 127]))
    rescale(pixels, 2**30, 30, [np.uint8([0]), np.int32([0])], pixels.astype(np.int32))
    rescale(
        np.int32([-1, 200, 300]), 2**30, 30, [np.int32([0]), np.uint8([0])], np.uint8([0, 200, 255])
    )
    graph.check(tools)


def test_quantized_types_are_their_stored_integers(tools):
    text = """!in = tensor<3x!quant.uniform<u8:f32, 0.5:128>>
    !out = tensor<3x!quant.uniform<i8:f32, 0.5>>
    func.func @main(%x: !in) -> (!in, !out) {
      %scale = "tosa.const"() <{values = dense<1073741824> : tensor<1xi32>}> : () -> tensor<1xi32>
      %shift = "tosa.const"() <{values = dense<30> : tensor<1xi8>}> : () -> tensor<1xi8>
      %from = "tosa.const"() <{values = dense<128> : tensor<1xui8>}> : () -> tensor<1xui8>
      %to = "tosa.const"() <{values = dense<0> : tensor<1xi8>}> : () -> tensor<1xi8>
      %floor = "tosa.const"() <{values = dense<[-5, 0, 0]> : tensor<3xi8>}> : () -> !out
      %clamped = tosa.clamp %x {min_val = 10 : ui8, max_val = 150 : ui8} : (!in) -> !in
      %signed = tosa.rescale %x, %scale, %shift, %from, %to {scale32 = true, per_channel = false,
          rounding_mode = SINGLE_ROUND, input_unsigned = true, output_unsigned = false}
          : (!in, tensor<1xi32>, tensor<1xi8>, tensor<1xui8>, tensor<1xi8>) -> !out
      %larger = tosa.maximum %signed, %floor : (!out, !out) -> !out
      return %clamped, %larger : !in, !out
    }"""
    clamped, larger = tools.run(text, ["[[0, 100, 200]]"], "--replicas=1", results=2).outputs
    np.testing.assert_array_equal(clamped, np.uint8([[10, 100, 150]]), strict=True)
    np.testing.assert_array_equal(larger, np.int8([[-5, 0, 72]]), strict=True)


def test_unsigned_operands_keep_their_values(tools):
    graph, x, y = Graph(), np.uint8([1, 127, 128, 255]), np.uint8([200, 3, 127, 1])
    graph.add("cast", [x], x.astype(np.int32))
    graph.add("cast", [x], x.astype(np.float32))
    graph.add("cast", [np.float32([-3, 1.6, 200, 300])], np.uint8([0, 2, 200, 255]))
    graph.add("add", [x, Constant(y)], x + y)
    graph.add("abs", [x], x)
    graph.add("reshape", [x, (2, 2)], x.reshape(2, 2))
    a, b, zero = x.reshape(1, 2, 2), y.reshape(1, 2, 2), Constant(np.uint8([0]))
    graph.add("matmul", [a, b, zero, zero], a.astype(np.int32) @ b)
    graph.add("maximum", [x, y], np.maximum(x, y))
    graph.add("greater", [x, y], x > y)
    graph.add("reduce_min", [x], x.min(keepdims=True), "axis = 0 : i32")
    graph.add("clamp", [x], x.clip(100, 200), "min_val = 100 : ui8, max_val = 200 : ui8")
    graph.check(tools)


def test_control_flow_with_shapes_left_to_infer(tools):
    text = """
    func.func @main(%x: tensor<2xf32>, %n: tensor<1xi32>) -> tensor<*xf32> {
      %one = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
      %start = tosa.abs %x : (tensor<2xf32>) -> tensor<?xf32>
      %last:2 = tosa.while_loop (%i = %n, %y = %start)
          : (tensor<1xi32>, tensor<?xf32>) -> (tensor<1xi32>, tensor<?xf32>) {
        %more = tosa.greater_equal %i, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
        tosa.yield %more : tensor<1xi1>
      } do {
      ^bb0(%i: tensor<1xi32>, %y: tensor<?xf32>):
        %fewer = tosa.sub %i, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
        %twice = tosa.add %y, %y : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
        tosa.yield %fewer, %twice : tensor<1xi32>, tensor<?xf32>
      }
      %once = tosa.equal %n, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
      %result = tosa.cond_if %once : tensor<1xi1> -> tensor<*xf32> {
        %a = tosa.add %last#1, %x : (tensor<?xf32>, tensor<2xf32>) -> tensor<*xf32>
        tosa.yield %a : tensor<*xf32>
      } else {
        %b = tosa.sub %last#1, %x : (tensor<?xf32>, tensor<2xf32>) -> tensor<*xf32>
        tosa.yield %b : tensor<*xf32>
      }
      return %result : tensor<*xf32>
    }"""
    outcome = tools.run(text, ["[[1, -2], [1, -2]]", "[[1], [3]]"], "--replicas=2")
    assert outcome.outputs[0].tolist() == [[3, 2], [7, 18]]


def test_gradients_and_collectives(tools, rng):
    w_type, x_type, y_type = "tensor<1x3x2xf32>", "tensor<1x4x3xf32>", "tensor<1x4x2xf32>"
    text = f"""
    func.func private @loss(%w: {w_type} {SHARED}, %x: {x_type}) -> tensor<f32> {{
      %zero = "tosa.const"() <{{values = dense<0.0> : tensor<1xf32>}}> : () -> tensor<1xf32>
      %flat = tosa.const_shape {{values = dense<8> : tensor<1xindex>}} : () -> !tosa.shape<1>
      %none = tosa.const_shape {{values = dense<> : tensor<0xindex>}} : () -> !tosa.shape<0>
      %h = tosa.matmul %x, %w, %zero, %zero
          : ({x_type}, {w_type}, tensor<1xf32>, tensor<1xf32>) -> {y_type}
      %y = tosa.tanh %h : ({y_type}) -> {y_type}
      %all = tosa.reshape %y, %flat : ({y_type}, !tosa.shape<1>) -> tensor<?xf32>
      %sum = tosa.reduce_sum %all {{axis = 0 : i32}} : (tensor<?xf32>) -> tensor<1xf32>
      %own = tosa.reshape %sum, %none : (tensor<1xf32>, !tosa.shape<0>) -> tensor<f32>
      %loss = shoal.all_reduce add %own : tensor<f32>
      return %loss : tensor<f32>
    }}
    func.func @main(%w: {w_type} {SHARED}, %x: {x_type}) -> ({w_type} {SHARED}) {{
      %loss, %dw = shoal.grad @loss(%w, %x) wrt [0]
          : ({w_type}, {x_type}) -> (tensor<f32>, {w_type})
      return %dw : {w_type}
    }}"""
    w, x = normal(rng, 1, 3, 2), normal(rng, 2, 1, 4, 3)
    expected = (x.swapaxes(2, 3) @ (1 - np.tanh(x @ w) ** 2)).sum(0)
    np.testing.assert_allclose(
        tools.run(text, [w, x], "--replicas=2").outputs[0], expected, atol=1e-5
    )
