// cuBLAS may add all terms in a row, so a deep f32 product becomes a batch and a sum.
// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-generalize --shoal-widen-accumulators --shoal-fuse \
// RUN:   | FileCheck %s

!c = tensor<16x16xf32>

// 8,192 terms are 64 calls of 128.
// CHECK-LABEL: func.func @deep_product_is_split
// CHECK:         linalg.generic {{.*}} outs(%{{.+}} : tensor<64x16x16xf32>)
// CHECK:           arith.mulf
// CHECK:         linalg.generic {{.*}} ins(%{{.+}} : tensor<64x16x16xf32>) outs(%arg2 :
// CHECK:           arith.addf
func.func @deep_product_is_split(%a: tensor<16x8192xf32>, %b: tensor<8192x16xf32>, %c: !c) -> !c {
  %y = linalg.matmul ins(%a, %b : tensor<16x8192xf32>, tensor<8192x16xf32>) outs(%c : !c) -> !c
  return %y : !c
}

// CHECK-LABEL: func.func @product_at_the_limit_stays
// CHECK-NEXT:    linalg.generic {{.*}} ins(%arg0, %arg1 : {{.*}} outs(%arg2 :
// CHECK-NOT:     linalg.generic
func.func @product_at_the_limit_stays(%a: tensor<16x4096xf32>, %b: tensor<4096x16xf32>, %c: !c) -> !c {
  %y = linalg.matmul ins(%a, %b : tensor<16x4096xf32>, tensor<4096x16xf32>) outs(%c : !c) -> !c
  return %y : !c
}
