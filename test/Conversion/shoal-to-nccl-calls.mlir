// RUN: shoal-opt %s --shoal-configure='replicas=4 extensions=cuts' --convert-shoal-to-nccl | FileCheck %s

// CHECK:      nccl.communicator @[[ALL:.+]] over <all>
// CHECK-NEXT: nccl.communicator @[[PAIRS:.+]] over <consecutive 2>
// CHECK-NOT:  nccl.communicator

// CHECK-LABEL: func.func @one_communicator_for_each_split
// CHECK:         nccl.all_reduce sum {{.*}} on @[[ALL]]
// CHECK:         nccl.all_reduce prod {{.*}} on @[[PAIRS]]
// CHECK:         nccl.all_reduce avg {{.*}} on @[[PAIRS]]
func.func @one_communicator_for_each_split(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = shoal.all_reduce add %x : tensor<4xf32>
  %b = shoal.all_reduce mul %a over <consecutive 2> : tensor<4xf32>
  %c = shoal.all_reduce mean %b over <[[2, 3], [0, 1]]> : tensor<4xf32>
  return %c : tensor<4xf32>
}

// CHECK-LABEL: func.func @types_that_nccl_lacks_are_views
// CHECK:         nccl.all_reduce umin {{.*}} count 3 on {{.*}} memref<3xi8>
// CHECK:         nccl.all_reduce sum {{.*}} count 6 on {{.*}} memref<6xf32>
// CHECK:         nccl.all_gather {{.*}} count 6 on {{.*}} memref<24xi8>
func.func @types_that_nccl_lacks_are_views(%flags: tensor<3xi1>, %z: tensor<3xcomplex<f32>>, %short: tensor<3xi16>)
    -> (tensor<3xi1>, tensor<3xcomplex<f32>>, tensor<12xi16>) {
  %a = shoal.all_reduce and %flags : tensor<3xi1>
  %b = shoal.all_reduce add %z : tensor<3xcomplex<f32>>
  %c = shoal.all_gather %short : tensor<3xi16> -> tensor<12xi16>
  return %a, %b, %c : tensor<3xi1>, tensor<3xcomplex<f32>>, tensor<12xi16>
}

// CHECK-LABEL: func.func @an_inner_uneven_cut_needs_no_copy
// CHECK-NOT:     linalg
// CHECK:         nccl.reduce_scatter {{.*}} count 12 on @[[ALL]] : memref<3x5x2xf32>, memref<12xf32>
func.func @an_inner_uneven_cut_needs_no_copy(%x: tensor<3x5x2xf32>) -> tensor<3x2x2xf32> {
  %y = shoal.reduce_scatter add %x dim 1 : tensor<3x5x2xf32> -> tensor<3x2x2xf32>
  return %y : tensor<3x2x2xf32>
}

// CHECK-LABEL: func.func @others_than_the_root_get_zeros
// CHECK:         nccl.reduce sum
// CHECK:         scf.if
// CHECK:           linalg.fill
func.func @others_than_the_root_get_zeros(%x: tensor<4xf32>) -> tensor<4xf32> {
  %root = arith.constant 1 : index
  %y = shoal.reduce add %x root %root : tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: func.func @an_exchange_is_one_group
// CHECK:         nccl.group {
// CHECK-NEXT:      nccl.send %arg0
// CHECK-NEXT:      nccl.recv %arg1
// CHECK-NEXT:    }
// CHECK-NEXT:    return
func.func @an_exchange_is_one_group(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = shoal.permute %x pairs [[0, 1], [1, 0]] over <consecutive 2> : tensor<4xf32>
  return %y : tensor<4xf32>
}
