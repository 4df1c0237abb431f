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

// -----

module attributes {shoal.replicas = 2} {
  func.func @f(%x: tensor<2x2xf32>) -> tensor<2x4xf32> {
    // expected-error @below {{expected parts that lie one after another, but they interleave}}
    %y = tensor.concat dim(1) %x, %x : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x4xf32>
    return %y : tensor<2x4xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @below {{expected constant, positive strides}}
    %y = tensor.extract_slice %x[3] [4] [-1] : tensor<4xf32> to tensor<4xf32>
    return %y : tensor<4xf32>
  }
}

// -----

// shoal-legalize-kinds has not run.
module attributes {shoal.replicas = 2} {
  func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
    // expected-error @below {{but got the kind square_sum, which needs the extension 'square_sum'}}
    %y = shoal.all_reduce square_add %x : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}
