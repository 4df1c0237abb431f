// RUN: shoal-opt %s --split-input-file --verify-diagnostics --convert-shoal-to-nccl

// expected-error @below {{expected a replica count}}
module {}

// -----

module attributes {shoal.replicas = 2} {
  // expected-error @below {{expected one block that takes and returns tensors}}
  func.func @f(%x: f32) { return }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @f(%x: tensor<f32>) {
    // expected-error @below {{but got 'math.exp', which has no lowering}}
    %y = math.exp %x : tensor<f32>
    return
  }
}
