"""Gradients of hand-written MLIR, against finite differences of the compiled forward pass."""

import numpy as np
import pytest

T = "tensor<4x4xf64>"
STEP = 1e-6

# Each computes %y from %a and %b. %zero is a tensor of zeros, and %c0 to %c4 are indices.
BODIES = {
    "named ops": f"""
      %m = linalg.matmul ins(%a, %b : {T}, {T}) outs(%a : {T}) -> {T}
      %t = linalg.transpose ins(%m : {T}) outs(%zero : {T}) permutation = [1, 0]
      %s = linalg.softmax dimension(1) ins(%t : {T}) outs(%zero : {T}) -> {T}
      %r = math.rsqrt %b : {T}
      %f = math.fma %s, %r, %a : {T}
      %low = arith.constant dense<0.8> : {T}
      %high = arith.addf %low, %b : {T}
      %k = math.clampf %f to [%low, %high] : {T}
      %three = arith.constant dense<3> : tensor<4x4xi32>
      %p = math.fpowi %k, %three : {T}, tensor<4x4xi32>
      %e = math.erfc %s : {T}
      %y = linalg.mul ins(%p, %e : {T}, {T}) outs(%zero : {T}) -> {T}""",
    "windows": f"""
      %image = tensor.expand_shape %a [[0, 1], [2, 3]] output_shape [1, 4, 4, 1]
          : {T} into tensor<1x4x4x1xf64>
      %filter = tensor.expand_shape %b [[0, 1], [2, 3]] output_shape [2, 2, 1, 4]
          : {T} into tensor<2x2x1x4xf64>
      %start = arith.constant dense<0.0> : tensor<1x3x3x4xf64>
      %maps = linalg.conv_2d_nhwc_hwcf
          ins(%image, %filter : tensor<1x4x4x1xf64>, tensor<2x2x1x4xf64>)
          outs(%start : tensor<1x3x3x4xf64>) -> tensor<1x3x3x4xf64>
      %window = tensor.empty() : tensor<2x2xf64>
      %least = arith.constant dense<-9.0> : tensor<1x2x2x4xf64>
      %pooled = linalg.pooling_nhwc_max ins(%maps, %window : tensor<1x3x3x4xf64>, tensor<2x2xf64>)
          outs(%least : tensor<1x2x2x4xf64>) -> tensor<1x2x2x4xf64>
      %y = tensor.collapse_shape %pooled [[0, 1, 2], [3]] : tensor<1x2x2x4xf64> into {T}""",
    "gather and scatter": f"""
      %from = arith.constant dense<[[3], [0], [9]]> : tensor<3x1xindex>
      %to = arith.constant dense<[[1], [2], [1]]> : tensor<3x1xindex>
      %rows = tensor.gather %a[%from] gather_dims([0]) : ({T}, tensor<3x1xindex>) -> tensor<3x4xf64>
      %put = tensor.scatter %rows into %b[%to] scatter_dims([0]) unique
          : (tensor<3x4xf64>, {T}, tensor<3x1xindex>) -> {T}
      %one = tensor.extract %a[%c4, %c1] : {T}
      %y = tensor.insert %one into %put[%c0, %c3] : {T}""",
    "loops and branches": f"""
      %begin = arith.constant -3 : i32
      %end = arith.constant 4 : i32
      %by = arith.constant 2 : i32
      %looped = scf.for %i = %begin to %end step %by iter_args(%h = %a) -> {T} : i32 {{
        %row = arith.index_cast %i : i32 to index
        %next = scf.index_switch %row -> {T}
        case 1 {{
          %called = func.call @product(%h, %h) : ({T}, {T}) -> {T}
          scf.yield %called : {T}
        }}
        default {{
          %called = func.call @product(%h, %b) : ({T}, {T}) -> {T}
          scf.yield %called : {T}
        }}
        scf.yield %next : {T}
      }}
      %y = scf.forall (%i) in (3) shared_outs(%out = %b) -> {T} {{
        %part = tensor.extract_slice %looped[0, %i] [4, 1] [1, 1] : {T} to tensor<4xf64>
        scf.forall.in_parallel {{
          tensor.parallel_insert_slice %part into %out[%i, 0] [1, 4] [1, 1] : tensor<4xf64> into {T}
        }}
      }}""",
    "steering": f"""
      %again = shoal.recompute @product(%a, %b) : ({T}, {T}) -> {T}
      %one = tensor.extract %b[%c1, %c2] : {T}
      %held:2 = shoal.barrier %again, %one : {T}, f64
      %spread = tensor.splat %held#1 : {T}
      %fixed = shoal.stop_gradient %zero : {T}
      %sum = arith.addf %held#0, %fixed : {T}
      %raw = math.exp %sum : {T}
      %custom = shoal.custom_grad %raw : {T} of(%sum : {T}) by @times(%raw : {T})
      %y = arith.mulf %custom, %spread : {T}""",
}


def program(body):
    """Each replica has its own `a` and `b`, so its local loss has a gradient of its own."""
    indices = "\n".join(f"%c{n} = arith.constant {n} : index" for n in range(5))
    return f"""
    func.func private @times(%a: {T}, %b: {T}) -> {T} {{
      %y = arith.mulf %a, %b : {T}
      return %y : {T}
    }}
    func.func private @product(%a: {T}, %b: {T}) -> {T} {{
      %p = func.call @times(%a, %b) : ({T}, {T}) -> {T}
      %y = math.cos %p : {T}
      return %y : {T}
    }}
    func.func private @loss(%a: {T}, %b: {T}, %weights: {T}) -> (tensor<f64>, tensor<f64>) {{
      %zero = arith.constant dense<0.0> : {T}
      {indices}
      {body}
      %terms = arith.mulf %y, %weights : {T}
      %nothing = tensor.empty() : tensor<f64>
      %own = linalg.reduce {{arith.addf}} ins(%terms : {T}) outs(%nothing : tensor<f64>)
          dimensions = [0, 1]
      %all = shoal.all_reduce add %own : tensor<f64>
      return %all, %own : tensor<f64>, tensor<f64>
    }}
    func.func @main(%a: {T}, %b: {T}, %weights: {T} {{shoal.shared = #shoal.group<all>}})
        -> (tensor<f64>, {T}, {T}) {{
      %r:4 = shoal.grad @loss(%a, %b, %weights) wrt [0, 1]
          : ({T}, {T}, {T}) -> (tensor<f64>, tensor<f64>, {T}, {T})
      return %r#1, %r#2, %r#3 : tensor<f64>, {T}, {T}
    }}"""


@pytest.mark.parametrize("backend", ["threads", pytest.param("nccl", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", BODIES)
def test_gradients_match_finite_differences(tools, rng, name, backend):
    point, direction = rng.uniform(0.1, 0.9, (2, 2, 4, 4))
    # Two more replicas look a step ahead and a step behind.
    a, b = np.stack([point + step * direction for step in (0, STEP, -STEP)], axis=1)
    inputs = [a, b, rng.normal(size=(4, 4))]
    options = ["--replicas", 3, "--backend", backend]
    losses, da, db = tools.run(program(BODIES[name]), inputs, *options, results=3).outputs
    slope = np.vdot([da[0], db[0]], direction)
    np.testing.assert_allclose(slope, (losses[1] - losses[2]) / (2 * STEP), rtol=1e-6, atol=1e-8)
