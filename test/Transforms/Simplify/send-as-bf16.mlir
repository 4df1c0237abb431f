// RUN: shoal-opt %s --shoal-send-as-bf16 --verify-diagnostics | FileCheck %s

module attributes {shoal.replicas = 4, shoal.remarks} {

// CHECK-LABEL: func.func @sum
// CHECK:       arith.truncf
// CHECK:       shoal.all_reduce add {{.*}} : tensor<8xbf16>
// CHECK:       arith.extf
func.func @sum(%x: tensor<8xf32>) -> tensor<8xf32> {
  // expected-remark@below {{made wire: sent as bf16, and summed in f32}}
  %sum = shoal.all_reduce add %x : tensor<8xf32>
  return %sum : tensor<8xf32>
}

// CHECK-LABEL: func.func @others
// CHECK-NOT:   bf16
func.func @others(%x: tensor<8xf32>, %loss: tensor<f32>, %precise: tensor<8xf64>) {
  // expected-remark@below {{declined wire: one element would save nothing}}
  %mean = shoal.all_reduce mean %loss : tensor<f32>
  %max = shoal.all_reduce max %x : tensor<8xf32>
  %all = shoal.all_gather %x : tensor<8xf32> -> tensor<32xf32>
  %sum = shoal.all_reduce add %precise : tensor<8xf64>
  return
}

}
