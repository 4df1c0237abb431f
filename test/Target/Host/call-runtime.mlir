// RUN: shoal-opt %s --shoal-call-runtime --shoal-lower-buffers --split-input-file --verify-diagnostics | FileCheck %s

// The positions in the table and the words of the records are those of Abi.h.

// CHECK-LABEL: func.func @shoal_step(
// CHECK-SAME:      %[[TABLE:.+]]: !llvm.ptr, %[[REPLICA:.+]]: !llvm.ptr, %{{.+}}: i64, %{{.+}}: !llvm.ptr, %[[POOL:.+]]: !llvm.ptr) -> i64
// CHECK:         llvm.getelementptr %[[TABLE]][1]
// CHECK:         %[[STATUS:.+]] = llvm.call %{{.+}}(%[[REPLICA]])
// CHECK:         %[[FAILED:.+]] = arith.cmpi slt, %[[STATUS]], %c0
// CHECK:         cf.cond_br %[[FAILED]], ^[[EXIT:bb[0-9]+]],
// CHECK:         %[[CALL:.+]] = llvm.mlir.addressof @[[RECORD:call.[0-9]+]]
// CHECK:         llvm.getelementptr %[[TABLE]][0]
// CHECK:         llvm.call %{{.+}}(%[[REPLICA]], %[[CALL]], %{{.+}}, %[[POOL]], %c0{{.*}}, %c0
// CHECK:         llvm.getelementptr %[[TABLE]][2]
// CHECK:         %[[REQUEST:.+]] = llvm.call
// CHECK:         llvm.getelementptr %[[TABLE]][3]
// CHECK:         llvm.call %{{.+}}(%[[REPLICA]], %[[REQUEST]])
// CHECK:         llvm.getelementptr %[[TABLE]][5]
// CHECK:       ^[[EXIT]]:
// CHECK:         return %c-1
// CHECK:       llvm.mlir.global private constant @[[TEXT:text.[0-9]+]]("model.py:3:7\00")
// CHECK:       llvm.mlir.global private constant @[[RECORD]]
// CHECK:         dense<[3, 6, 2, 1, 8, 4, 6, 0, 0]>
// CHECK:         llvm.mlir.addressof @[[TEXT]]
// CHECK-NOT:   nccl.communicator
module attributes {shoal.replicas = 4} {
  nccl.communicator @world over <all>
  nccl.communicator @pairs over <consecutive 2>
  func.func @main(%x: memref<2x3x2xf32>, %pool: memref<32xi8> {shoal.pool}) {
    %c0 = arith.constant 0 : index
    %y = memref.view %pool[%c0][] : memref<32xi8> to memref<8xf32>
    host.group_start
    %0 = host.start reduce_scatter kind max from %x : memref<2x3x2xf32> into %y : memref<8xf32> count 8 on @pairs
        loc("model.py":3:7)
    %request = host.group_end
    host.wait %request
    host.poll
    return
  }
}

// -----

// CHECK-LABEL: func.func @shoal_step(
// CHECK:         llvm.getelementptr %arg0[4]
// CHECK:       @shoal_most_parts(dense<4> : tensor<1xi64>)
// CHECK:       @matmul.{{[0-9]+}}(dense<[5, 1, 2, 64, 128, 128, 0, 1, 64, 16384, 128, 1, 8192, 128, 1]>
!transposed = memref<2x64x128xbf16, strided<[0, 1, 64]>>
func.func @main(%a: memref<8192xbf16>, %b: memref<2x128x128xbf16>, %c: memref<2x64x128xf32>,
                %pool: memref<0xi8> {shoal.pool}) {
  %c0 = arith.constant 0 : index
  %t = shoal.view %a[%c0] : memref<8192xbf16> to !transposed
  host.matmul accumulate %t, %b into %c : !transposed, memref<2x128x128xbf16>, memref<2x64x128xf32>
  return
}

// -----

