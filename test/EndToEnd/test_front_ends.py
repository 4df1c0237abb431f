"""Programs in the manner of torch-mlir and other MLIR front ends give what NumPy gives."""

from pathlib import Path

import numpy as np
import pytest

from .test_equality import BACKENDS, SHARED

LOOKUP = """func.func private @lookup(%table: tensor<5x3xf32>, %ids: tensor<4xi64>)
    -> tensor<4x3xf32> {
  %zero = arith.constant 0 : i64
  %c0 = arith.constant 0 : index
  %empty = tensor.empty() : tensor<4x3xf32>
  %rows = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<4xi64>) outs(%empty : tensor<4x3xf32>) {
  ^bb0(%id: i64, %out: f32):
    %row = arith.index_cast %id : i64 to index
    %column = linalg.index 1 : index
    %size = tensor.dim %table, %c0 : tensor<5x3xf32>
    %below = arith.cmpi slt, %row, %size : index
    cf.assert %below, "id too large"
    %above = arith.cmpi sge, %id, %zero : i64
    cf.assert %above, "id negative"
    %element = tensor.extract %table[%row, %column] : tensor<5x3xf32>
    linalg.yield %element : f32
  } -> tensor<4x3xf32>
  return %rows : tensor<4x3xf32>
}
"""
EMBEDDING = f"""{LOOKUP}
func.func @main(%table: tensor<5x3xf32> {SHARED}, %ids: tensor<4xi64>) -> tensor<4x3xf32> {{
  %rows = call @lookup(%table, %ids) : (tensor<5x3xf32>, tensor<4xi64>) -> tensor<4x3xf32>
  %sum = shoal.all_reduce add %rows : tensor<4x3xf32>
  return %sum : tensor<4x3xf32>
}}"""
TABLE = np.arange(15, dtype=np.float32).reshape(5, 3)


def check_embedding(tools, *options):
    """Runs on two replicas, one of which fails while the other waits in a collective."""
    image, ids = tools.compile(EMBEDDING, *options), np.array([[0, 4, 2, 2], [1, 3, 0, 4]])
    (sums,) = tools.run(image, [TABLE, ids], tool="shoal-exec").outputs
    np.testing.assert_array_equal(sums[0], TABLE[ids].sum(0))
    for bad, line, text in [(2**40, 15, "id too large"), (-1, 17, "id negative")]:
        ids[1, 2] = bad
        message = tools.error(image, [TABLE, ids], tool="shoal-exec")
        assert f"program.mlir:{line}:5" in message
        assert f"assertion failed on replica 1: {text}" in message


@pytest.mark.parametrize("backend", BACKENDS)
def test_asserts_in_a_kernel(tools, backend):
    check_embedding(tools, "--replicas=2", f"--backend={backend}")


def test_asserts_under_a_gradient(tools):
    text = f"""{LOOKUP}
    func.func private @loss(%table: tensor<5x3xf32>, %ids: tensor<4xi64>) -> tensor<f32> {{
      %rows = shoal.recompute @lookup(%table, %ids)
          : (tensor<5x3xf32>, tensor<4xi64>) -> tensor<4x3xf32>
      %zero = arith.constant dense<0.0> : tensor<f32>
      %sum = linalg.reduce {{arith.addf}} ins(%rows : tensor<4x3xf32>) outs(%zero : tensor<f32>)
          dimensions = [0, 1]
      return %sum : tensor<f32>
    }}
    func.func @main(%table: tensor<5x3xf32>, %ids: tensor<4xi64>) -> tensor<5x3xf32> {{
      %loss, %counts = shoal.grad @loss(%table, %ids) wrt [0]
          : (tensor<5x3xf32>, tensor<4xi64>) -> (tensor<f32>, tensor<5x3xf32>)
      return %counts : tensor<5x3xf32>
    }}"""
    image = tools.compile(text, "--replicas=1")
    (counts,) = tools.run(image, [TABLE[None], "[[0, 4, 2, 2]]"], tool="shoal-exec").outputs
    assert counts[0].T.tolist() == [[1, 0, 2, 0, 1]] * 3
    assert "id too large" in tools.error(image, [TABLE[None], "[[0, 5, 2, 2]]"], tool="shoal-exec")


