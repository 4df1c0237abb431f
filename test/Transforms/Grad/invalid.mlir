// RUN: shoal-opt %s --split-input-file --verify-diagnostics=only-expected --shoal-inline --shoal-configure=replicas=2 --shoal-grad

func.func private @loss(%w: f32) -> f32 {
  return %w : f32
}
func.func @main(%w: f32 {shoal.shared = #shoal.group<all>}) {
  // The callee does not annotate its argument, so each replica has its own.
  // expected-error @+1 {{expected a loss that is equal on all replicas, but it may differ; reduce it}}
  %r:2 = shoal.grad @loss(%w) wrt [0] : (f32) -> (f32, f32)
  return
}

// -----

func.func private @loss(%w: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  return %w : f32
}
func.func @main(%w: f32) {
  // expected-error @+1 {{expected operand 0 to be equal within #shoal.group<all>, as its argument is annotated}}
  %r:2 = shoal.grad @loss(%w) wrt [0] : (f32) -> (f32, f32)
  return
}

// -----

func.func private @loss(%w: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  %mask = arith.constant 0x7fffffff : i32
  %bits = arith.bitcast %w : f32 to i32
  %low = arith.andi %bits, %mask : i32
  // expected-error @+1 {{expected an op with a derivative between an argument and the loss, but got 'arith.bitcast'}}
  %abs = arith.bitcast %low : i32 to f32
  return %abs : f32
}
func.func @main(%w: f32 {shoal.shared = #shoal.group<all>}) {
  %r:2 = shoal.grad @loss(%w) wrt [0] : (f32) -> (f32, f32)
  return
}

// -----

func.func private @external(tensor<f32>) -> tensor<f32>
func.func private @loss(%w: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{but got 'shoal.invoke'; use shoal.stop_gradient or a custom backward function}}
  %y = func.call @external(%w) : (tensor<f32>) -> tensor<f32>
  %sum = shoal.all_reduce add %y : tensor<f32>
  return %sum : tensor<f32>
}
func.func @main(%w: tensor<f32>) {
  %r:2 = shoal.grad @loss(%w) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func private @noise() -> tensor<f32>
func.func private @layer(%w: tensor<f32>) -> tensor<f32> {
  // expected-error @+1 {{expected work that the backward pass can repeat, but got a call of "noise"}}
  %noise = func.call @noise() : () -> tensor<f32>
  %y = arith.mulf %w, %noise : tensor<f32>
  return %y : tensor<f32>
}
func.func private @loss(%w: tensor<f32>) -> tensor<f32> {
  %y = shoal.recompute @layer(%w) : (tensor<f32>) -> tensor<f32>
  %sum = shoal.all_reduce add %y : tensor<f32>
  return %sum : tensor<f32>
}
func.func @main(%w: tensor<f32>) {
  %r:2 = shoal.grad @loss(%w) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

func.func @main(%w: f32) -> f32 {
  // expected-error @+1 {{expected no recursion, but @main is called while it runs}}
  %r:2 = shoal.grad @main(%w) wrt [0] : (f32) -> (f32, f32)
  return %r#1 : f32
}
