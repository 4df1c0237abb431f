// RUN: shoal-opt %s --shoal-find-matmuls=blas-strides | FileCheck %s

!padded = memref<16x16xf32, strided<[1, 20]>>
!sparse = memref<16x16xf32, strided<[64, 2]>>
!windows = memref<16x16xf32, strided<[1, 1]>>
!dense = memref<16x16xf32>

// CHECK-LABEL: func.func @columns_with_gaps_go_to_the_runtime
// CHECK:         host.matmul
func.func @columns_with_gaps_go_to_the_runtime(%a: !padded, %b: !dense, %c: !dense) {
  linalg.matmul ins(%a, %b : !padded, !dense) outs(%c : !dense)
  return
}

// CHECK-LABEL: func.func @others_stay_kernels
// CHECK-NOT:     host.matmul
func.func @others_stay_kernels(%a: !sparse, %w: !windows, %b: !dense, %c: !dense) {
  linalg.matmul ins(%a, %b : !sparse, !dense) outs(%c : !dense)
  linalg.matmul ins(%b, %w : !dense, !windows) outs(%c : !dense)
  linalg.matmul ins(%b, %c : !dense, !dense) outs(%a : !sparse)
  return
}
