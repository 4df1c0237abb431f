// An f32 total takes at most 128 terms in a row.
// RUN: shoal-opt %s --shoal-generalize --shoal-widen-accumulators=deterministic | FileCheck %s

!s = tensor<f32>

// CHECK-LABEL: func.func @short_sum_stays
// CHECK:         arith.addf %{{[^ ]+}}, %{{[^ ]+}} : f32
func.func @short_sum_stays(%x: tensor<128xf32>, %start: !s) -> !s {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<128xf32>) outs(%start : !s) dimensions = [0]
  return %sum : !s
}

// CHECK-LABEL: func.func @long_sum_adds_in_blocks
// CHECK:         arith.addf {{.*}} {in_blocks = true} : f32
func.func @long_sum_adds_in_blocks(%x: tensor<129xf32>, %start: !s) -> !s {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<129xf32>) outs(%start : !s) dimensions = [0]
  return %sum : !s
}

// CHECK-LABEL: func.func @long_product_is_f64
// CHECK:         arith.mulf {{.*}} : f64
// CHECK:         arith.truncf {{.*}} : f64 to f32
func.func @long_product_is_f64(%x: tensor<129xf32>, %start: !s) -> !s {
  %product = linalg.reduce { arith.mulf } ins(%x : tensor<129xf32>) outs(%start : !s) dimensions = [0]
  return %product : !s
}

// CHECK-LABEL: func.func @f64_sum_stays
// CHECK:         arith.addf %{{[^ ]+}}, %{{[^ ]+}} : f64
func.func @f64_sum_stays(%x: tensor<129xf64>, %start: tensor<f64>) -> tensor<f64> {
  %sum = linalg.reduce { arith.addf } ins(%x : tensor<129xf64>) outs(%start : tensor<f64>) dimensions = [0]
  return %sum : tensor<f64>
}
