// RUN: shoal-opt %s --shoal-set-target='target=h100 remarks' --shoal-configure=replicas=8 --shoal-lower-local-ops \
// RUN:   --shoal-generalize --shoal-fuse --shoal-order --convert-shoal-to-nccl --shoal-feed-kernels=pool-bytes=8000000000 \
// RUN:   --shoal-fold --cse --shoal-place-waits=pool-bytes=8000000000 --shoal-verify-buffers 2> %t | FileCheck %s
// RUN: FileCheck %s --check-prefix=REMARK < %t

!rows = tensor<32768x8192xf32>
!own = tensor<4096x8192xf32>
!in = tensor<8192x128xf32>
!out = tensor<128x8192xf32>
!thin = tensor<32768x128xf32>

// REMARK: made pipeline
// CHECK-LABEL: func.func @a_gather_is_in_flight_during_the_matmul_before
// CHECK:         %[[FIRST:.+]] = nccl.all_gather async
// CHECK:         %[[SECOND:.+]] = nccl.all_gather async
// CHECK:         nccl.wait %[[FIRST]]
// CHECK:         "reduction"
// CHECK:         nccl.wait %[[SECOND]]
// CHECK:         "reduction"
func.func @a_gather_is_in_flight_during_the_matmul_before(%x: !own, %w: !in) -> !thin {
  %zero = arith.constant dense<0.0> : !thin
  %whole = shoal.all_gather %x dim 0 : !own -> !rows
  %y = linalg.matmul ins(%whole, %w : !rows, !in) outs(%zero : !thin) -> !thin
  return %y : !thin
}

// REMARK: made pipeline
// CHECK-LABEL: func.func @a_reduction_is_in_flight_during_the_next_matmul
// CHECK:         "reduction"
// CHECK:         %[[FIRST:.+]] = nccl.reduce_scatter async
// CHECK-NOT:     nccl.wait
// CHECK:         "reduction"
// CHECK:         nccl.reduce_scatter
// CHECK:         nccl.wait %[[FIRST]]
func.func @a_reduction_is_in_flight_during_the_next_matmul(%h: !thin, %w: !out) -> !own {
  %zero = arith.constant dense<0.0> : !rows
  %y = linalg.matmul ins(%h, %w : !thin, !out) outs(%zero : !rows) -> !rows
  %sum = shoal.reduce_scatter add %y dim 0 : !rows -> !own
  return %sum : !own
}

// The kernel is too short to pay for more calls.
// REMARK: declined pipeline: predicted
// CHECK-LABEL: func.func @a_cheap_kernel_is_not_worth_it
// CHECK:         nccl.reduce_scatter sum
// CHECK-NOT:     nccl.
// CHECK:         return
func.func @a_cheap_kernel_is_not_worth_it(%x: !rows) -> !own {
  %sum = shoal.reduce_scatter add %x dim 0 : !rows -> !own
  %y = arith.negf %sum : !own
  return %y : !own
}

// RUN: shoal-opt %s --shoal-set-target=target=h100 --shoal-configure=replicas=8 --shoal-generalize \
// RUN:   --convert-shoal-to-nccl --shoal-chunk-calls=chunk-bytes=8388608 --shoal-fold --shoal-place-waits \
// RUN:   | FileCheck %s --check-prefix=CHUNKS
// CHUNKS-LABEL: func.func @a_few_chunks_are_all_in_flight
// CHUNKS-COUNT-2: nccl.all_reduce async
// CHUNKS:         math.exp
// CHUNKS-COUNT-2: nccl.wait
func.func @a_few_chunks_are_all_in_flight(%x: !thin) -> (!thin, !thin) {
  %sum = shoal.all_reduce add %x : !thin
  %other = math.exp %x : !thin
  return %sum, %other : !thin, !thin
}
