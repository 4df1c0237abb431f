// RUN: shoal-opt %s --loop-invariant-code-motion --control-flow-sink --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @not_hoisted_from_a_loop
// CHECK:         scf.for
// CHECK:           shoal.all_reduce
func.func @not_hoisted_from_a_loop(%x: tensor<4xf32>, %count: index) -> tensor<4xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %total = scf.for %i = %c0 to %count step %c1 iter_args(%sum = %x) -> tensor<4xf32> {
    %all = shoal.all_reduce add %x : tensor<4xf32>
    %next = arith.addf %sum, %all : tensor<4xf32>
    scf.yield %next : tensor<4xf32>
  }
  return %total : tensor<4xf32>
}

// CHECK-LABEL: func.func @not_sunk_into_a_branch
// CHECK:         shoal.all_reduce
// CHECK:         scf.if
func.func @not_sunk_into_a_branch(%x: tensor<4xf32>, %mine: i1) -> tensor<4xf32> {
  %all = shoal.all_reduce add %x : tensor<4xf32>
  %result = scf.if %mine -> tensor<4xf32> {
    %negated = arith.negf %all : tensor<4xf32>
    scf.yield %negated : tensor<4xf32>
  } else {
    scf.yield %x : tensor<4xf32>
  }
  return %result : tensor<4xf32>
}

// CHECK-LABEL: func.func @unused_goes
// CHECK-NEXT:    return
func.func @unused_goes(%x: tensor<4xf32>) {
  %all = shoal.all_reduce add %x : tensor<4xf32>
  return
}
