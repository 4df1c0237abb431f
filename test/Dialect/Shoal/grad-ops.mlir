// RUN: shoal-opt %s --split-input-file --verify-diagnostics | shoal-opt --split-input-file | FileCheck %s

func.func private @loss(%w: tensor<5xf32>, %x: f32) -> f32 {
  return %x : f32
}

// CHECK-LABEL: func.func @round_trip
func.func @round_trip(%w: tensor<5xf32>, %x: f32) {
  // CHECK: shoal.grad @loss(%{{.+}}, %{{.+}}) wrt [1, 0] : (tensor<5xf32>, f32) -> (f32, f32, tensor<5xf32>)
  %l, %dx, %dw = shoal.grad @loss(%w, %x) wrt [1, 0] : (tensor<5xf32>, f32) -> (f32, f32, tensor<5xf32>)
  // CHECK: shoal.recompute @loss(%{{.+}}, %{{.+}}) : (tensor<5xf32>, f32) -> f32
  %y = shoal.recompute @loss(%w, %x) : (tensor<5xf32>, f32) -> f32
  // CHECK: shoal.custom_grad %{{.+}} : f32 of(%{{.+}} : f32) by @loss(%{{.+}} : tensor<5xf32>)
  %z = shoal.custom_grad %y : f32 of(%x : f32) by @loss(%w : tensor<5xf32>)
  // CHECK: shoal.stop_gradient %{{.+}} : f32
  %fixed = shoal.stop_gradient %z : f32
  return
}

// -----

func.func private @external(f32) -> f32
func.func @no_body(%x: f32) {
  // expected-error @+1 {{expected a function with a body, but got @external}}
  %y = shoal.recompute @external(%x) : (f32) -> f32
  return
}

// -----

func.func @other_type(%x: f32) {
  // expected-error @+1 {{expected @other_type to have the type '(f32) -> f32', but got '(f32) -> ()'}}
  %y = shoal.custom_grad %x : f32 of(%x : f32) by @other_type()
  return
}

// -----

func.func @custom_integer(%x: i32) {
  // expected-error @+1 {{expected floats or complex numbers, but got 'i32'}}
  %y = shoal.custom_grad %x : i32 of() by @custom_integer()
  return
}

// -----

func.func @no_loss(%x: f32) {
  // expected-error @+1 {{expected the callee's results and then 1 gradients, but got 1 results}}
  %y = shoal.grad @no_loss(%x) wrt [0] : (f32) -> f32
  return
}

// -----

func.func @vector_loss(%x: f32) {
  // expected-error @+1 {{expected a float scalar to differentiate, but got 'tensor<2xf32>'; reduce it first}}
  %y:2 = shoal.grad @vector_loss(%x) wrt [0] : (f32) -> (tensor<2xf32>, f32)
  return
}

// -----

func.func @repeated(%x: f32) {
  // expected-error @+1 {{expected distinct argument numbers below 1 after wrt, but got 0}}
  %y:3 = shoal.grad @repeated(%x) wrt [0, 0] : (f32) -> (f32, f32, f32)
  return
}

// -----

func.func @integer(%x: i32) {
  // expected-error @+1 {{expected argument 0 to hold floats or complex numbers, but got 'i32'}}
  %y:2 = shoal.grad @integer(%x) wrt [0] : (i32) -> (f32, i32)
  return
}

// -----

func.func @wider(%x: f32) {
  // expected-error @+1 {{expected the gradient of argument 0 to be 'f32', but got 'f64'}}
  %y:2 = shoal.grad @wider(%x) wrt [0] : (f32) -> (f32, f64)
  return
}
