// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure=replicas=4 --shoal-complete-signature | FileCheck %s

// CHECK-LABEL: func.func @scalars(%arg0: tensor<f32>) -> tensor<f32>
// CHECK-NEXT:    %[[X:.+]] = tensor.extract %arg0[]
// CHECK-NEXT:    tensor.from_elements %[[X]]
func.func @scalars(%x: f32) -> f32 {
  return %x : f32
}

// CHECK-LABEL: func.func @next_value_takes_the_layout
// CHECK-SAME:    -> (tensor<f32> {shoal.shared = #shoal.group<all>})
func.func @next_value_takes_the_layout(%w: tensor<f32> {shoal.next = 0, shoal.shared = #shoal.group<all>}) -> tensor<f32> {
  return %w : tensor<f32>
}

// CHECK-LABEL: func.func @another_spelling_is_the_same_layout
func.func @another_spelling_is_the_same_layout(%w: tensor<f32> {shoal.next = 0, shoal.shared = #shoal.group<all>})
    -> (tensor<f32> {shoal.shared = #shoal.group<consecutive 4>}) {
  return %w : tensor<f32>
}

// -----

// expected-error @below {{expected result 0 to have the layout of its state, argument 0, but got shoal.shared}}
func.func @f(%w: tensor<f32> {shoal.next = 0}) -> (tensor<f32> {shoal.shared = #shoal.group<all>}) {
  return %w : tensor<f32>
}

// -----

// expected-error @below {{expected result 0 to serve one argument, but it is the next value of arguments 0 and 1}}
func.func @f(%a: tensor<f32> {shoal.next = 0}, %b: tensor<f32> {shoal.next = 0}) -> tensor<f32> {
  return %a : tensor<f32>
}
