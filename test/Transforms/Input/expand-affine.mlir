// RUN: shoal-opt %s --shoal-expand-affine | FileCheck %s --implicit-check-not=affine.

// CHECK-LABEL: func.func @loop_and_branch
// CHECK:       scf.for %{{.+}} = %{{.+}} to %arg1 step %c2
// CHECK:       scf.if
// CHECK:       arith.negf
func.func @loop_and_branch(%x: tensor<2xf32>, %n: index) -> tensor<2xf32> {
  %y = affine.for %i = 0 to %n step 2 iter_args(%a = %x) -> tensor<2xf32> {
    %next = affine.if affine_set<(i) : (i - 3 >= 0)>(%i) -> tensor<2xf32> {
      %b = arith.negf %a : tensor<2xf32>
      affine.yield %b : tensor<2xf32>
    } else {
      affine.yield %a : tensor<2xf32>
    }
    affine.yield %next : tensor<2xf32>
  }
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @parallel_sum
// CHECK:       scf.parallel
// CHECK:       scf.reduce
func.func @parallel_sum(%x: tensor<2x3xf32>) -> f32 {
  %sum = affine.parallel (%i) = (0) to (6) reduce ("addf") -> f32 {
    %at:2 = affine.delinearize_index %i into (2, 3) : index, index
    %term = tensor.extract %x[%at#0, %at#1] : tensor<2x3xf32>
    affine.yield %term : f32
  }
  return %sum : f32
}

// CHECK-LABEL: func.func @nothing_else_folds
// CHECK:       arith.subi %arg0, %arg0
func.func @nothing_else_folds(%x: i32) -> i32 {
  %zero = arith.subi %x, %x : i32
  return %zero : i32
}
