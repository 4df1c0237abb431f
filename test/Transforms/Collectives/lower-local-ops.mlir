// RUN: shoal-opt %s --shoal-configure=replicas=4 --shoal-lower-local-ops | FileCheck %s

// CHECK-LABEL: func.func @even_slice_is_a_view
// CHECK:         %[[FIRST:.+]] = arith.muli
// CHECK:         tensor.extract_slice %arg0[0, %[[FIRST]]] [3, 2] [1, 1]
func.func @even_slice_is_a_view(%x: tensor<3x8xf32>) -> tensor<3x2xf32> {
  %y = shoal.slice %x dim 1 : tensor<3x8xf32> -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}

// CHECK-LABEL: func.func @uneven_slice_pads_no_copy
// CHECK-NOT:     tensor.pad
// CHECK:         tensor.extract %arg0
// CHECK:         arith.select
func.func @uneven_slice_pads_no_copy(%x: tensor<7xf32>) -> tensor<2xf32> {
  %y = shoal.slice %x : tensor<7xf32> -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @nothing_is_sent
// CHECK-NOT:     shoal.
// CHECK:         arith.mulf
// CHECK-NOT:     shoal.
// CHECK:         return
func.func @nothing_is_sent(%x: tensor<2x3xf32>, %none: tensor<0x3xf32>) -> (tensor<6xf32>, tensor<0xf32>) {
  %v = shoal.vary %x : tensor<2x3xf32>
  %y = shoal.reduce_scatter square_add %v over <none> : tensor<2x3xf32> -> tensor<6xf32>
  %z = shoal.all_gather %none : tensor<0x3xf32> -> tensor<0xf32>
  return %y, %z : tensor<6xf32>, tensor<0xf32>
}

// CHECK-LABEL: func.func @run_time_root_is_still_checked
// CHECK:         shoal.broadcast
func.func @run_time_root_is_still_checked(%x: tensor<2xf32>, %root: index) -> tensor<2xf32> {
  %y = shoal.broadcast %x root %root over <none> : tensor<2xf32>
  return %y : tensor<2xf32>
}
