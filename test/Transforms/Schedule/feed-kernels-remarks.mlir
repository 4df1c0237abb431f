// RUN: shoal-opt %s --shoal-set-target=remarks --shoal-generalize --convert-shoal-to-nccl \
// RUN:   --shoal-feed-kernels=chunk-bytes=256 --verify-diagnostics

!v = tensor<1024xf32>
module attributes {shoal.replicas = 2} {

// 4,096 bytes are 16 tiles of 256.
func.func @call_and_kernel(%w: !v {shoal.next = 0}, %g: !v) -> !v {
  // expected-remark @below {{made tile: 2 calls and kernels run in one loop over 16 tiles}}
  %sum = shoal.all_reduce add %g : !v
  %next = arith.subf %w, %sum : !v
  return %next : !v
}

func.func @call_alone(%x: !v) -> !v {
  // expected-remark @below {{declined tile: no kernel beside it follows its rows}}
  %sum = shoal.all_reduce add %x : !v
  return %sum : !v
}

func.func @call_that_fits_a_tile(%x: tensor<64xf32>) -> tensor<64xf32> {
  %sum = shoal.all_reduce add %x : tensor<64xf32>
  %y = math.exp %sum : tensor<64xf32>
  return %y : tensor<64xf32>
}
}