@pytest.mark.parametrize("backend", BACKENDS)
def test_asserts_in_loops_branches_and_running_totals(tools, backend):
    text = r"""func.func @main(%x: tensor<3xi32>, %n: index) -> tensor<i32> {
      %false = arith.constant false
      %c2 = arith.constant 2 : index
      %limit = arith.constant 100 : i32
      affine.for %i = 0 to %n {
        %third = arith.cmpi eq, %i, %c2 : index
        scf.if %third {
          cf.assert %false, "100%s of {0} \22trips\22 \C3\A9\FF"
        }
      }
      %zero = arith.constant dense<0> : tensor<i32>
      %sum = linalg.reduce ins(%x : tensor<3xi32>) outs(%zero : tensor<i32>) dimensions = [0]
          (%term: i32, %total: i32) {
        %next = arith.addi %term, %total : i32
        %fits = arith.cmpi slt, %next, %limit : i32
        cf.assert %fits, ""
        linalg.yield %next : i32
      }
      return %sum : tensor<i32>
    }"""
    image = tools.compile(text, "--replicas=2", f"--backend={backend}")
    small, large = "[[1, 2, 3], [4, 5, 6]]", "[[60, 60, -60], [4, 5, 6]]"
    assert tools.run(image, [small, "[2, 0]"], tool="shoal-exec").outputs[0].tolist() == [6, 15]
    message = tools.error(image, [small, "[2, 3]"], tool="shoal-exec")
    assert 'program.mlir:8:11: assertion failed on replica 1: 100%s of {0} "trips" é' in message
    message = tools.error(image, [large, "[2, 0]"], tool="shoal-exec")
    assert "program.mlir:16:9: assertion failed on replica 0" in message


def test_an_assert_stays_before_the_loop_that_it_guards(tools):
    text = """func.func @main(%x: tensor<1xi64>) -> i64 {
      %c0 = arith.constant 0 : index
      %one = arith.constant 1 : i64
      %start = tensor.extract %x[%c0] : tensor<1xi64>
      %ones = arith.constant dense<1> : tensor<1xi64>
      %low = arith.andi %x, %ones : tensor<1xi64>
      %bit = tensor.extract %low[%c0] : tensor<1xi64>
      %odd = arith.cmpi eq, %bit, %one : i64
      cf.assert %odd, "only an odd number squares to 1"
      %end = scf.while (%n = %start) : (i64) -> i64 {
        %more = arith.cmpi ne, %n, %one : i64
        scf.condition(%more) %n : i64
      } do {
      ^bb0(%n: i64):
        %square = arith.muli %n, %n : i64
        scf.yield %square : i64
      }
      return %end : i64
    }"""
    assert "only an odd number" in tools.error(text, ["[[2]]"], "--replicas=1")


