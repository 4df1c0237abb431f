// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-generalize --convert-shoal-to-nccl --shoal-fold | FileCheck %s

!v = tensor<4xf32>

// CHECK-LABEL: func.func @a_chain_runs_in_the_result
// CHECK-SAME:    %arg1: memref<4xf32> {shoal.output}
// CHECK-NOT:     memref.alloc
// CHECK:         nccl.all_reduce sum %arg1 into %arg1
// CHECK-NOT:     linalg.copy
// CHECK:         return %arg1
func.func @a_chain_runs_in_the_result(%x: !v) -> !v {
  %a = math.exp %x : !v
  %b = shoal.all_reduce add %a : !v
  %c = math.tanh %b : !v
  return %c : !v
}

// CHECK-LABEL: func.func @state_is_updated_in_place
// CHECK-NEXT:    nccl.all_reduce sum %arg0 into %arg0
// CHECK-NEXT:    return %arg0
func.func @state_is_updated_in_place(%w: !v {shoal.next = 0}) -> !v {
  %next = shoal.all_reduce add %w : !v
  return %next : !v
}

// CHECK-LABEL: func.func @state_that_is_read_later_is_not
// CHECK:         %[[NEXT:.+]] = memref.alloc()
// CHECK:         nccl.all_reduce sum %arg0 into %[[NEXT]]
// CHECK:         linalg.copy ins(%arg0 : memref<4xf32>) outs(%arg1
// CHECK:         linalg.copy ins(%[[NEXT]] : memref<4xf32>) outs(%arg0
func.func @state_that_is_read_later_is_not(%w: !v {shoal.next = 0}) -> (!v, !v) {
  %next = shoal.all_reduce add %w : !v
  return %next, %w : !v, !v
}

// CHECK-LABEL: func.func @a_swap_takes_one_temporary
// CHECK:         %[[SAVED:.+]] = memref.alloc()
// CHECK-NEXT:    linalg.copy ins(%arg1 : memref<4xf32>) outs(%[[SAVED]]
// CHECK-NEXT:    linalg.copy ins(%arg0 : memref<4xf32>) outs(%arg1
// CHECK-NEXT:    linalg.copy ins(%[[SAVED]] : memref<4xf32>) outs(%arg0
func.func @a_swap_takes_one_temporary(%a: !v {shoal.next = 0}, %b: !v {shoal.next = 1}) -> (!v, !v) {
  return %b, %a : !v, !v
}

// CHECK-LABEL: func.func @one_value_returned_twice
// CHECK:         nccl.all_reduce sum %arg0 into %arg1
// CHECK-NEXT:    linalg.copy ins(%arg1 : memref<4xf32>) outs(%arg2
func.func @one_value_returned_twice(%x: !v) -> (!v, !v) {
  %y = shoal.all_reduce add %x : !v
  return %y, %y : !v, !v
}

// CHECK-LABEL: func.func @a_transpose_cannot_run_in_place
// CHECK:         %[[TURNED:.+]] = memref.alloc()
// CHECK:         linalg.copy ins(%[[TURNED]] : memref<2x2xf32>) outs(%arg0
func.func @a_transpose_cannot_run_in_place(%w: tensor<2x2xf32> {shoal.next = 0}) -> tensor<2x2xf32> {
  %next = linalg.transpose ins(%w : tensor<2x2xf32>) outs(%w : tensor<2x2xf32>) permutation = [1, 0]
  return %next : tensor<2x2xf32>
}

// CHECK-LABEL: func.func @a_loop_and_a_branch_share_the_slot_of_the_state
// CHECK-NOT:     {{memref.alloc|linalg.copy}}
// CHECK:         nccl.all_reduce sum %arg0 into %arg0
// CHECK-NOT:     {{memref.alloc|linalg.copy}}
// CHECK:         return
func.func @a_loop_and_a_branch_share_the_slot_of_the_state(%w: !v {shoal.next = 0}) -> !v {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %last = scf.for %i = %c0 to %c9 step %c1 iter_args(%old = %w) -> !v {
    %odd = arith.index_cast %i : index to i1
    %new = scf.if %odd -> !v {
      %sum = shoal.all_reduce add %old : !v
      scf.yield %sum : !v
    } else {
      scf.yield %old : !v
    }
    scf.yield %new : !v
  }
  return %last : !v
}

// CHECK-LABEL: func.func @a_slice_is_a_view_until_a_call_needs_it_packed
// CHECK:         %[[COLUMN:.+]] = shoal.view %arg0[%c8] : memref<4x5xf32> to memref<4xf32, strided<[5]>>
// CHECK:         linalg.copy ins(%[[COLUMN]]
func.func @a_slice_is_a_view_until_a_call_needs_it_packed(%x: tensor<4x5xf32>) -> !v {
  %column = tensor.extract_slice %x[0, 2] [4, 1] [1, 1] : tensor<4x5xf32> to !v
  %y = shoal.all_reduce add %column : !v
  return %y : !v
}

// CHECK-LABEL: func.func @parts_are_computed_in_their_whole
// CHECK-NOT:     memref.alloc
// CHECK:         %[[FIRST:.+]] = shoal.view %arg1[%c0]
// CHECK:         outs(%[[FIRST]]
// CHECK:         %[[SECOND:.+]] = shoal.view %arg1[%c16]
// CHECK:         nccl.all_reduce sum %arg0 into %[[SECOND]]
// CHECK-NEXT:    return %arg1
func.func @parts_are_computed_in_their_whole(%x: !v) -> tensor<8xf32> {
  %a = math.exp %x : !v
  %b = shoal.all_reduce add %x : !v
  %both = tensor.concat dim(0) %a, %b : (!v, !v) -> tensor<8xf32>
  return %both : tensor<8xf32>
}

// CHECK-LABEL: func.func @a_part_that_lives_on_is_copied
// CHECK:         %[[PART:.+]] = memref.alloc() : memref<4xf32>
// CHECK:         linalg.copy ins(%[[PART]]
// CHECK:         linalg.copy ins(%arg0
func.func @a_part_that_lives_on_is_copied(%x: !v) -> (tensor<8xf32>, !v) {
  %a = math.exp %x : !v
  %both = tensor.concat dim(0) %a, %x : (!v, !v) -> tensor<8xf32>
  %sum = shoal.all_reduce add %both : tensor<8xf32>
  %other = shoal.permute %a pairs [[0, 1], [1, 0]] : !v
  return %sum, %other : tensor<8xf32>, !v
}
