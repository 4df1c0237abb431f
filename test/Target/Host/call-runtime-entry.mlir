// RUN: shoal-opt %s --shoal-call-runtime --shoal-lower-buffers --shoal-convert-scalars-to-llvm | FileCheck %s

// A buffer is one pointer, and a loop that calls the runtime needs no poll.

// CHECK-LABEL: llvm.func @shoal_step(
// CHECK-SAME:      %{{.*}}: !llvm.ptr, %[[REPLICA:.*]]: !llvm.ptr, %{{.*}}: i64, %{{.*}}: !llvm.ptr, %[[POOL:.*]]: !llvm.ptr) -> i64
// CHECK-NOT:     llvm.call
// CHECK:         %[[CALL:.+]] = llvm.mlir.addressof @call
// CHECK:         %[[CHUNK:.+]] = llvm.getelementptr inbounds %[[POOL]]
// CHECK:         %[[REQUEST:.+]] = llvm.call %{{.*}}(%[[REPLICA]], %[[CALL]], %{{.*}}, %[[CHUNK]],
// CHECK:         llvm.call %{{.*}}(%[[REPLICA]], %[[REQUEST]])
// CHECK-NOT:     llvm.call
module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<4xf32>, %pool: memref<256xi8> {shoal.pool}) {
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    %c256 = arith.constant 256 : index
    scf.for %offset = %c0 to %c256 step %c16 {
      %chunk = memref.view %pool[%offset][] : memref<256xi8> to memref<4xf32>
      nccl.all_reduce sum %x into %chunk count 4 on @world : memref<4xf32>, memref<4xf32>
    }
    return
  }
}
