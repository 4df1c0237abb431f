// RUN: shoal-opt %s --shoal-search --verify-diagnostics

// expected-error @below {{expected a lowered module to hold one function, with a body}}
module attributes {shoal.replicas = 2, shoal.stage = "fuse"} {
  func.func private @main(tensor<4xf32>) -> tensor<4xf32>
}
