// What the pass does with `shoal.grad` and with the ops that steer it.
// RUN: shoal-opt %s --shoal-configure=replicas=1 --shoal-grad > %t
// RUN: not grep -E 'private|shoal\.(grad|recompute|custom_grad|stop_gradient|vary|assume_shared)' %t
// RUN: shoal-opt %t --shoal-fold | FileCheck %s

func.func private @cube(%x: f32) -> f32 {
  %square = arith.mulf %x, %x : f32
  %y = arith.mulf %square, %x : f32
  return %y : f32
}
// CHECK-LABEL: func.func @value_comes_before_gradient(
// CHECK-DAG:     %[[VALUE:.+]] = arith.constant 1.250000e+02
// CHECK-DAG:     %[[SLOPE:.+]] = arith.constant 7.500000e+01
// CHECK:         return %[[VALUE]], %[[SLOPE]] :
func.func @value_comes_before_gradient() -> (f32, f32) {
  %x = arith.constant 5.0 : f32
  %y, %d = shoal.grad @cube(%x) wrt [0] : (f32) -> (f32, f32)
  return %y, %d : f32, f32
}

func.func private @slope_of_cube(%x: f32) -> f32 {
  %y, %d = shoal.grad @cube(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}
// The second derivative of x^3 is 6x.
// CHECK-LABEL: func.func @gradients_nest(
// CHECK:         %[[D:.+]] = arith.constant 3.000000e+01
// CHECK:         return %[[D]] :
func.func @gradients_nest() -> f32 {
  %x = arith.constant 5.0 : f32
  %y, %d = shoal.grad @slope_of_cube(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

func.func private @product(%a: f32, %b: f32, %unused: f32) -> f32 {
  %y = arith.mulf %a, %b : f32
  return %y : f32
}
// CHECK-LABEL: func.func @one_value_for_two_arguments_is_two_variables(
// CHECK-NEXT:    return %arg0 :
func.func @one_value_for_two_arguments_is_two_variables(%x: f32) -> f32 {
  %y, %d = shoal.grad @product(%x, %x, %x) wrt [0] : (f32, f32, f32) -> (f32, f32)
  return %d : f32
}

// CHECK-LABEL: func.func @unused_argument_gets_zero(
// CHECK:         %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK:         return %[[ZERO]] :
func.func @unused_argument_gets_zero(%x: f32) -> f32 {
  %y, %d = shoal.grad @product(%x, %x, %x) wrt [2] : (f32, f32, f32) -> (f32, f32)
  return %d : f32
}

func.func private @times_itself_fixed(%x: f32) -> f32 {
  %fixed = shoal.stop_gradient %x : f32
  %y = arith.mulf %x, %fixed : f32
  return %y : f32
}
// The slope is x, not 2x.
// CHECK-LABEL: func.func @stopped_value_is_a_constant(
// CHECK-NEXT:    return %arg0 :
func.func @stopped_value_is_a_constant(%x: f32) -> f32 {
  %y, %d = shoal.grad @times_itself_fixed(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

func.func private @times_saved(%saved: f32, %dy: f32) -> f32 {
  %dx = arith.mulf %dy, %saved : f32
  return %dx : f32
}
func.func private @floor_with_a_slope(%x: f32, %slope: f32) -> f32 {
  %floor = math.floor %x : f32
  %y = shoal.custom_grad %floor : f32 of(%x : f32) by @times_saved(%slope : f32)
  return %y : f32
}
// CHECK-LABEL: func.func @custom_function_is_the_backward_pass(
// CHECK-NEXT:    %[[Y:.+]] = math.floor %arg0
// CHECK-NEXT:    return %[[Y]], %arg1 :
func.func @custom_function_is_the_backward_pass(%x: f32, %slope: f32) -> (f32, f32) {
  %y, %d = shoal.grad @floor_with_a_slope(%x, %slope) wrt [0] : (f32, f32) -> (f32, f32)
  return %y, %d : f32, f32
}

func.func private @behind_a_barrier(%x: tensor<f32>) -> tensor<f32> {
  %y = shoal.barrier %x : tensor<f32>
  return %y : tensor<f32>
}
// CHECK-LABEL: func.func @barrier_holds_the_cotangent_too(
// CHECK:         %[[Y:.+]] = shoal.barrier %arg0
// CHECK:         %[[D:.+]] = shoal.barrier
// CHECK:         return %[[Y]], %[[D]] :
func.func @barrier_holds_the_cotangent_too(%x: tensor<f32>) -> (tensor<f32>, tensor<f32>) {
  %y, %d = shoal.grad @behind_a_barrier(%x) wrt [0] : (tensor<f32>) -> (tensor<f32>, tensor<f32>)
  return %y, %d : tensor<f32>, tensor<f32>
}

// CHECK-LABEL: func.func @without_a_gradient_recompute_is_a_call(
// CHECK-NEXT:    %[[Y:.+]] = arith.mulf %arg0, %arg1
// CHECK-NEXT:    return %[[Y]] :
func.func @without_a_gradient_recompute_is_a_call(%a: f32, %b: f32) -> f32 {
  %y = shoal.recompute @product(%a, %b, %b) : (f32, f32, f32) -> f32
  return %y : f32
}

func.func private @beside_bits(%x: f32, %data: f32) -> f32 {
  %bits = arith.bitcast %data : f32 to i32
  %doubled = arith.addi %bits, %bits : i32
  %factor = arith.bitcast %doubled : i32 to f32
  %y = arith.mulf %x, %factor : f32
  return %y : f32
}
// CHECK-LABEL: func.func @op_off_the_path_needs_no_derivative(
// CHECK:         %[[FACTOR:.+]] = arith.bitcast %{{.+}} : i32 to f32
// CHECK-NEXT:    return %[[FACTOR]] :
func.func @op_off_the_path_needs_no_derivative(%x: f32, %data: f32) -> f32 {
  %y, %d = shoal.grad @beside_bits(%x, %data) wrt [0] : (f32, f32) -> (f32, f32)
  return %d : f32
}
