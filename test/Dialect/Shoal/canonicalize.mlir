// RUN: shoal-opt %s --canonicalize --cse | FileCheck %s

module attributes {shoal.replicas = 8} {

// CHECK-LABEL: func.func @groups_of_one_change_nothing
// CHECK-NEXT:    %[[ZERO:.+]] = arith.constant 0 : index
// CHECK-NEXT:    return %arg0, %[[ZERO]]
func.func @groups_of_one_change_nothing(%x: tensor<4xf32>) -> (tensor<4xf32>, index) {
  %zero = shoal.rank over <none>
  %a = shoal.all_reduce mean %x over <consecutive 1> : tensor<4xf32>
  %b = shoal.reduce_scatter add %a over <none> : tensor<4xf32> -> tensor<4xf32>
  %c = shoal.all_gather %b over <none> : tensor<4xf32> -> tensor<4xf32>
  %d = shoal.slice %c over <none> : tensor<4xf32> -> tensor<4xf32>
  %e = shoal.all_to_all %d split 0 concat 0 over <none> : tensor<4xf32> -> tensor<4xf32>
  %f = shoal.broadcast %e root %zero over <none> : tensor<4xf32>
  %g = shoal.reduce max %f root %zero over <none> : tensor<4xf32>
  %h = shoal.vary %g over <none> : tensor<4xf32>
  return %h, %zero : tensor<4xf32>, index
}

// CHECK-LABEL: func.func @what_a_group_of_one_still_does
// CHECK:         shoal.all_reduce square_add
// CHECK:         shoal.broadcast
// CHECK:         shoal.permute
func.func @what_a_group_of_one_still_does(%x: tensor<4xf32>, %root: index) -> tensor<4xf32> {
  %a = shoal.all_reduce square_add %x over <none> : tensor<4xf32>
  %b = shoal.broadcast %a root %root over <none> : tensor<4xf32>
  %c = shoal.permute %b pairs [] over <none> : tensor<4xf32>
  return %c : tensor<4xf32>
}

// CHECK-LABEL: func.func @one_lonely_replica_is_no_group_of_one
// CHECK:         shoal.all_reduce
// CHECK:         shoal.permute
func.func @one_lonely_replica_is_no_group_of_one(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = shoal.all_reduce add %x over <[[0], [1, 2, 3, 4, 5, 6, 7]]> : tensor<4xf32>
  %b = shoal.permute %a pairs [[0, 0]] over <[[0], [1, 2, 3, 4, 5, 6, 7]]> : tensor<4xf32>
  return %b : tensor<4xf32>
}

// CHECK-LABEL: func.func @nothing_moves
// CHECK-NEXT:    return %arg0, %arg1
func.func @nothing_moves(%x: tensor<4xf32>, %none: tensor<0xf32>) -> (tensor<4xf32>, tensor<0xf32>) {
  %a = shoal.permute %x pairs [[1, 1], [0, 0]] over <orthogonal 2> : tensor<4xf32>
  %b = shoal.all_reduce add %none : tensor<0xf32>
  return %a, %b : tensor<4xf32>, tensor<0xf32>
}

// CHECK-LABEL: func.func @spellings
// CHECK-NEXT:    %[[ALL:.+]] = shoal.rank{{$}}
// CHECK-NEXT:    %[[ACROSS:.+]] = shoal.rank over <orthogonal 2>
// CHECK-NEXT:    %[[STRIDED:.+]] = shoal.rank over <stride 2, size 2>
// CHECK-NEXT:    %[[TURNED:.+]] = shoal.rank over <{{\[}}[1, 0], [2, 3], [4, 5], [6, 7]]>
// CHECK-NEXT:    return %[[ALL]], %[[ALL]], %[[ACROSS]], %[[ACROSS]], %[[STRIDED]], %[[TURNED]]
func.func @spellings() -> (index, index, index, index, index, index) {
  %0 = shoal.rank over <consecutive 8>
  %1 = shoal.rank over <orthogonal 8>
  %2 = shoal.rank over <stride 4, size 2>
  %3 = shoal.rank over <[[3, 7], [0, 4], [1, 5], [2, 6]]>
  %4 = shoal.rank over <[[0, 2], [1, 3], [4, 6], [5, 7]]>
  %5 = shoal.rank over <[[2, 3], [1, 0], [4, 5], [6, 7]]>
  return %0, %1, %2, %3, %4, %5 : index, index, index, index, index, index
}

// CHECK-LABEL: func.func @vary_stays
// CHECK:         shoal.vary
func.func @vary_stays(%x: tensor<4xf32>) -> tensor<4xf32> {
  %v = shoal.vary %x : tensor<4xf32>
  return %v : tensor<4xf32>
}

// CHECK-LABEL: func.func @views_of_views
// CHECK-NEXT:    %[[VIEW:.+]] = shoal.view %arg0[%arg1] : memref<8xf32> to memref<2x2xf32>
// CHECK-NEXT:    return %[[VIEW]], %arg0
func.func @views_of_views(%x: memref<8xf32>, %at: index) -> (memref<2x2xf32>, memref<8xf32>) {
  %zero = arith.constant 0 : index
  %a = shoal.view %x[%at] : memref<8xf32> to memref<4xf32>
  %b = shoal.view %a[%zero] : memref<4xf32> to memref<2x2xf32>
  %c = shoal.view %x[%zero] : memref<8xf32> to memref<8xf32>
  return %b, %c : memref<2x2xf32>, memref<8xf32>
}
}
