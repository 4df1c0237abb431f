// The derivatives of the tensor ops of kernel form. `@seed` makes its second
// argument the cotangent of a value, so that only the rule's own ops are left.
// RUN: shoal-opt %s --shoal-configure=replicas=1 --inline=default-pipeline= --shoal-grad --shoal-fold \
// RUN:   | FileCheck %s

!four = tensor<4xf32>
func.func private @given(%c: !four, %one: f32) -> !four {
  return %c : !four
}
func.func private @seed(%y: !four, %c: !four) -> f32 {
  %zero = arith.constant 0.0 : f32
  %loss = shoal.custom_grad %zero : f32 of(%y : !four) by @given(%c : !four)
  return %loss : f32
}

func.func private @collapse(%x: tensor<2x2xf32>, %c: !four) -> f32 {
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x2xf32> into !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @collapse_is_an_expansion(
// CHECK:         %[[D:.+]] = tensor.expand_shape %arg1 {{.*}} into tensor<2x2xf32>
// CHECK:         return %[[D]] :
func.func @collapse_is_an_expansion(%x: tensor<2x2xf32>, %c: !four) -> tensor<2x2xf32> {
  %loss, %dx = shoal.grad @collapse(%x, %c) wrt [0]
      : (tensor<2x2xf32>, !four) -> (f32, tensor<2x2xf32>)
  return %dx : tensor<2x2xf32>
}

func.func private @expand(%x: tensor<8xf32>, %c: !four) -> f32 {
  %matrix = tensor.expand_shape %x [[0, 1]] output_shape [2, 4] : tensor<8xf32> into tensor<2x4xf32>
  %y = tensor.extract_slice %matrix[1, 0] [1, 4] [1, 1] : tensor<2x4xf32> to !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @expansion_is_a_collapse(
// CHECK:         %[[D:.+]] = tensor.collapse_shape %{{.+}} : tensor<2x4xf32> into tensor<8xf32>
// CHECK:         return %[[D]] :
func.func @expansion_is_a_collapse(%x: tensor<8xf32>, %c: !four) -> tensor<8xf32> {
  %loss, %dx = shoal.grad @expand(%x, %c) wrt [0]
      : (tensor<8xf32>, !four) -> (f32, tensor<8xf32>)
  return %dx : tensor<8xf32>
}

func.func private @odd(%x: tensor<8xf32>, %c: !four) -> f32 {
  %y = tensor.extract_slice %x[1] [4] [2] : tensor<8xf32> to !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @slice_goes_among_zeros(
// CHECK:         arith.constant {{.*}}0.000000e+00
// CHECK:         %[[D:.+]] = tensor.insert_slice %arg1 into %{{.+}}[1] [4] [2]
// CHECK:         return %[[D]] :
func.func @slice_goes_among_zeros(%x: tensor<8xf32>, %c: !four) -> tensor<8xf32> {
  %loss, %dx = shoal.grad @odd(%x, %c) wrt [0]
      : (tensor<8xf32>, !four) -> (f32, tensor<8xf32>)
  return %dx : tensor<8xf32>
}

func.func private @halves(%x: tensor<8xf32>, %c: !four) -> f32 {
  %a = tensor.extract_slice %x[0] [4] [1] : tensor<8xf32> to !four
  %b = tensor.extract_slice %x[4] [4] [1] : tensor<8xf32> to !four
  %y = arith.addf %a, %b : !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @disjoint_slices_are_only_written(
// CHECK-NOT:     arith.addf
// CHECK-COUNT-2: tensor.insert_slice
// CHECK-NOT:     arith.addf
func.func @disjoint_slices_are_only_written(%x: tensor<8xf32>, %c: !four) -> tensor<8xf32> {
  %loss, %dx = shoal.grad @halves(%x, %c) wrt [0]
      : (tensor<8xf32>, !four) -> (f32, tensor<8xf32>)
  return %dx : tensor<8xf32>
}

func.func private @overlap(%x: tensor<8xf32>, %c: !four) -> f32 {
  %a = tensor.extract_slice %x[0] [4] [1] : tensor<8xf32> to !four
  %b = tensor.extract_slice %x[2] [4] [1] : tensor<8xf32> to !four
  %y = arith.addf %a, %b : !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @overlapping_slices_add(
// CHECK:         %[[FIRST:.+]] = tensor.insert_slice %{{.+}}[2] [4] [1]
// CHECK:         tensor.extract_slice %[[FIRST]][0] [4] [1]
// CHECK:         arith.addf
// CHECK:         %[[D:.+]] = tensor.insert_slice %{{.+}} into %[[FIRST]][0] [4] [1]
// CHECK:         return %[[D]] :
func.func @overlapping_slices_add(%x: tensor<8xf32>, %c: !four) -> tensor<8xf32> {
  %loss, %dx = shoal.grad @overlap(%x, %c) wrt [0]
      : (tensor<8xf32>, !four) -> (f32, tensor<8xf32>)
  return %dx : tensor<8xf32>
}

func.func private @insert_slice(%part: tensor<2xf32>, %x: !four, %c: !four) -> f32 {
  %y = tensor.insert_slice %part into %x[1] [2] [1] : tensor<2xf32> into !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @insertion_hides_what_it_overwrites(
// CHECK-DAG:     arith.constant {{.*}}0.000000e+00
// CHECK-DAG:     %[[PART:.+]] = tensor.extract_slice %arg2[1] [2] [1]
// CHECK-DAG:     %[[REST:.+]] = tensor.insert_slice %{{.+}} into %arg2[1] [2] [1]
// CHECK:         return %[[PART]], %[[REST]] :
func.func @insertion_hides_what_it_overwrites(%part: tensor<2xf32>, %x: !four, %c: !four) -> (tensor<2xf32>, !four) {
  %loss, %dpart, %dx = shoal.grad @insert_slice(%part, %x, %c) wrt [0, 1]
      : (tensor<2xf32>, !four, !four) -> (f32, tensor<2xf32>, !four)
  return %dpart, %dx : tensor<2xf32>, !four
}

func.func private @concat(%a: tensor<1xf32>, %b: tensor<3xf32>, %c: !four) -> f32 {
  %y = tensor.concat dim(0) %a, %b : (tensor<1xf32>, tensor<3xf32>) -> !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @concatenation_is_cut_apart(
// CHECK-DAG:     %[[A:.+]] = tensor.extract_slice %arg2[0] [1] [1]
// CHECK-DAG:     %[[B:.+]] = tensor.extract_slice %arg2[1] [3] [1]
// CHECK:         return %[[A]], %[[B]] :
func.func @concatenation_is_cut_apart(%a: tensor<1xf32>, %b: tensor<3xf32>, %c: !four) -> (tensor<1xf32>, tensor<3xf32>) {
  %loss, %da, %db = shoal.grad @concat(%a, %b, %c) wrt [0, 1]
      : (tensor<1xf32>, tensor<3xf32>, !four) -> (f32, tensor<1xf32>, tensor<3xf32>)
  return %da, %db : tensor<1xf32>, tensor<3xf32>
}

func.func private @insert(%element: f32, %x: !four, %c: !four) -> f32 {
  %c2 = arith.constant 2 : index
  %y = tensor.insert %element into %x[%c2] : !four
  %loss = call @seed(%y, %c) : (!four, !four) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @inserted_element_takes_its_place(
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0.000000e+00
// CHECK-DAG:     %[[ELEMENT:.+]] = tensor.extract %arg2[%c2]
// CHECK-DAG:     %[[REST:.+]] = tensor.insert %[[ZERO]] into %arg2[%c2]
// CHECK:         return %[[ELEMENT]], %[[REST]] :
func.func @inserted_element_takes_its_place(%element: f32, %x: !four, %c: !four) -> (f32, !four) {
  %loss, %delement, %dx = shoal.grad @insert(%element, %x, %c) wrt [0, 1]
      : (f32, !four, !four) -> (f32, f32, !four)
  return %delement, %dx : f32, !four
}

func.func private @element(%x: !four, %i: index) -> f32 {
  %y = tensor.extract %x[%i] : !four
  return %y : f32
}
// The forward pass clamps the index, so the backward pass must too.
// CHECK-LABEL: func.func @extracted_element_adds_where_it_was_read(
// CHECK:         tensor.extract %arg0[%[[CLAMPED:.+]]]
// CHECK:         %[[OLD:.+]] = tensor.extract %[[ZEROS:.+]][%[[CLAMPED]]]
// CHECK:         %[[NEW:.+]] = arith.addf %[[OLD]], %
// CHECK:         tensor.insert %[[NEW]] into %[[ZEROS]][%[[CLAMPED]]]
func.func @extracted_element_adds_where_it_was_read(%x: !four, %i: index) -> (f32, !four) {
  %loss, %dx = shoal.grad @element(%x, %i) wrt [0] : (!four, index) -> (f32, !four)
  return %loss, %dx : f32, !four
}
