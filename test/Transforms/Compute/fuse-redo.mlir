// RUN: shoal-opt %s --shoal-generalize --shoal-fuse | FileCheck %s

!v = tensor<8xf32>

// CHECK-LABEL: func.func @a_cheap_value_is_computed_again
// CHECK:         %[[KEPT:.+]]:2 = linalg.generic
// CHECK:         shoal.all_reduce
// CHECK:         linalg.generic {{.*}} ins({{.*}}%[[KEPT]]#1
// CHECK-COUNT-3:   arith.mulf
func.func @a_cheap_value_is_computed_again(%x: !v) -> !v {
  %power = math.exp %x : !v
  %square = arith.mulf %power, %power : !v
  %y = math.tanh %square : !v
  %sum = shoal.all_reduce add %y : !v
  %first = arith.mulf %sum, %square : !v
  %second = arith.mulf %first, %power : !v
  return %second : !v
}

// CHECK-LABEL: func.func @a_costly_value_is_stored
// CHECK:         :3 = linalg.generic
// CHECK:           math.sqrt
// CHECK-NOT:       math.sqrt
func.func @a_costly_value_is_stored(%x: !v) -> !v {
  %power = math.exp %x : !v
  %root = math.sqrt %power : !v
  %y = math.tanh %root : !v
  %sum = shoal.all_reduce add %y : !v
  %first = arith.mulf %sum, %root : !v
  %second = arith.mulf %first, %power : !v
  return %second : !v
}

// CHECK-LABEL: func.func @two_tensors_are_not_kept_in_place_of_one
// CHECK:           arith.addf
// CHECK-NOT:       arith.addf
func.func @two_tensors_are_not_kept_in_place_of_one(%x: !v) -> (!v, !v, !v) {
  %power = math.exp %x : !v
  %root = math.sqrt %x : !v
  %both = arith.addf %power, %root : !v
  %y = math.tanh %both : !v
  %sum = shoal.all_reduce add %y : !v
  %product = arith.mulf %sum, %both : !v
  return %product, %power, %root : !v, !v, !v
}
