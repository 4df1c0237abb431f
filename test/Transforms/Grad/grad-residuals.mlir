// What the forward pass keeps for the backward pass, and what is computed again.
// RUN: shoal-opt %s --shoal-configure=replicas=1 --shoal-grad --shoal-fold | FileCheck %s

func.func private @sines(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%value = %x) -> f32 {
    %next = math.sin %value : f32
    scf.yield %next : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @constant_trip_count_keeps_a_tape(
// CHECK:         %[[FORWARD:.+]]:2 = scf.for %[[I:.+]] = %c0 {{.*}} iter_args(%[[VALUE:.+]] = %arg0, %[[TAPE:.+]] = %{{.+}}) -> (f32, tensor<5xf32>)
// CHECK:           tensor.insert %[[VALUE]] into %[[TAPE]][%[[I]]]
// CHECK:         scf.for %[[J:.+]] = %c0 to %c5
// CHECK:           %[[REVERSED:.+]] = arith.subi %c4, %[[J]]
// CHECK:           %[[KEPT:.+]] = tensor.extract %[[FORWARD]]#1[%[[REVERSED]]]
// CHECK:           math.cos %[[KEPT]]
func.func @constant_trip_count_keeps_a_tape(%x: f32) -> f32 {
  %y, %d = shoal.grad @sines(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

func.func private @some_sines(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%value = %x) -> f32 {
    %next = math.sin %value : f32
    scf.yield %next : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @unknown_trip_count_replays(
// CHECK-NOT:     tensor
// CHECK:         scf.for %[[J:.+]] = %c0
// CHECK:           %[[REVERSED:.+]] = arith.subi %{{.+}}, %[[J]]
// CHECK:           %[[VALUE:.+]] = scf.for %{{.+}} = %c0 to %[[REVERSED]] step %c1 iter_args(%{{.+}} = %arg0)
// CHECK:             math.sin
// CHECK:           math.cos %[[VALUE]]
func.func @unknown_trip_count_replays(%x: f32, %n: index) -> f32 {
  %y, %d = shoal.grad @some_sines(%x, %n) wrt [0] : (f32, index) -> (f32, f32)
  return %d : f32
}

func.func private @layers(%x: f32, %weights: tensor<5xbf16>) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%value = %x) -> f32 {
    %narrow = tensor.extract %weights[%i] : tensor<5xbf16>
    %weight = arith.extf %narrow : bf16 to f32
    %next = arith.mulf %value, %weight : f32
    scf.yield %next : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @weights_are_read_again_and_not_kept(
// CHECK-NOT:     tensor<5xf32>
// CHECK:         tensor.extract %arg1
// CHECK-NOT:     tensor<5xf32>
// CHECK:         return
func.func @weights_are_read_again_and_not_kept(%x: f32, %weights: tensor<5xbf16>) -> f32 {
  %y, %d = shoal.grad @layers(%x, %weights) wrt [0] : (f32, tensor<5xbf16>) -> (f32, f32)
  return %d : f32
}

func.func private @maybe_exp(%x: f32, %taken: i1) -> f32 {
  %y = scf.if %taken -> f32 {
    %inner = math.exp %x : f32
    %outer = math.sin %inner : f32
    scf.yield %outer : f32
  } else {
    scf.yield %x : f32
  }
  return %y : f32
}
// CHECK-LABEL: func.func @cheap_work_of_a_branch_is_done_again(
// CHECK:         scf.if %arg1 -> (f32)
// CHECK-NEXT:      %[[INNER:.+]] = math.exp %arg0
// CHECK:           math.cos %[[INNER]]
func.func @cheap_work_of_a_branch_is_done_again(%x: f32, %taken: i1) -> f32 {
  %y, %d = shoal.grad @maybe_exp(%x, %taken) wrt [0] : (f32, i1) -> (f32, f32)
  return %d : f32
}

!v = tensor<4xf32>
!s = tensor<f32>
func.func private @maybe_dot(%x: !v, %start: !s, %taken: i1) -> !s {
  %y = scf.if %taken -> !s {
    %dot = linalg.dot ins(%x, %x : !v, !v) outs(%start : !s) -> !s
    %sine = math.sin %dot : !s
    scf.yield %sine : !s
  } else {
    scf.yield %start : !s
  }
  return %y : !s
}
// CHECK-LABEL: func.func @branch_yields_its_sums(
// CHECK:         %[[FORWARD:.+]]:2 = scf.if %arg2
// CHECK:           %[[DOT:.+]] = linalg.generic {{.*}}["reduction"]
// CHECK:           scf.yield %{{.+}}, %[[DOT]] :
// CHECK:         scf.if %arg2
// CHECK-NOT:       "reduction"
// CHECK:           ins({{.*}}%[[FORWARD]]#1
// CHECK:           math.cos
func.func @branch_yields_its_sums(%x: !v, %start: !s, %taken: i1) -> (!s, !v) {
  %y, %d = shoal.grad @maybe_dot(%x, %start, %taken) wrt [0] : (!v, !s, i1) -> (!s, !v)
  return %y, %d : !s, !v
}

func.func private @layer(%x: !s) -> !s {
  %y = math.tanh %x : !s
  return %y : !s
}
// CHECK-LABEL: func.func @activation_is_kept(
// CHECK:         math.tanh
// CHECK-NOT:     math.tanh
// CHECK:         return
func.func @activation_is_kept(%x: !s) -> (!s, !s) {
  %y, %d = shoal.grad @layer(%x) wrt [0] : (!s) -> (!s, !s)
  return %y, %d : !s, !s
}

func.func private @forgetful(%x: !s) -> !s {
  %y = shoal.recompute @layer(%x) : (!s) -> !s
  return %y : !s
}
// The barrier keeps the second run from being merged with the first.
// CHECK-LABEL: func.func @recomputed_activation_waits_for_its_cotangent(
// CHECK:         math.tanh
// CHECK:         %[[READY:.+]]:2 = shoal.barrier %{{.+}}, %arg0
// CHECK:         linalg.generic {{.*}} ins(%[[READY]]#1 :
// CHECK:           math.tanh
func.func @recomputed_activation_waits_for_its_cotangent(%x: !s) -> (!s, !s) {
  %y, %d = shoal.grad @forgetful(%x) wrt [0] : (!s) -> (!s, !s)
  return %y, %d : !s, !s
}
