// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-generalize --shoal-order | FileCheck %s

!v = tensor<8xf32>

// CHECK-LABEL: func.func @each_call_goes_to_its_kernel
// CHECK:         shoal.all_reduce add
// CHECK:         math.exp
// CHECK:         shoal.all_reduce max
// CHECK:         math.tanh
func.func @each_call_goes_to_its_kernel(%x: !v) -> (!v, !v) {
  %a = shoal.all_reduce add %x : !v
  %b = shoal.all_reduce max %x : !v
  %c = math.exp %a : !v
  %d = math.tanh %b : !v
  return %c, %d : !v, !v
}

// CHECK-LABEL: func.func @a_large_temporary_is_not_kept
// CHECK:         math.exp
// CHECK-NOT:     math.
// CHECK:         shoal.reduce_scatter
func.func @a_large_temporary_is_not_kept(%x: !v) -> (!v, tensor<4xf32>) {
  %large = math.exp %x : !v
  %piece = shoal.reduce_scatter add %large : !v -> tensor<4xf32>
  %other = math.tanh %x : !v
  %last = math.erf %piece : tensor<4xf32>
  return %other, %last : !v, tensor<4xf32>
}

// CHECK-LABEL: func.func @state_is_updated_after_its_last_read
// CHECK:         math.tanh
// CHECK:         math.exp
func.func @state_is_updated_after_its_last_read(%w: !v {shoal.next = 0}) -> (!v, !v) {
  %next = math.exp %w : !v
  %other = math.tanh %w : !v
  return %next, %other : !v, !v
}

// CHECK-LABEL: func.func @an_update_stays_before_its_own_users
// CHECK:         math.exp
// CHECK:         arith.subf
func.func @an_update_stays_before_its_own_users(%w: !v {shoal.next = 0}) -> (!v, !v) {
  %next = math.exp %w : !v
  %change = arith.subf %next, %w : !v
  return %next, %change : !v, !v
}

!m = tensor<8x8xf32>

// The program lists the whole backward pass, and then the updates.
// CHECK-LABEL: func.func @each_gradient_is_used_up_at_once
// CHECK:         %[[DH:.+]] = linalg.generic {{.*}} ins(%arg4, %arg1
// CHECK:         linalg.generic {{.*}} ins(%arg3, %arg4
// CHECK:         shoal.all_reduce
// CHECK:         arith.subf
// CHECK:         linalg.generic {{.*}} ins(%arg2, %[[DH]]
// CHECK:         shoal.all_reduce
// CHECK:         arith.subf
func.func @each_gradient_is_used_up_at_once(%w0: !m {shoal.next = 0}, %w1: !m {shoal.next = 1}, %x: !m, %h: !m, %dy: !m) -> (!m, !m) {
  %zero = arith.constant dense<0.0> : !m
  %g1 = linalg.matmul ins(%h, %dy : !m, !m) outs(%zero : !m) -> !m
  %dh = linalg.matmul ins(%dy, %w1 : !m, !m) outs(%zero : !m) -> !m
  %g0 = linalg.matmul ins(%x, %dh : !m, !m) outs(%zero : !m) -> !m
  %m0 = shoal.all_reduce mean %g0 : !m
  %m1 = shoal.all_reduce mean %g1 : !m
  %n0 = arith.subf %w0, %m0 : !m
  %n1 = arith.subf %w1, %m1 : !m
  return %n0, %n1 : !m, !m
}

// CHECK-LABEL: func.func @a_pinned_gather_keeps_its_place
// CHECK:         math.exp
// CHECK:         shoal.all_gather
// CHECK:         math.tanh
// CHECK:         arith.addf
func.func @a_pinned_gather_keeps_its_place(%x: !v, %piece: tensor<4xf32>) -> !v {
  %a = math.exp %x : !v
  %whole = shoal.all_gather %piece {shoal.pinned = 0} : tensor<4xf32> -> !v
  %b = math.tanh %x : !v
  %c = arith.addf %b, %whole : !v
  %d = arith.mulf %a, %c : !v
  return %d : !v
}
