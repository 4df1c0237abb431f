// RUN: shoal-opt %s | shoal-opt | FileCheck %s
// RUN: shoal-opt %s --mlir-print-op-generic | shoal-opt | FileCheck %s
// RUN: shoal-opt %s --emit-bytecode | shoal-opt | FileCheck %s

// No op is removed or merged.
// RUN: shoal-opt %s --canonicalize --cse | FileCheck %s

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func private @kernel(!llvm.ptr, f32)
  func.func private @part(!llvm.ptr, index)

  // CHECK-LABEL: func.func @calls
  func.func @calls(%x: memref<8xf32>, %cut: memref<2x8x1xf32>, %i: index) {
    // CHECK-NEXT: %0 = host.start all_reduce kind sum from %arg0 : memref<8xf32> into %arg0 : memref<8xf32> count 8 on @world
    %0 = host.start all_reduce kind sum from %x : memref<8xf32> into %x : memref<8xf32> count 8 on @world
    // CHECK-NEXT: host.wait %0
    host.wait %0
    // CHECK-NEXT: host.group_start
    host.group_start
    // CHECK-NEXT: host.start all_gather from %arg0 : memref<8xf32> into %arg1 : memref<2x8x1xf32> offset %arg2 count 8 on @world
    %1 = host.start all_gather from %x : memref<8xf32> into %cut : memref<2x8x1xf32> offset %i count 8 on @world
    // CHECK-NEXT: host.start send from %arg0 : memref<8xf32> peer %arg2 count 8 on @world
    %2 = host.start send from %x : memref<8xf32> peer %i count 8 on @world
    // CHECK-NEXT: host.start recv into %arg0 : memref<8xf32> peer %arg2 count 8 on @world
    %3 = host.start recv into %x : memref<8xf32> peer %i count 8 on @world
    // CHECK-NEXT: %4 = host.group_end
    %4 = host.group_end
    // CHECK-NEXT: host.wait %4
    host.wait %4
    // CHECK-COUNT-2: host.poll
    host.poll
    host.poll
    return
  }

  // CHECK-LABEL: func.func @compute
  func.func @compute(%a: memref<1x8x4xf32>, %b: memref<1x4x2xf32>, %c: memref<1x8x2xf32>, %v: f32) {
    // CHECK-NEXT: host.matmul %arg0, %arg1 into %arg2 : memref<1x8x4xf32>, memref<1x4x2xf32>, memref<1x8x2xf32>
    host.matmul %a, %b into %c : memref<1x8x4xf32>, memref<1x4x2xf32>, memref<1x8x2xf32>
    // CHECK-NEXT: host.matmul accumulate no_tf32 %arg0, %arg1 into %arg2 :
    host.matmul accumulate no_tf32 %a, %b into %c : memref<1x8x4xf32>, memref<1x4x2xf32>, memref<1x8x2xf32>
    // CHECK-NEXT: host.launch @kernel(%arg0, %arg3 : memref<1x8x4xf32>, f32) blocks [4, 2, 1] threads [256, 1, 1]
    host.launch @kernel(%a, %v : memref<1x8x4xf32>, f32) blocks [4, 2, 1] threads [256, 1, 1]
    // CHECK-NEXT: host.spread @part(%arg0 : memref<1x8x4xf32>) parts 16
    host.spread @part(%a : memref<1x8x4xf32>) parts 16
    // CHECK-NEXT: host.invoke 0 (%arg0, %arg2 : memref<1x8x4xf32>, memref<1x8x2xf32>)
    host.invoke 0 (%a, %c : memref<1x8x4xf32>, memref<1x8x2xf32>)
    // CHECK-NEXT: host.invoke 1 ()
    host.invoke 1 ()
    return
  }

  // CHECK-LABEL: func.func @device_memory
  func.func @device_memory(%i: index) {
    // CHECK-NEXT: %0 = host.constants "\01\00\01" : memref<3xi8>
    %all = host.constants "\01\00\01" : memref<3xi8>
    // CHECK-NEXT: %1 = host.read %0[%arg0] : memref<3xi8>
    %x = host.read %all[%i] : memref<3xi8>
    return
  }
}
