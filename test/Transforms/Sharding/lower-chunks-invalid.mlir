// RUN: shoal-opt %s --shoal-lower-chunks --verify-diagnostics

module attributes {shoal.replicas = 2} {
  shoal.chunk @a : tensor<4xf32> holds [tensor<4xf32>]
  func.func @order_is_checked_first() -> tensor<4xf32> {
    // expected-error @below {{expected @a to be gathered, but it is sharded}}
    %x = shoal.chunk_read @a[0] : tensor<4xf32>
    return %x : tensor<4xf32>
  }
}
