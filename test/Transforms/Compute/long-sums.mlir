// RUN: shoal-opt %s --shoal-lower='entry=fold replicas=200 backend=nccl deterministic' | FileCheck %s --check-prefix=FOLD
// RUN: shoal-opt %s --shoal-lower='entry=deep replicas=1 target=h100' | FileCheck %s --check-prefix=GPU
// RUN: shoal-opt %s --shoal-lower='entry=deep replicas=1' | FileCheck %s --check-prefix=CPU

// A collective stays the left fold that other back ends compute.
// FOLD: arith.addf {{.*}} {in_blocks = false}
func.func @fold(%x: tensor<400xf32>) -> tensor<400xf32> {
  %sum = shoal.all_reduce add %x : tensor<400xf32>
  return %sum : tensor<400xf32>
}

// The inputs are not copied: the pool holds just 12 pieces of the result.
// GPU: shoal.pool_bytes = 1572864
// GPU: outs({{.*}} : memref<12x128x256xf32>)
// CPU: shoal.pool_bytes = 0
func.func @deep(%a: tensor<128x100000xf32>, %b: tensor<100000x256xf32>, %c: tensor<128x256xf32>) -> tensor<128x256xf32> {
  %product = linalg.matmul ins(%a, %b : tensor<128x100000xf32>, tensor<100000x256xf32>) outs(%c : tensor<128x256xf32>) -> tensor<128x256xf32>
  return %product : tensor<128x256xf32>
}
