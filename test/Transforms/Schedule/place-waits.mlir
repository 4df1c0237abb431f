// RUN: shoal-opt %s --shoal-place-waits --shoal-verify-buffers | FileCheck %s
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-place-waits=pool-bytes=512 | FileCheck %s --check-prefix=ROOM
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-place-waits=pool-bytes=511 | FileCheck %s

!b = memref<8xf32>

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>

// CHECK-LABEL: func.func @reading_what_is_sent_overlaps
// CHECK-NEXT:    %[[REQUEST:.+]] = nccl.all_reduce async
// CHECK-NEXT:    linalg.copy ins(%arg0
// CHECK-NEXT:    nccl.wait %[[REQUEST]]
// CHECK-NEXT:    linalg.copy ins(%arg2 : memref<8xf32>) outs(%arg0
func.func @reading_what_is_sent_overlaps(%x: !b, %y: !b, %z: !b) {
  nccl.all_reduce sum %x into %y count 8 on @c : !b, !b
  linalg.copy ins(%x : !b) outs(%z : !b)
  linalg.copy ins(%z : !b) outs(%x : !b)
  return
}

// CHECK-LABEL: func.func @a_call_that_is_needed_at_once_blocks
// CHECK-NEXT:    nccl.all_reduce sum
// CHECK-NEXT:    linalg.copy
func.func @a_call_that_is_needed_at_once_blocks(%x: !b, %y: !b, %z: !b) {
  nccl.all_reduce sum %x into %y count 8 on @c : !b, !b
  linalg.copy ins(%y : !b) outs(%z : !b)
  return
}

// CHECK-LABEL: func.func @a_temporary_is_given_back_before_the_next_is_made
// CHECK-NOT:     async
// CHECK:         return
// ROOM-LABEL:  func.func @a_temporary_is_given_back_before_the_next_is_made
// ROOM:          async
// ROOM:          linalg.copy
// ROOM-NEXT:     nccl.wait
func.func @a_temporary_is_given_back_before_the_next_is_made(%x: !b, %y: !b) {
  %first = memref.alloc() : !b
  nccl.all_reduce sum %first into %y count 8 on @c : !b, !b
  %second = memref.alloc() : !b
  linalg.copy ins(%x : !b) outs(%second : !b)
  return
}

// CHECK-LABEL: func.func @a_call_stays_in_flight_during_a_loop
// CHECK:         async
// CHECK:         scf.for
// CHECK:         }
// CHECK-NEXT:    nccl.wait
func.func @a_call_stays_in_flight_during_a_loop(%x: !b, %y: !b, %z: !b, %n: index) {
  nccl.all_reduce sum %x into %y count 8 on @c : !b, !b
  scf.for %i = %n to %n step %n {
    linalg.copy ins(%x : !b) outs(%z : !b)
  }
  return
}
}
