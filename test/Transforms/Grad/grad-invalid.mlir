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

// -----

func.func private @loss(%w: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  // expected-error @+1 {{but got 'scf.while'; use a counted loop, or use shoal.stop_gradient}}
  %y = scf.while (%x = %w) : (f32) -> f32 {
    %more = arith.cmpf ole, %x, %w : f32
    scf.condition(%more) %x : f32
  } do {
  ^bb0(%x: f32):
    %next = math.exp %x : f32
    scf.yield %next : f32
  }
  return %y : f32
}
func.func @main(%w: f32 {shoal.shared = #shoal.group<all>}) {
  %r:2 = shoal.grad @loss(%w) wrt [0] : (f32) -> (f32, f32)
  return
}

// -----

// With an unknown trip count, the backward pass replays the earlier iterations.
func.func private @loss(%w: tensor<f32>, %n: index {shoal.shared = #shoal.group<all>}) -> tensor<f32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-note @+1 {{this is run again}}
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %w) -> tensor<f32> {
    // expected-error @+1 {{expected work that the backward pass can repeat, but got a call of "noise"}}
    %noise = shoal.invoke "noise"() -> tensor<f32>
    %next = arith.mulf %x, %noise : tensor<f32>
    scf.yield %next : tensor<f32>
  }
  %sum = shoal.all_reduce add %y : tensor<f32>
  return %sum : tensor<f32>
}
func.func @main(%w: tensor<f32>, %n: index {shoal.shared = #shoal.group<all>}) {
  %r:2 = shoal.grad @loss(%w, %n) wrt [0] : (tensor<f32>, index) -> (tensor<f32>, tensor<f32>)
  return
}

// -----

!t = tensor<f32>
func.func private @identity(%dy: !t) -> !t {
  return %dy : !t
}
func.func private @loss(%a: !t, %b: !t) -> !t {
  %product = arith.mulf %a, %b : !t
  // expected-error @+1 {{expected the custom backward function to cover all that its values depend on}}
  %y = shoal.custom_grad %product : !t of(%a : !t) by @identity()
  %sum = shoal.all_reduce add %y : !t
  return %sum : !t
}
func.func @main(%a: !t, %b: !t) {
  %r:3 = shoal.grad @loss(%a, %b) wrt [0, 1] : (!t, !t) -> (!t, !t, !t)
  return
}

// -----

// Megatron's "g": an all-reduce forward, and the identity backward.
!t = tensor<f32>
func.func private @identity(%dy: !t) -> !t {
  return %dy : !t
}
func.func private @loss(%x: !t) -> !t {
  // expected-note @+1 {{its transpose is a shoal.all_reduce}}
  %sum = shoal.all_reduce add %x : !t
  // expected-error @+1 {{for input 0, as its forward pass has a shoal.all_reduce, but got one that does not}}
  %y = shoal.custom_grad %sum : !t of(%x : !t) by @identity()
  return %y : !t
}
func.func @main(%x: !t) {
  %r:2 = shoal.grad @loss(%x) wrt [0] : (!t) -> (!t, !t)
  return
}

// -----

// Megatron's "f": no exchange forward, and an all-reduce backward.
!t = tensor<f32>
func.func private @sum(%dy: !t) -> !t {
  // expected-error @+1 {{to return each replica's own share for input 0, but got a shoal.all_reduce of the cotangent}}
  %dx = shoal.all_reduce add %dy : !t
  return %dx : !t
}
func.func private @loss(%x: !t) -> !t {
  %negated = arith.negf %x : !t
  // expected-note @+1 {{the function is called here}}
  %y = shoal.custom_grad %negated : !t of(%x : !t) by @sum()
  %sum = shoal.all_reduce add %y : !t
  return %sum : !t
}
func.func @main(%x: !t) {
  %r:2 = shoal.grad @loss(%x) wrt [0] : (!t) -> (!t, !t)
  return
}

// -----

// The shares must be summed before each replica scales them in its own way.
!t = tensor<f32>
func.func private @scale_then_sum(%x: !t, %dy: !t) -> !t {
  %scaled = arith.mulf %dy, %x : !t
  %dx = shoal.all_reduce add %scaled : !t
  return %dx : !t
}
func.func private @loss(%x: !t) -> !t {
  %sum = shoal.all_reduce square_add %x : !t
  // expected-error @+1 {{but got one that first uses its own share as the whole}}
  %y = shoal.custom_grad %sum : !t of(%x : !t) by @scale_then_sum(%x : !t)
  return %y : !t
}
func.func @main(%x: !t) {
  %r:2 = shoal.grad @loss(%x) wrt [0] : (!t) -> (!t, !t)
  return
}

// -----

// The true transpose is accepted.
!t = tensor<f32>
func.func private @sum(%dy: !t) -> !t {
  %dx = shoal.all_reduce add %dy : !t
  return %dx : !t
}
func.func private @loss(%x: !t) -> !t {
  %sum = shoal.all_reduce add %x : !t
  %y = shoal.custom_grad %sum : !t of(%x : !t) by @sum()
  return %y : !t
}
func.func @main(%x: !t) {
  %r:2 = shoal.grad @loss(%x) wrt [0] : (!t) -> (!t, !t)
  return
}
