// RUN: shoal-opt %s | shoal-opt --canonicalize --cse | FileCheck %s
// RUN: shoal-opt %s --emit-bytecode | shoal-opt | FileCheck %s

// CHECK: nccl.extensions = #nccl.extensions<bitwise, cuts>
module attributes {shoal.replicas = 4, nccl.extensions = #nccl.extensions<bitwise, cuts>} {
// CHECK: nccl.communicator @c over <consecutive 2>
nccl.communicator @c over <consecutive 2>

func.func @calls(%x: memref<8xi32>, %y: memref<8xi32>, %half: memref<4xi32>, %cut: memref<2x5x1xi32>, %i: index) {
  // CHECK: nccl.all_reduce or %arg0 into %arg1 count 8 on @c : memref<8xi32>, memref<8xi32>
  nccl.all_reduce or %x into %y count 8 on @c : memref<8xi32>, memref<8xi32>
  // CHECK: nccl.reduce avg %arg0 into %arg1 root %arg4 count 8 on @c
  nccl.reduce avg %x into %y root %i count 8 on @c : memref<8xi32>, memref<8xi32>
  // CHECK: nccl.broadcast %arg0 into %arg1 root %arg4 count 8 on @c
  nccl.broadcast %x into %y root %i count 8 on @c : memref<8xi32>, memref<8xi32>
  // CHECK: nccl.reduce_scatter sum %arg3 into %arg2 offset %arg4 count 4 on @c : memref<2x5x1xi32>, memref<4xi32>
  nccl.reduce_scatter sum %cut into %half offset %i count 4 on @c : memref<2x5x1xi32>, memref<4xi32>
  // CHECK: nccl.all_gather %arg2 into %arg1 count 4 on @c
  nccl.all_gather %half into %y count 4 on @c : memref<4xi32>, memref<8xi32>
  // CHECK:      %[[ONE:.+]] = nccl.all_to_all async %arg0 into %arg1 count 4 on @c
  // CHECK-NEXT: nccl.wait %[[ONE]]
  %one = nccl.all_to_all async %x into %y count 4 on @c : memref<8xi32>, memref<8xi32>
  nccl.wait %one
  // CHECK:      %[[BOTH:.+]] = nccl.group async {
  // CHECK-NEXT:   nccl.send %arg0 to %arg4 count 8 on @c : memref<8xi32>
  // CHECK-NEXT:   nccl.recv %arg1 from %arg4 count 8 on @c : memref<8xi32>
  // CHECK-NEXT: }
  // CHECK-NEXT: nccl.wait %[[BOTH]]
  %both = nccl.group async {
    nccl.send %x to %i count 8 on @c : memref<8xi32>
    nccl.recv %y from %i count 8 on @c : memref<8xi32>
  }
  nccl.wait %both
  return
}
}
