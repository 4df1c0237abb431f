// RUN: shoal-opt %s --shoal-configure=replicas=2 --shoal-generalize --shoal-fuse --convert-shoal-to-nccl \
// RUN:   --shoal-feed-kernels=chunk-bytes=256 --shoal-fold | FileCheck %s

!m = tensor<64x16xf32>

// CHECK-LABEL: func.func @two_calls_feed_one_update
// CHECK-NOT:     memref.alloc
// CHECK:         scf.for
// CHECK:           memref.alloc() : memref<64xf32>
// CHECK:           nccl.all_reduce avg {{.*}} count 64 on
// CHECK:           memref.alloc() : memref<64xf32>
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

// CHECK-LABEL: func.func @a_result_that_is_needed_whole
// CHECK-NOT:     scf.for
// CHECK:         return
func.func @a_result_that_is_needed_whole(%w: !m {shoal.next = 0}, %g: !m) -> (!m, !m) {
  %mean = shoal.all_reduce mean %g : !m
  %next = arith.subf %w, %mean : !m
  return %next, %mean : !m, !m
}

// The first chunk's update would change the second block before it is sent.
// CHECK-LABEL: func.func @the_kernel_overwrites_what_is_still_to_be_sent
// CHECK-NOT:     scf.for
// CHECK:         return
func.func @the_kernel_overwrites_what_is_still_to_be_sent(%w: !m {shoal.next = 0}) -> !m {
  %swapped = shoal.all_to_all %w split 0 concat 0 : !m -> !m
  %next = arith.subf %w, %swapped : !m
  return %next : !m
}
