// No generic pass moves a collective into or out of control flow, or merges the
// branch around it into one that its group disagrees on.

// RUN: shoal-opt %s --loop-invariant-code-motion --shoal-check-equality | FileCheck %s
// RUN: shoal-opt %s --loop-invariant-subset-hoisting --shoal-check-equality | FileCheck %s
// RUN: shoal-opt %s --control-flow-sink --shoal-check-equality | FileCheck %s
// RUN: shoal-opt %s --canonicalize --cse --sccp --shoal-check-equality | FileCheck %s
// RUN: shoal-opt %s --scf-for-loop-canonicalization --scf-for-loop-range-folding --shoal-check-equality | FileCheck %s
// RUN: shoal-opt %s --shoal-fold --shoal-check-equality | FileCheck %s

// A pass that rewrites loops takes the collective along, and the check follows.
// RUN: shoal-opt %s --scf-for-to-while --shoal-check-equality -o /dev/null
// RUN: shoal-opt %s --scf-for-loop-peeling=peel-front --shoal-check-equality -o /dev/null

!v = tensor<4xf32>

module attributes {shoal.replicas = 4} {

// CHECK-LABEL: func.func @used_in_one_arm
// CHECK:       shoal.all_reduce
// CHECK:       scf.if
// CHECK-NOT:   shoal.all_reduce
func.func @used_in_one_arm(%x: !v, %mine: i1) -> !v {
  %sum = shoal.all_reduce add %x : !v
  %y = scf.if %mine -> !v {
    %minus = arith.negf %sum : !v
    scf.yield %minus : !v
  } else {
    scf.yield %x : !v
  }
  return %y : !v
}

// CHECK-LABEL: func.func @invariant_in_a_loop
// CHECK-NOT:   shoal.all_reduce
// CHECK:       scf.for
// CHECK:       scf.if
// CHECK-NEXT:  shoal.all_reduce
func.func @invariant_in_a_loop(%x: !v, %n: index {shoal.shared = #shoal.group<consecutive 2>},
                               %pair: i1 {shoal.shared = #shoal.group<consecutive 2>}) -> !v {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = scf.for %i = %zero to %n step %one iter_args(%old = %x) -> !v {
    %term = scf.if %pair -> !v {
      %sum = shoal.all_reduce add %x over <consecutive 2> : !v
      scf.yield %sum : !v
    } else {
      scf.yield %x : !v
    }
    %new = arith.mulf %old, %term : !v
    scf.yield %new : !v
  }
  return %last : !v
}

// A claim may hold only if the loop runs.
// CHECK-LABEL: func.func @claim_in_a_loop
// CHECK:       scf.for
// CHECK-NEXT:  shoal.assume_shared
func.func @claim_in_a_loop(%x: !v, %n: index) -> !v {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %last = scf.for %i = %zero to %n step %one iter_args(%old = %x) -> !v {
    %same = shoal.assume_shared %x : !v
    %new = arith.mulf %old, %same : !v
    scf.yield %new : !v
  }
  return %last : !v
}

}
