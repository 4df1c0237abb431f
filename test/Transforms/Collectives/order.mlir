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
// CHECK:         shoal.reduce_scatter
// CHECK:         math.tanh
// CHECK:         math.erf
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
