// RUN: shoal-opt %s | shoal-opt | FileCheck %s
// RUN: shoal-opt %s --mlir-print-op-generic | shoal-opt | FileCheck %s
// RUN: shoal-opt %s --emit-bytecode | shoal-opt | FileCheck %s

// CHECK: shoal.replicas = 8
module attributes {shoal.replicas = 8} {

// CHECK-LABEL: func.func @ops
func.func @ops(%x: tensor<3x5xf32>, %i: index) {
  // CHECK: shoal.all_reduce square_add %arg0 : tensor<3x5xf32>
  %a = shoal.all_reduce square_add %x : tensor<3x5xf32>
  // CHECK: shoal.reduce_scatter add %arg0 over <consecutive 2> : tensor<3x5xf32> -> tensor<8xf32>
  %b = shoal.reduce_scatter add %x over <consecutive 2> : tensor<3x5xf32> -> tensor<8xf32>
  // CHECK: shoal.reduce_scatter max %arg0 dim 1 over <consecutive 2> : {{.*}} -> tensor<3x3xf32>
  %c = shoal.reduce_scatter max %x dim 1 over <consecutive 2> : tensor<3x5xf32> -> tensor<3x3xf32>
  // CHECK: shoal.all_gather %1 over <consecutive 2> : tensor<8xf32> -> tensor<3x5xf32>
  %d = shoal.all_gather %b over <consecutive 2> : tensor<8xf32> -> tensor<3x5xf32>
  // CHECK: shoal.all_gather %2 dim 1 over <consecutive 2> : tensor<3x3xf32> -> tensor<3x5xf32>
  %e = shoal.all_gather %c dim 1 over <consecutive 2> : tensor<3x3xf32> -> tensor<3x5xf32>
  // CHECK: shoal.slice %arg0 dim 0 over <consecutive 2> : tensor<3x5xf32> -> tensor<2x5xf32>
  %f = shoal.slice %x dim 0 over <consecutive 2> : tensor<3x5xf32> -> tensor<2x5xf32>
  // CHECK: shoal.all_to_all %5 split 0 concat 1 over <consecutive 2> : {{.*}} -> tensor<1x10xf32>
  %g = shoal.all_to_all %f split 0 concat 1 over <consecutive 2> : tensor<2x5xf32> -> tensor<1x10xf32>
  // CHECK: shoal.broadcast %arg0 root %arg1 over <orthogonal 2> : tensor<3x5xf32>
  %h = shoal.broadcast %x root %i over <orthogonal 2> : tensor<3x5xf32>
  // CHECK: shoal.reduce mean %arg0 root %arg1 over <stride 2, size 2> : tensor<3x5xf32>
  %j = shoal.reduce mean %x root %i over <stride 2, size 2> : tensor<3x5xf32>
  // CHECK{LITERAL}: shoal.permute %arg0 pairs [[0, 1], [1, 0]] over <[[0, 1, 5], [2, 3, 6, 7, 4]]>
  %p = shoal.permute %x pairs [[0, 1], [1, 0]] over <[[0, 1, 5], [2, 3, 6, 7, 4]]> : tensor<3x5xf32>
  // CHECK: shoal.rank over <none>
  %r = shoal.rank over <none>
  // CHECK: shoal.rank{{$}}
  %id = shoal.rank over <all>
  // CHECK: shoal.vary %arg0 over <consecutive 2> : tensor<3x5xf32>
  %v = shoal.vary %x over <consecutive 2> : tensor<3x5xf32>
  return
}

// CHECK-LABEL: func.func @view
func.func @view(%matrix: memref<3x5xf32>, %bytes: index) {
  // CHECK: shoal.view %arg0[%arg1] : memref<3x5xf32> to memref<3xi32, strided<[5]>>
  %column = shoal.view %matrix[%bytes] : memref<3x5xf32> to memref<3xi32, strided<[5]>>
  return
}

// CHECK-LABEL: func.func @invoke
func.func @invoke(%x: tensor<f32>, %buffer: memref<f32>) {
  // CHECK: shoal.invoke "f"(%arg0 : tensor<f32>) -> tensor<2xi8>, tensor<f32>
  %y:2 = shoal.invoke "f"(%x : tensor<f32>) -> tensor<2xi8>, tensor<f32>
  // CHECK: shoal.invoke "g"() into %arg1 : memref<f32>
  shoal.invoke "g"() into %buffer : memref<f32>
  return
}

// CHECK-LABEL: func.func private @attributes
// CHECK-SAME: {shoal.name = "w", shoal.next = 0 : i64, shoal.shared = #shoal.group<all>}
// CHECK-SAME: shoal.split = [#shoal.cut<dim 1 of 19 over <consecutive 2>>, #shoal.cut<dim 1 of 10>], shoal.stream
func.func private @attributes(
    tensor<f32> {shoal.shared = #shoal.group<all>, shoal.next = 0, shoal.name = "w"},
    tensor<3x2xf32> {shoal.stream,
                     shoal.split = [#shoal.cut<dim 1 of 19 over <consecutive 2>>, #shoal.cut<dim 1 of 10>]})
    -> tensor<f32>
}
