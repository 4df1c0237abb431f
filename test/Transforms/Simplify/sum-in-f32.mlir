// RUN: shoal-opt %s --shoal-sum-in-f32 | FileCheck %s
// RUN: shoal-opt %s --shoal-configure=extensions=rank_order --shoal-sum-in-f32 | not grep f32

module attributes {shoal.replicas = 4} {

// CHECK-LABEL: func.func @sum_is_rounded_once
// CHECK:         shoal.all_to_all {{.*}}xbf16>
// CHECK:         arith.addf {{.*}} : f32
// CHECK:         arith.truncf
// CHECK:         shoal.all_gather {{.*}} -> tensor<8xbf16>
func.func @sum_is_rounded_once(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %sum = shoal.all_reduce add %x : tensor<8xbf16>
  return %sum : tensor<8xbf16>
}

// CHECK-LABEL: func.func @piece_is_not_gathered
// CHECK:         shoal.all_to_all
// CHECK-NOT:     shoal.all_gather
func.func @piece_is_not_gathered(%x: tensor<8xbf16>) -> tensor<2xbf16> {
  %mean = shoal.reduce_scatter mean %x : tensor<8xbf16> -> tensor<2xbf16>
  return %mean : tensor<2xbf16>
}

// CHECK-LABEL: func.func @maximum_is_exact_already
// CHECK-NEXT:    shoal.all_reduce max %arg0
func.func @maximum_is_exact_already(%x: tensor<8xbf16>) -> tensor<8xbf16> {
  %max = shoal.all_reduce max %x : tensor<8xbf16>
  return %max : tensor<8xbf16>
}

}
