// RUN: shoal-opt %s --shoal-lower='replicas=8 target=h100 tf32' --shoal-find-matmuls=blas-strides \
// RUN:   | FileCheck %s --implicit-check-not=shoal.full_precision

// The product is cut into tiles that overlap with the gather, and each keeps out of TF32.
// CHECK-COUNT-2: host.matmul {{(accumulate )?}}no_tf32
func.func @main(%x: tensor<2048x8192xf32>, %w: tensor<8192x1024xf32>) -> tensor<16384x1024xf32> {
  %zero = arith.constant dense<0.0> : tensor<16384x1024xf32>
  %rows = shoal.all_gather %x dim 0 : tensor<2048x8192xf32> -> tensor<16384x8192xf32>
  %y = linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                     affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%rows, %w : tensor<16384x8192xf32>, tensor<8192x1024xf32>) outs(%zero : tensor<16384x1024xf32>) {
  ^bb0(%a: f32, %b: f32, %total: f32):
    %term = arith.mulf %a, %b {shoal.full_precision} : f32
    %next = arith.addf %total, %term : f32
    linalg.yield %next : f32
  } -> tensor<16384x1024xf32>
  return %y : tensor<16384x1024xf32>
}
