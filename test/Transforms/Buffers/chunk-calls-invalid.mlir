// RUN: shoal-opt %s --verify-diagnostics --shoal-chunk-calls=chunk-bytes=64

module attributes {shoal.replicas = 2} {
nccl.communicator @c over <all>
func.func @f(%x: memref<64xf32>) {
  // expected-error @below {{expected a blocking call}}
  %request = nccl.all_reduce async sum %x into %x count 64 on @c : memref<64xf32>, memref<64xf32>
  nccl.wait %request
  return
}
}
