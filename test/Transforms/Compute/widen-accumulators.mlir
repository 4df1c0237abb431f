// RUN: shoal-opt %s --shoal-generalize --shoal-widen-accumulators | FileCheck %s --check-prefixes=CHECK,FREE
// RUN: shoal-opt %s --shoal-generalize --shoal-widen-accumulators=deterministic \
// RUN:   | FileCheck %s --implicit-check-not=reassoc --implicit-check-not=contract

// CHECK-LABEL: func.func @half_matmul_rounds_once
// CHECK:         %[[START:.+]] = linalg.generic {{.*}} ins(%arg2
// CHECK:           arith.extf
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} outs(%[[START]] : tensor<2x4xf32>)
// CHECK-NEXT:    ^bb0
// CHECK-NEXT:      arith.extf
// CHECK-NEXT:      arith.extf
// CHECK-NEXT:      arith.mulf
// FREE-SAME:         fastmath<contract> : f32
// CHECK-NEXT:      arith.addf
// FREE-SAME:         fastmath<reassoc,contract> : f32
// CHECK-NEXT:      linalg.yield
// CHECK:         %[[ROUNDED:.+]] = linalg.generic {{.*}} ins(%[[SUM]]
// CHECK:           arith.truncf
// CHECK:         return %[[ROUNDED]]
func.func @half_matmul_rounds_once(%a: tensor<2x3xbf16>, %b: tensor<3x4xbf16>, %c: tensor<2x4xbf16>) -> tensor<2x4xbf16> {
  %r = linalg.matmul ins(%a, %b : tensor<2x3xbf16>, tensor<3x4xbf16>) outs(%c : tensor<2x4xbf16>) -> tensor<2x4xbf16>
  return %r : tensor<2x4xbf16>
}

// CHECK-LABEL: func.func @masked_half_sum_is_widened
// CHECK:         arith.addf {{.*}} : f32
// CHECK:         arith.select {{.*}} : f32
func.func @masked_half_sum_is_widened(%x: tensor<8xf16>, %start: tensor<f16>, %keep: i1) -> tensor<f16> {
  %r = linalg.reduce ins(%x : tensor<8xf16>) outs(%start : tensor<f16>) dimensions = [0] (%in: f16, %total: f16) {
    %sum = arith.addf %total, %in : f16
    %next = arith.select %keep, %sum, %total : f16
    linalg.yield %next : f16
  }
  return %r : tensor<f16>
}

// CHECK-LABEL: func.func @maximum_is_exact_already
// CHECK-NOT:     f32
// CHECK:         return
func.func @maximum_is_exact_already(%x: tensor<8xf16>, %start: tensor<f16>) -> tensor<f16> {
  %r = linalg.reduce {arith.maximumf} ins(%x : tensor<8xf16>) outs(%start : tensor<f16>) dimensions = [0]
  return %r : tensor<f16>
}

// CHECK-LABEL: func.func @elementwise_sum_is_left_alone
// CHECK:         arith.addf %{{[^ ]+}}, %{{[^ ]+}} : bf16
func.func @elementwise_sum_is_left_alone(%x: tensor<8xbf16>, %y: tensor<8xbf16>) -> tensor<8xbf16> {
  %r = arith.addf %x, %y : tensor<8xbf16>
  return %r : tensor<8xbf16>
}

// CHECK-LABEL: func.func @compensated_sum_keeps_its_order
// CHECK-NOT:     fastmath
// CHECK:         return
func.func @compensated_sum_keeps_its_order(%x: tensor<8xf32>, %zero: tensor<f32>) -> tensor<f32> {
  %r:2 = linalg.reduce ins(%x, %x : tensor<8xf32>, tensor<8xf32>) outs(%zero, %zero : tensor<f32>, tensor<f32>)
      dimensions = [0] (%in: f32, %again: f32, %total: f32, %lost: f32) {
    %term = arith.subf %in, %lost : f32
    %next = arith.addf %total, %term : f32
    %added = arith.subf %next, %total : f32
    %error = arith.subf %added, %term : f32
    linalg.yield %next, %error : f32, f32
  }
  return %r#0 : tensor<f32>
}

// CHECK-LABEL: func.func @written_flags_last_unless_deterministic
// FREE:          fastmath<reassoc,nsz,contract>
func.func @written_flags_last_unless_deterministic(%x: f32) -> f32 {
  %r = arith.addf %x, %x fastmath<reassoc, contract, nsz> : f32
  return %r : f32
}
