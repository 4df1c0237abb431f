// RUN: shoal-opt %s --shoal-chunk-calls=chunk-bytes=64 | FileCheck %s --check-prefixes=CHECK,STAGED
// RUN: shoal-opt %s --shoal-configure=extensions=cuts --shoal-chunk-calls=chunk-bytes=64 | FileCheck %s --check-prefixes=CHECK,CUT

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>

// CHECK-LABEL: func.func @small_call_stays
// CHECK-NEXT:    nccl.all_reduce sum %arg0 into %arg0 count 16
func.func @small_call_stays(%x: memref<16xf32>) {
  nccl.all_reduce sum %x into %x count 16 on @c : memref<16xf32>, memref<16xf32>
  return
}

// CHECK-LABEL: func.func @many_chunks_are_a_loop_and_a_tail
// CHECK:         scf.for {{.*}} to %c16000000 step %c16
// CHECK:           nccl.all_reduce {{.*}} count 16 on
// CHECK:         }
// CHECK:         nccl.all_reduce {{.*}} count 3 on
func.func @many_chunks_are_a_loop_and_a_tail(%x: memref<16000003xf32>) {
  nccl.all_reduce sum %x into %x count 16000003 on @c : memref<16000003xf32>, memref<16000003xf32>
  return
}

// CHECK-LABEL: func.func @a_chunk_is_a_part_of_every_block
// CHECK:         scf.for %[[FIRST:[a-z0-9]+]] =
// STAGED:          linalg.copy ins({{.*}} : memref<2x8xf32, strided<[32, 1]>>) outs({{.*}} : memref<2x8xf32>)
// STAGED:          nccl.all_to_all {{.*}} count 8 on @c : memref<16xf32>, memref<16xf32>
// STAGED:          linalg.copy ins({{.*}} : memref<2x8xf32>) outs({{.*}} : memref<2x8xf32, strided<[32, 1]>>)
// CUT-NOT:         linalg.copy
// CUT:             nccl.all_to_all {{.*}} offset %[[FIRST]] count 8 on @c : memref<1x64x1xf32>, memref<1x64x1xf32>
func.func @a_chunk_is_a_part_of_every_block(%x: memref<64xf32>, %y: memref<64xf32>) {
  nccl.all_to_all %x into %y count 32 on @c : memref<64xf32>, memref<64xf32>
  return
}

// CHECK-LABEL: func.func @a_group_is_cut_as_one
// CHECK:         scf.for
// CHECK:           nccl.group
// CHECK:             nccl.send {{.*}} count 16 on
// CHECK:             nccl.recv {{.*}} count 16 on
func.func @a_group_is_cut_as_one(%x: memref<64xf32>, %y: memref<64xf32>, %peer: index) {
  nccl.group {
    nccl.send %x to %peer count 64 on @c : memref<64xf32>
    nccl.recv %y from %peer count 64 on @c : memref<64xf32>
  }
  return
}
}
