// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-generalize --shoal-fuse --convert-shoal-to-nccl \
// RUN:   --shoal-nest-pieces --shoal-fold | FileCheck %s

!whole = tensor<8xf32>
!piece = tensor<4xf32>

// CHECK-LABEL: func.func @the_piece_lives_in_the_gathered_result
// CHECK-NOT:     memref.alloc
// CHECK:         %[[OWN:.+]] = shoal.view %arg1[
// CHECK:         nccl.reduce_scatter sum %arg0 into %[[OWN]]
// CHECK:         nccl.all_gather %[[OWN]] into %arg1
func.func @the_piece_lives_in_the_gathered_result(%x: !whole) -> !whole {
  %sum = shoal.reduce_scatter add %x : !whole -> !piece
  %piece = math.exp %sum : !piece
  %y = shoal.all_gather %piece : !piece -> !whole
  return %y : !whole
}

// CHECK-LABEL: func.func @the_piece_lives_in_the_dead_operand
// CHECK:         %[[WHOLE:.+]] = memref.alloc() : memref<8xf32>
// CHECK-NOT:     memref.alloc
// CHECK:         %[[OWN:.+]] = shoal.view %[[WHOLE]][
// CHECK:         nccl.reduce_scatter sum %[[WHOLE]] into %[[OWN]]
func.func @the_piece_lives_in_the_dead_operand(%w: !piece {shoal.next = 0}, %x: !whole) -> !piece {
  %grad = math.exp %x : !whole
  %sum = shoal.reduce_scatter add %grad : !whole -> !piece
  %next = arith.subf %w, %sum : !piece
  return %next : !piece
}

// CHECK-LABEL: func.func @an_argument_is_not_overwritten
// CHECK:         %[[OWN:.+]] = memref.alloc() : memref<4xf32>
// CHECK:         nccl.reduce_scatter sum %arg1 into %[[OWN]]
func.func @an_argument_is_not_overwritten(%w: !piece {shoal.next = 0}, %x: !whole) -> !piece {
  %sum = shoal.reduce_scatter add %x : !whole -> !piece
  %next = arith.subf %w, %sum : !piece
  return %next : !piece
}

// CHECK-LABEL: func.func @state_that_is_still_read
// CHECK:         %[[OWN:.+]] = memref.alloc() : memref<4xf32>
// CHECK:         nccl.all_gather %[[OWN]] into %arg0
func.func @state_that_is_still_read(%w: !whole {shoal.next = 0}) -> !whole {
  %even = tensor.extract_slice %w[0] [4] [2] : !whole to !piece
  %piece = math.exp %even : !piece
  %next = shoal.all_gather %piece : !piece -> !whole
  return %next : !whole
}
