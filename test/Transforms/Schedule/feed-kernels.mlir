// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-lower-local-ops --shoal-generalize --shoal-fuse \
// RUN:   --convert-shoal-to-nccl --shoal-feed-kernels=chunk-bytes=256 --shoal-fold | FileCheck %s

!m = tensor<64x16xf32>
!shard = tensor<512xf32>
!square = tensor<32x32xf32>
!tall = tensor<64x4xf32>

// CHECK-LABEL: func.func @two_calls_feed_one_update
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for
// CHECK:           memref.alloc() : memref<64xf32>
// CHECK:           memref.alloc() : memref<64xf32>
// CHECK:           nccl.all_reduce avg {{.*}} count 64 on
// CHECK:           nccl.all_reduce prod {{.*}} count 64 on
// CHECK:           linalg.generic
func.func @two_calls_feed_one_update(%w: !m {shoal.next = 0}, %g: !m) -> !m {
  %mean = shoal.all_reduce mean %g : !m
  %product = shoal.all_reduce mul %w : !m
  %step = arith.divf %mean, %product : !m
  %next = arith.subf %w, %step : !m
  return %next : !m
}

// CHECK-LABEL: func.func @a_gather_feeds_whole_rows_of_each_block
// CHECK:         scf.for {{.*}} to %c32 step %c2
// CHECK:           nccl.all_gather {{.*}} count 32 on @communicator0 : memref<32xf32>, memref<64xf32>
// CHECK:           outs({{.*}} : memref<2x2x16xf32, strided<[512, 16, 1]>>)
func.func @a_gather_feeds_whole_rows_of_each_block(%w: !m {shoal.next = 0}, %x: tensor<32x16xf32>, %bias: tensor<16xf32>) -> !m {
  %whole = shoal.all_gather %x dim 0 : tensor<32x16xf32> -> !m
  %wide = linalg.broadcast ins(%bias : tensor<16xf32>) outs(%w : !m) dimensions = [0]
  %sum = arith.addf %whole, %wide : !m
  %next = arith.mulf %w, %sum : !m
  return %next : !m
}

// CHECK-LABEL: func.func @a_result_that_is_needed_whole_stays_whole
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for
// CHECK-NOT:     memref.alloc
// CHECK:         return
func.func @a_result_that_is_needed_whole_stays_whole(%w: !m {shoal.next = 0}, %g: !m) -> (!m, !m) {
  %mean = shoal.all_reduce mean %g : !m
  %next = arith.subf %w, %mean : !m
  return %next, %mean : !m, !m
}

// CHECK-LABEL: func.func @a_sharded_update_is_one_loop
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for
// CHECK:           memref.alloc() : memref<32xf32>
// CHECK:           nccl.reduce_scatter
// CHECK:           linalg.generic
// CHECK:           nccl.all_gather
// CHECK-NOT:     scf.for
// CHECK:         return
func.func @a_sharded_update_is_one_loop(%w: !m {shoal.next = 0}, %v: !shard {shoal.next = 1}, %g: !m) -> (!m, !shard) {
  %mean = shoal.reduce_scatter mean %g : !m -> !shard
  %velocity = arith.addf %v, %mean : !shard
  %own = shoal.slice %w : !m -> !shard
  %moved = arith.subf %own, %velocity : !shard
  %next = shoal.all_gather %moved : !shard -> !m
  return %next, %velocity : !m, !shard
}

// The first tile's gather would overwrite what a later tile reads.
// CHECK-LABEL: func.func @a_gather_over_other_rows_stays_out
// CHECK:         scf.for
// CHECK:           nccl.reduce_scatter
// CHECK:         nccl.all_gather {{.*}} count 512 on
func.func @a_gather_over_other_rows_stays_out(%w: !m {shoal.next = 0}, %g: !m) -> !m {
  %mean = shoal.reduce_scatter mean %g : !m -> !shard
  %flat = tensor.collapse_shape %w [[0, 1]] : !m into tensor<1024xf32>
  %middle = tensor.extract_slice %flat[100] [512] [1] : tensor<1024xf32> to !shard
  %moved = arith.subf %middle, %mean : !shard
  %next = shoal.all_gather %moved : !shard -> !m
  return %next : !m
}

// The first tile's update would change columns that are still to be sent.
// CHECK-LABEL: func.func @the_kernel_overwrites_what_is_still_to_be_sent
// CHECK-NOT:     scf.for
// CHECK:         return
func.func @the_kernel_overwrites_what_is_still_to_be_sent(%w: !square {shoal.next = 0}) -> !square {
  %sum = shoal.all_reduce add %w : !square
  %turned = linalg.transpose ins(%sum : !square) outs(%w : !square) permutation = [1, 0]
  %next = arith.subf %w, %turned : !square
  return %next : !square
}

// CHECK-LABEL: func.func @a_thin_product_makes_each_tile_as_it_is_sent
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for
// CHECK:           memref.alloc() : memref<64xf32>
// CHECK:           "reduction"
// CHECK:           nccl.all_reduce
func.func @a_thin_product_makes_each_tile_as_it_is_sent(%w: !tall {shoal.next = 0}, %x: tensor<64x2xf32>, %dy: tensor<2x4xf32>) -> !tall {
  %zero = arith.constant dense<0.0> : !tall
  %g = linalg.matmul ins(%x, %dy : tensor<64x2xf32>, tensor<2x4xf32>) outs(%zero : !tall) -> !tall
  %mean = shoal.all_reduce mean %g : !tall
  %next = arith.subf %w, %mean : !tall
  return %next : !tall
}

// Every tile would read all of %dy again.
// CHECK-LABEL: func.func @a_thick_product_stays_whole
// CHECK:         "reduction"
// CHECK:         scf.for
// CHECK:           nccl.all_reduce
func.func @a_thick_product_stays_whole(%w: !tall {shoal.next = 0}, %x: tensor<64x99xf32>, %dy: tensor<99x4xf32>) -> !tall {
  %zero = arith.constant dense<0.0> : !tall
  %g = linalg.matmul ins(%x, %dy : tensor<64x99xf32>, tensor<99x4xf32>) outs(%zero : !tall) -> !tall
  %mean = shoal.all_reduce mean %g : !tall
  %next = arith.subf %w, %mean : !tall
  return %next : !tall
}
