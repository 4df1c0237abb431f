// DEFINE: %{opt} = mlir-opt --load-dialect-plugin=%build/lib/libShoalPlugin.so \
// DEFINE:   --load-pass-plugin=%build/lib/libShoalPlugin.so
// RUN: %{opt} %s --canonicalize | FileCheck %s --check-prefix=PARSED
// RUN: %{opt} %s --pass-pipeline='builtin.module(shoal-lower{replicas=2})' -o %t
// RUN: FileCheck %s --check-prefix=LOWERED < %t
// RUN: shoal-run %t --replicas 2 --input '[[1,2],[30,40]]' | FileCheck %s

// A stock mlir-opt parses the dialect, differentiates and lowers. Each replica's
// loss is x0 * x0 + x1 * x1, so its gradient is twice its row.

// PARSED:  shoal.all_reduce add
// LOWERED: nccl.all_reduce
// CHECK:      {{\[}}[62, 84],
// CHECK-NEXT: [62, 84]]
func.func private @loss(%x: tensor<2xf32>) -> tensor<f32> {
  %zero = arith.constant dense<0.0> : tensor<f32>
  %own = linalg.dot ins(%x, %x : tensor<2xf32>, tensor<2xf32>) outs(%zero : tensor<f32>) -> tensor<f32>
  %loss = shoal.all_reduce add %own : tensor<f32>
  return %loss : tensor<f32>
}

func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %loss, %slope = shoal.grad @loss(%x) wrt [0] : (tensor<2xf32>) -> (tensor<f32>, tensor<2xf32>)
  %sum = shoal.all_reduce add %slope : tensor<2xf32>
  return %sum : tensor<2xf32>
}
