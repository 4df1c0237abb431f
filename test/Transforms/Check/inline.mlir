// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-inline | FileCheck %s

// CHECK-NOT:   func.func
// CHECK-LABEL: func.func @main
// CHECK-NEXT:    %[[ONCE:.+]] = shoal.all_reduce add %arg0
// CHECK-NEXT:    %[[TWICE:.+]] = shoal.all_reduce add %[[ONCE]]
// CHECK-NEXT:    return %[[TWICE]]
// CHECK-NOT:   func.func
func.func @sum(%x: tensor<f32>) -> tensor<f32> {
  %y = shoal.all_reduce add %x : tensor<f32>
  return %y : tensor<f32>
}
func.func @twice(%x: tensor<f32>) -> tensor<f32> {
  %y = call @sum(%x) : (tensor<f32>) -> tensor<f32>
  %z = call @sum(%y) : (tensor<f32>) -> tensor<f32>
  return %z : tensor<f32>
}
func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %y = call @twice(%x) : (tensor<f32>) -> tensor<f32>
  return %y : tensor<f32>
}

// -----

// expected-error @below {{expected a function @main with a body, but got @train; the option 'entry' chooses another}}
module {
  func.func @train() { return }
}

// -----

func.func @again() {
  // expected-error @below {{expected no recursion, but @again is called while it runs}}
  call @again() : () -> ()
  return
}
func.func @main() {
  call @again() : () -> ()
  return
}

// -----

// expected-error @below {{expected one block, with scf for control flow, but got 2 blocks}}
func.func @main() {
  cf.br ^end
^end:
  return
}

// -----

func.func private @other()
func.func @main() {
  // expected-error @below {{'func.constant' op expected only calls to name a function}}
  %address = func.constant @other : () -> ()
  return
}