def test_a_layer_with_dynamic_types_globals_and_resources(tools, rng):
    w, x = rng.standard_normal((3, 2), np.float32), rng.standard_normal((2, 4, 3), np.float32)
    text = f"""
    ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
    ml_program.global private @w(dense_resource<w> : tensor<3x2xf32>) : tensor<3x2xf32>
    memref.global "private" constant @floor : memref<1xf32> = dense<0.25>
    func.func private @dense(%x: tensor<?x?xf32>, %w: tensor<?x?xf32>) -> tensor<?x?xf32> {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %m = tensor.dim %x, %c0 : tensor<?x?xf32>
      %k = tensor.dim %x, %c1 : tensor<?x?xf32>
      %l = tensor.dim %w, %c0 : tensor<?x?xf32>
      %n = tensor.dim %w, %c1 : tensor<?x?xf32>
      %agree = arith.cmpi eq, %k, %l : index
      cf.assert %agree, "the inner sizes differ"
      %zero = arith.constant 0.0 : f32
      %empty = tensor.empty(%m, %n) : tensor<?x?xf32>
      %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x?xf32>) -> tensor<?x?xf32>
      %h = linalg.matmul ins(%x, %w : tensor<?x?xf32>, tensor<?x?xf32>)
          outs(%zeros : tensor<?x?xf32>) -> tensor<?x?xf32>
      %buffer = memref.get_global @floor : memref<1xf32>
      %floor = affine.load %buffer[0] : memref<1xf32>
      %floors = tensor.splat %floor[%m, %n] : tensor<?x?xf32>
      %y = arith.maximumf %h, %floors : tensor<?x?xf32>
      return %y : tensor<?x?xf32>
    }}
    func.func @main(%x: tensor<4x3xf32>) -> tensor<?xf32> {{
      %w = ml_program.global_load_const @w : tensor<3x2xf32>
      %a = tensor.cast %x : tensor<4x3xf32> to tensor<?x?xf32>
      %b = tensor.cast %w : tensor<3x2xf32> to tensor<?x?xf32>
      %y = call @dense(%a, %b) : (tensor<?x?xf32>, tensor<?x?xf32>) -> tensor<?x?xf32>
      %flat = tensor.collapse_shape %y [[0, 1]] : tensor<?x?xf32> into tensor<?xf32>
      return %flat : tensor<?xf32>
    }}
    {{-# dialect_resources: {{builtin: {{w: "0x04000000{w.tobytes().hex()}"}}}} #-}}"""
    outcome = tools.run(text, [x], "--replicas=2")
    expected = np.maximum(x @ w, 0.25).reshape(2, 8)
    np.testing.assert_allclose(outcome.outputs[0], expected, rtol=1e-5)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint64, np.int16])
def test_reductions_follow_the_sign(tools, backend, dtype):
    limits = np.iinfo(dtype)
    t = f"tensor<2x{'u' if limits.min == 0 else 's'}i{limits.bits}>"
    text = f"""func.func @main(%x: {t}) -> ({t}, {t}, {t}) {{
      %max = shoal.all_reduce max %x : {t}
      %min = shoal.all_reduce min %x : {t}
      %mean = shoal.all_reduce mean %x : {t}
      return %max, %min, %mean : {t}, {t}, {t}
    }}"""
    x = np.array([[limits.max - 3, limits.min + 2], [2, 4]], dtype)
    outputs = tools.run(text, [x], "--replicas=2", f"--backend={backend}", results=3).outputs
    for got, expected in zip(outputs, [x.max(0), x.min(0), x.sum(0, dtype) // 2], strict=True):
        np.testing.assert_array_equal(got[1], expected, strict=True)


def test_unsigned_values_are_read_and_printed_as_such(tools):
    text = f"""func.func @main(%x: tensor<2xui8> {{shoal.next = 0}}, %n: ui64 {SHARED})
        -> (tensor<2xui8>, ui64) {{
      %bits = tensor.bitcast %x : tensor<2xui8> to tensor<2xi8>
      %sum = arith.addi %bits, %bits : tensor<2xi8>
      %y = builtin.unrealized_conversion_cast %sum : tensor<2xi8> to tensor<2xui8>
      return %y, %n : tensor<2xui8>, ui64
    }}"""
    image, most = tools.compile(text, "--replicas=1"), str(2**64 - 1)
    for x in ["[[100, 255]]", np.int64([[100, 255]])]:
        printed = tools.run(image, [x, most], results=0, tool="shoal-exec").stdout
        assert "tensor<1x2xui8>" in printed
        assert "[[200, 254]]" in printed
        assert most in printed
    for x in ["[[1, -1]]", np.int64([[1, -1]])]:
        assert "from 0 to 255 for ui8" in tools.error(image, [x, "0"], results=0, tool="shoal-exec")


def test_a_file_that_the_release_compiled_with_check_shared(tools):
    image = Path(__file__).parents[1] / "Tools/released/check_shared.shoal"
    assert tools.run(image, ["[7, 7]"], tool="shoal-exec").outputs[0].tolist() == [7, 7]
    assert "replica 1 has other bits" in tools.error(image, ["[7, 8]"], tool="shoal-exec")
