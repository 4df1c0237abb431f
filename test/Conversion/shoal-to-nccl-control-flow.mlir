// Loops and branches lose their tensor results: each has a fixed buffer instead.
// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-generalize --convert-shoal-to-nccl --shoal-fold | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: func.func @argument_is_copied_before_a_loop_writes_it
// CHECK:         linalg.copy ins(%arg0 : memref<4xf32>) outs(%arg1 :
// CHECK-NEXT:    scf.for %{{.+}} step %c1 {
// CHECK-NEXT:      linalg.generic {{.*}} ins(%arg1 : memref<4xf32>) outs(%arg1 :
// CHECK-NOT:     linalg.copy
func.func @argument_is_copied_before_a_loop_writes_it(%x: !v) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y = scf.for %i = %c0 to %c5 step %c1 iter_args(%value = %x) -> !v {
    %next = math.sin %value : !v
    scf.yield %next : !v
  }
  return %y : !v
}

// CHECK-LABEL: func.func @carried_values_swap_through_a_temporary
// CHECK:         scf.for
// CHECK:           %[[SAVED:.+]] = memref.alloc()
// CHECK-NEXT:      linalg.copy ins(%[[A:arg.]] : memref<4xf32>) outs(%[[SAVED]] :
// CHECK-NEXT:      linalg.copy ins(%[[B:arg.]] : memref<4xf32>) outs(%[[A]] :
// CHECK-NEXT:      linalg.copy ins(%[[SAVED]] : memref<4xf32>) outs(%[[B]] :
func.func @carried_values_swap_through_a_temporary(%a: !v {shoal.next = 0}, %b: !v {shoal.next = 1}) -> (!v, !v) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %y:2 = scf.for %i = %c0 to %c5 step %c1 iter_args(%first = %a, %second = %b) -> (!v, !v) {
    scf.yield %second, %first : !v, !v
  }
  return %y#0, %y#1 : !v, !v
}

// CHECK-LABEL: func.func @both_arms_write_the_result
// CHECK-NOT:     memref.alloc
// CHECK:         scf.if %{{.+}} {
// CHECK-NEXT:      linalg.generic {{.*}} outs(%arg2 :
// CHECK:         } else {
// CHECK-NEXT:      linalg.copy ins(%arg0 : memref<4xf32>) outs(%arg2 :
func.func @both_arms_write_the_result(%x: !v, %flag: tensor<i1>) -> !v {
  %taken = tensor.extract %flag[] : tensor<i1>
  %y = scf.if %taken -> !v {
    %sine = math.sin %x : !v
    scf.yield %sine : !v
  } else {
    scf.yield %x : !v
  }
  return %y : !v
}

// CHECK-LABEL: func.func @while_carries_only_its_scalars
// CHECK-NOT:     {{memref.alloc|linalg.copy}}
// CHECK:         scf.while {{.*}} : (i32) -> i32
// CHECK:           nccl.all_reduce sum %arg0 into %arg0
// CHECK-NOT:     linalg.copy
func.func @while_carries_only_its_scalars(%w: !v {shoal.next = 0}) -> !v {
  %one = arith.constant 1 : i32
  %limit = arith.constant 9 : i32
  %y:2 = scf.while (%value = %w, %count = %one) : (!v, i32) -> (!v, i32) {
    %more = arith.cmpi slt, %count, %limit : i32
    scf.condition(%more) %value, %count : !v, i32
  } do {
  ^bb0(%value: !v, %count: i32):
    %sum = shoal.all_reduce add %value : !v
    %twice = arith.addi %count, %count : i32
    scf.yield %sum, %twice : !v, i32
  }
  return %y#0 : !v
}

// CHECK-LABEL: func.func @insertion_into_state_is_one_store
// CHECK-NOT:     linalg.copy
// CHECK:         memref.store %{{.+}}, %arg0[%c2]
// CHECK-NEXT:    return %arg0
func.func @insertion_into_state_is_one_store(%w: !v {shoal.next = 0}) -> !v {
  %c2 = arith.constant 2 : index
  %one = arith.constant 1.0 : f32
  %y = tensor.insert %one into %w[%c2] : !v
  return %y : !v
}

// CHECK-LABEL: func.func @constant_is_never_written
// CHECK:         %[[TABLE:.+]] = memref.get_global
// CHECK:         linalg.copy ins(%[[TABLE]] : memref<4xf32>) outs(%arg1 :
// CHECK:         memref.store %{{.+}}, %arg1[%c2]
func.func @constant_is_never_written(%x: tensor<f32>) -> !v {
  %c2 = arith.constant 2 : index
  %table = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : !v
  %element = tensor.extract %x[] : tensor<f32>
  %y = tensor.insert %element into %table[%c2] : !v
  return %y : !v
}