// CHECK-LABEL: func.func @shoal_step(
// CHECK:         %[[SLOTS:.+]] = llvm.alloca %c4_i64
// CHECK:         llvm.store %{{.+}}, %[[SLOTS]] : !llvm.ptr, !llvm.ptr
// CHECK:         %[[SECOND:.+]] = llvm.getelementptr %[[SLOTS]][2]
// CHECK:         llvm.store %{{.+}}, %[[SECOND]] : f32, !llvm.ptr
// CHECK:         %[[PART:.+]] = llvm.mlir.addressof @fill.part
// CHECK:         llvm.getelementptr %arg0[10]
// CHECK:         llvm.call %{{.+}}(%arg1, %[[PART]], %[[SLOTS]], %c8_i64)
// CHECK:       @shoal_most_parts(dense<8> : tensor<1xi64>)
// CHECK:       llvm.func @fill.part(%[[ARGUMENTS:.+]]: !llvm.ptr, %{{.+}}: i64)
// CHECK:         %[[SLOT:.+]] = llvm.getelementptr %[[ARGUMENTS]][2]
// CHECK:         %[[VALUE:.+]] = llvm.load %[[SLOT]] : !llvm.ptr -> f32
// CHECK:         func.call @fill(%{{.+}}, %[[VALUE]], %{{.+}})
func.func @main(%x: memref<64xf32>, %pool: memref<0xi8> {shoal.pool}) {
  %one = arith.constant 1.0 : f32
  host.spread @fill(%x, %one : memref<64xf32>, f32) parts 8
  return
}
func.func private @fill(!llvm.ptr, f32, index)

// -----

// CHECK-LABEL: func.func @shoal_step(
// CHECK:         %[[BUFFERS:.+]] = llvm.alloca %c2_i64
// CHECK:         %[[SECOND:.+]] = llvm.getelementptr %[[BUFFERS]][1]
// CHECK:         llvm.store %arg4, %[[SECOND]]
// CHECK:         llvm.getelementptr %arg0[9]
// CHECK:         llvm.call %{{.+}}(%arg1, %c3_i64, %[[BUFFERS]])
func.func @main(%x: memref<4xf32>, %pool: memref<8xi8> {shoal.pool}) {
  host.invoke 3 (%x, %pool : memref<4xf32>, memref<8xi8>)
  return
}

// -----

// A rank is worked out from the replica's id, or else looked up.
// CHECK-LABEL: func.func @shoal_step(
// CHECK:         %[[QUOTIENT:.+]] = arith.divui %arg2, %c1_i64
// CHECK:         arith.remui %[[QUOTIENT]], %c2_i64
// CHECK:         llvm.getelementptr %{{.+}}[%arg2]
// CHECK:       @ranks.{{[0-9]+}}(dense<[1, 0, 1, 0]>
module attributes {shoal.replicas = 4} {
  func.func @main(%pool: memref<0xi8> {shoal.pool}) {
    %regular = shoal.rank over <consecutive 2>
    %listed = shoal.rank over <[[3, 0], [1, 2]]>
    return
  }
}

// -----

// expected-error @below {{expected a last argument with the attribute shoal.pool}}
func.func @main(%x: tensor<4xf32>) {
  return
}

// -----

func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  // expected-error @below {{expected a replica count}}
  %rank = shoal.rank
  return
}

// -----

func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  affine.for %i = 0 to 2 {
    // expected-error @below {{expected only scf loops and branches around it, but got 'affine.for'}}
    host.poll
  }
  return
}

// -----

func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  // expected-error @below {{'func.call' op has no lowering to native code}}
  call @main(%pool) : (memref<0xi8>) -> ()
  return
}

// -----

func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  %0 = host.constants "a" : memref<1xi8>
  // expected-error @below {{expected to be the program's only one}}
  %1 = host.constants "b" : memref<1xi8>
  return
}

// -----

// expected-error @below {{has a name that the image must export}}
func.func private @shoal_step()
func.func @main(%pool: memref<0xi8> {shoal.pool}) {
  return
}
