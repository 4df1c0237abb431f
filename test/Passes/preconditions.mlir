// Passes on tensors name the first thing that they cannot take.
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure=replicas=2 --shoal-complete-signature
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-widen-accumulators
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-keep-scalars-on-device
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-fuse
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-order
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure=replicas=2 --shoal-simplify
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure=replicas=2 --shoal-shard-state
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure=replicas=2 --convert-shoal-to-nccl

func.func private @external()
func.func @call() {
  // expected-error @below {{'func.call' op is still a call; run shoal-inline and shoal-grad first}}
  call @external() : () -> ()
  return
}

// -----

func.func private @loss(%x: tensor<f32>) -> tensor<f32> {
  return %x : tensor<f32>
}
func.func @gradient_op(%x: tensor<f32>) {
  // expected-error @below {{'shoal.recompute' op is still a call}}
  %y = shoal.recompute @loss(%x) : (tensor<f32>) -> tensor<f32>
  return
}

// -----

func.func @two_blocks() {
  // expected-error @below {{expected one block that returns, with scf for control flow}}
  cf.br ^last
^last:
  return
}

// -----

// expected-error @below {{expected a static shape, but got 'tensor<?xf32>'}}
func.func @dynamic_shape(%x: tensor<?xf32>) {
  return
}

// -----

func.func @buffer() {
  // expected-error @below {{or a scalar that tensors can hold, but got 'memref<2xf32>'}}
  %buffer = memref.alloc() : memref<2xf32>
  return
}

// -----

// expected-error @below {{expected signless integers, but got 'tensor<2xui8>'; run shoal-legalize-input first}}
func.func @unsigned(%x: tensor<2xui8>) {
  return
}
