// The derivatives of counted loops and of branches.
// RUN: shoal-opt %s --shoal-grad --shoal-fold | FileCheck %s

!t = tensor<f32>
#all = #shoal.group<all>
module attributes {shoal.replicas = 2} {

// The loss is the mean over the replicas of n w x, by repeated addition.
func.func private @repeat(%w: !t {shoal.shared = #all}, %x: !t, %n: index {shoal.shared = #all}) -> !t {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %own = scf.for %i = %c0 to %n step %c1 iter_args(%total = %x) -> !t {
    %term = arith.mulf %w, %x : !t
    %next = arith.addf %total, %term : !t
    scf.yield %next : !t
  }
  %loss = shoal.all_reduce mean %own : !t
  return %loss : !t
}
// CHECK-LABEL: func.func @shared_value_is_summed_once_after_the_loop(
// CHECK-NOT:     shoal.all_reduce
// CHECK:         scf.for
// CHECK-NOT:       shoal.all_reduce
// CHECK:           scf.yield
// CHECK:         %[[D:.+]] = shoal.all_reduce add
// CHECK-NEXT:    return %[[D]] :
func.func @shared_value_is_summed_once_after_the_loop(
    %w: !t {shoal.shared = #all}, %x: !t, %n: index {shoal.shared = #all}) -> !t {
  %loss, %d = shoal.grad @repeat(%w, %x, %n) wrt [0] : (!t, !t, index) -> (!t, !t)
  return %d : !t
}

// Only some replicas may take the arm that reads the weight.
func.func private @maybe(%w: !t {shoal.shared = #all}, %x: !t, %taken: i1) -> !t {
  %own = scf.if %taken -> !t {
    %y = arith.mulf %w, %x : !t
    scf.yield %y : !t
  } else {
    scf.yield %x : !t
  }
  %loss = shoal.all_reduce add %own : !t
  return %loss : !t
}
// CHECK-LABEL: func.func @shared_value_is_summed_after_the_branch(
// CHECK:         %[[TERM:.+]] = scf.if %arg2
// CHECK-NOT:       shoal.all_reduce
// CHECK:         } else {
// CHECK-NOT:       shoal.all_reduce
// CHECK:           scf.yield
// CHECK:         %[[D:.+]] = shoal.all_reduce add %[[TERM]]
// CHECK-NEXT:    return %[[D]] :
func.func @shared_value_is_summed_after_the_branch(%w: !t {shoal.shared = #all}, %x: !t, %taken: i1) -> !t {
  %loss, %d = shoal.grad @maybe(%w, %x, %taken) wrt [0] : (!t, !t, i1) -> (!t, !t)
  return %d : !t
}

func.func private @switch(%x: f32 {shoal.shared = #all}, %arm: index {shoal.shared = #all}) -> f32 {
  %y = scf.index_switch %arm -> f32
  case 3 {
    %negated = arith.negf %x : f32
    scf.yield %negated : f32
  }
  default {
    %five = arith.constant 5.0 : f32
    scf.yield %five : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @arm_that_does_not_read_gives_zero(
// CHECK-DAG:     %[[MINUS_ONE:.+]] = arith.constant -1.000000e+00
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK:         %[[D:.+]] = scf.index_switch %arg1
// CHECK-NEXT:    case 3 {
// CHECK-NEXT:      scf.yield %[[MINUS_ONE]]
// CHECK:         default {
// CHECK-NEXT:      scf.yield %[[ZERO]]
// CHECK:         return %[[D]] :
func.func @arm_that_does_not_read_gives_zero(%x: f32 {shoal.shared = #all}, %arm: index {shoal.shared = #all}) -> f32 {
  %y, %d = shoal.grad @switch(%x, %arm) wrt [0] : (f32, index) -> (f32, f32)
  return %d : f32
}

// The counter is 3, 5 and 7.
func.func private @scale(%x: f32 {shoal.shared = #all}) -> f32 {
  %c2 = arith.constant 2 : i32
  %c3 = arith.constant 3 : i32
  %c8 = arith.constant 8 : i32
  %y = scf.for %i = %c3 to %c8 step %c2 iter_args(%value = %x) -> f32 : i32 {
    %factor = arith.sitofp %i : i32 to f32
    %next = arith.mulf %value, %factor : f32
    scf.yield %next : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @loop_runs_backwards(
// CHECK:         %[[D:.+]] = scf.for %[[I:.+]] = %c0 to %c3 step %c1 iter_args(%[[CARRIED:.+]] =
// CHECK:           %[[LEFT:.+]] = arith.subi %c2, %[[I]]
// CHECK:           %[[NARROW:.+]] = arith.index_castui %[[LEFT]]
// CHECK:           %[[DISTANCE:.+]] = arith.muli %[[NARROW]], %c2_i32
// CHECK:           %[[COUNTER:.+]] = arith.addi %[[DISTANCE]], %c3_i32
// CHECK:           %[[FACTOR:.+]] = arith.sitofp %[[COUNTER]]
// CHECK:           arith.mulf %[[CARRIED]], %[[FACTOR]]
// CHECK:         return %[[D]] :
func.func @loop_runs_backwards(%x: f32 {shoal.shared = #all}) -> f32 {
  %y, %d = shoal.grad @scale(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

func.func private @add_often(%x: bf16 {shoal.shared = #all}) -> bf16 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c100 = arith.constant 100 : index
  %zero = arith.constant 0.0 : bf16
  %y = scf.for %i = %c0 to %c100 step %c1 iter_args(%total = %zero) -> bf16 {
    %next = arith.addf %total, %x : bf16
    scf.yield %next : bf16
  }
  return %y : bf16
}
// CHECK-LABEL: func.func @half_precision_terms_add_up_in_f32(
// CHECK:         scf.for
// CHECK:           arith.addf %{{.+}} : f32
// CHECK:           scf.yield
// CHECK:         %[[D:.+]] = arith.truncf %{{.+}} : f32 to bf16
// CHECK:         return %[[D]] :
func.func @half_precision_terms_add_up_in_f32(%x: bf16 {shoal.shared = #all}) -> bf16 {
  %y, %d = shoal.grad @add_often(%x) wrt [0] : (bf16) -> (bf16, bf16)
  return %d : bf16
}
}
