// The derivative of a kernel is a kernel for each thing that it reads. `@seed`
// makes its second argument the cotangent of a value.
// RUN: shoal-opt %s --shoal-configure=replicas=1 --inline=default-pipeline= --shoal-grad --shoal-fold \
// RUN:   --mlir-print-local-scope | FileCheck %s

!y = tensor<2x3xf32>
func.func private @given(%c: !y, %one: f32) -> !y {
  return %c : !y
}
func.func private @seed(%y: !y, %c: !y) -> f32 {
  %zero = arith.constant 0.0 : f32
  %loss = shoal.custom_grad %zero : f32 of(%y : !y) by @given(%c : !y)
  return %loss : f32
}

func.func private @exp(%x: !y, %c: !y) -> f32 {
  %y = math.exp %x : !y
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @stored_result_is_not_computed_again(
// CHECK:         %[[Y:.+]] = linalg.generic
// CHECK:           math.exp
// CHECK:         linalg.generic {{.*}} ins(%arg1, %[[Y]] :
// CHECK-NOT:       math.exp
// CHECK:           arith.mulf
func.func @stored_result_is_not_computed_again(%x: !y, %c: !y) -> !y {
  %loss, %d = shoal.grad @exp(%x, %c) wrt [0] : (!y, !y) -> (f32, !y)
  return %d : !y
}

!a = tensor<2x5xf32>
!b = tensor<5x3xf32>
func.func private @matmul(%a: !a, %b: !b, %start: !y, %c: !y) -> f32 {
  %y = linalg.matmul ins(%a, %b : !a, !b) outs(%start : !y) -> !y
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// dA[i, k] is the sum over j of C[i, j] B[k, j].
// CHECK-LABEL: func.func @left_factor_is_a_product_with_the_transpose(
// CHECK:         [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1)>]
// CHECK-SAME:    ["parallel", "parallel", "reduction"]} ins(%arg3, %arg1 :
// CHECK-NOT:     linalg.generic
func.func @left_factor_is_a_product_with_the_transpose(%a: !a, %b: !b, %start: !y, %c: !y) -> !a {
  %loss, %d = shoal.grad @matmul(%a, %b, %start, %c) wrt [0] : (!a, !b, !y, !y) -> (f32, !a)
  return %d : !a
}

// dB[k, j] is the sum over i of C[i, j] A[i, k].
// CHECK-LABEL: func.func @right_factor_is_a_product_with_the_transpose(
// CHECK:         [affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d0, d1)>]
// CHECK-SAME:    ["parallel", "parallel", "reduction"]} ins(%arg3, %arg0 :
// CHECK-NOT:     linalg.generic
func.func @right_factor_is_a_product_with_the_transpose(%a: !a, %b: !b, %start: !y, %c: !y) -> !b {
  %loss, %d = shoal.grad @matmul(%a, %b, %start, %c) wrt [1] : (!a, !b, !y, !y) -> (f32, !b)
  return %d : !b
}

// CHECK-LABEL: func.func @start_of_a_sum_gets_the_cotangent(
// CHECK-NEXT:    return %arg3 :
func.func @start_of_a_sum_gets_the_cotangent(%a: !a, %b: !b, %start: !y, %c: !y) -> !y {
  %loss, %d = shoal.grad @matmul(%a, %b, %start, %c) wrt [2] : (!a, !b, !y, !y) -> (f32, !y)
  return %d : !y
}

!bt = tensor<3x5xf32>
func.func private @matmul_transposed(%a: !a, %bt: !bt, %c: !y) -> f32 {
  %empty = tensor.empty() : !b
  %b = linalg.transpose ins(%bt : !bt) outs(%empty : !b) permutation = [1, 0]
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.matmul ins(%a, %b : !a, !b) outs(%zeros : !y) -> !y
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @transposed_factor_needs_no_transpose(
// CHECK-NOT:     tensor<5x3xf32>
// CHECK:         %[[D:.+]] = linalg.generic {{.*}} ins(%arg2, %arg0 : {{.*}} : tensor<3x5xf32>)
// CHECK:         return %[[D]] :
func.func @transposed_factor_needs_no_transpose(%a: !a, %bt: !bt, %c: !y) -> !bt {
  %loss, %d = shoal.grad @matmul_transposed(%a, %bt, %c) wrt [1] : (!a, !bt, !y) -> (f32, !bt)
  return %d : !bt
}

func.func private @bias(%row: tensor<3xf32>, %c: !y) -> f32 {
  %empty = tensor.empty() : !y
  %y = linalg.broadcast ins(%row : tensor<3xf32>) outs(%empty : !y) dimensions = [0]
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @broadcast_is_a_sum(
// CHECK:         [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0)>]
// CHECK-SAME:    ["parallel", "reduction"]} ins(%arg1 :
// CHECK:           arith.addf
func.func @broadcast_is_a_sum(%row: tensor<3xf32>, %c: !y) -> tensor<3xf32> {
  %loss, %d = shoal.grad @bias(%row, %c) wrt [0] : (tensor<3xf32>, !y) -> (f32, tensor<3xf32>)
  return %d : tensor<3xf32>
}

func.func private @splat(%scalar: f32, %c: !y) -> f32 {
  %y = tensor.splat %scalar : !y
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @captured_scalar_sums_over_all_loops(
// CHECK:         %[[SUM:.+]] = linalg.generic {{.*}} ["reduction", "reduction"]} ins(%arg1 :
// CHECK:         %[[D:.+]] = tensor.extract %[[SUM]][]
// CHECK:         return %[[D]] :
func.func @captured_scalar_sums_over_all_loops(%scalar: f32, %c: !y) -> f32 {
  %loss, %d = shoal.grad @splat(%scalar, %c) wrt [0] : (f32, !y) -> (f32, f32)
  return %d : f32
}

!x = tensor<2x3x4xf32>
func.func private @sum(%x: !x, %c: !y) -> f32 {
  %zeros = arith.constant dense<0.0> : !y
  %y = linalg.reduce { arith.addf } ins(%x : !x) outs(%zeros : !y) dimensions = [2]
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @sum_is_a_broadcast(
// CHECK:         [affine_map<(d0, d1, d2) -> (d0, d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>]
// CHECK-SAME:    ins(%arg1 :
// CHECK-NEXT:    ^bb0(%[[ELEMENT:.+]]: f32, %{{.+}}: f32)
// CHECK-NEXT:      linalg.yield %[[ELEMENT]]
func.func @sum_is_a_broadcast(%x: !x, %c: !y) -> !x {
  %loss, %d = shoal.grad @sum(%x, %c) wrt [0] : (!x, !y) -> (f32, !x)
  return %d : !x
}

func.func private @maximum(%x: !x, %start: !y, %c: !y) -> f32 {
  %y = linalg.reduce { arith.maximumf } ins(%x : !x) outs(%start : !y) dimensions = [2]
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// CHECK-LABEL: func.func @maximum_is_shared_among_ties(
// CHECK:         %[[MAX:.+]] = linalg.generic
// CHECK:           arith.maximumf
// CHECK:         %[[TIES:.+]] = linalg.generic {{.*}} "reduction"]} ins(%arg0, %[[MAX]] :
// CHECK:           arith.cmpf oeq
// CHECK:         %[[SHARE:.+]] = linalg.generic {{.*}} ins(%arg2, %[[TIES]] :
// CHECK:           arith.divf
// CHECK:         linalg.generic {{.*}} ins(%arg0, %[[MAX]], %[[SHARE]] :
// CHECK:           arith.select
func.func @maximum_is_shared_among_ties(%x: !x, %start: !y, %c: !y) -> !x {
  %loss, %d = shoal.grad @maximum(%x, %start, %c) wrt [0] : (!x, !y, !y) -> (f32, !x)
  return %d : !x
}

func.func private @product(%x: !x, %start: !y, %c: !y) -> f32 {
  %y = linalg.reduce { arith.mulf } ins(%x : !x) outs(%start : !y) dimensions = [2]
  %loss = call @seed(%y, %c) : (!y, !y) -> f32
  return %loss : f32
}
// Dividing the product by a factor would fail at a zero.
// CHECK-LABEL: func.func @other_reductions_are_differentiated_as_loops(
// CHECK-NOT:     arith.divf
// CHECK:         scf.for
// CHECK-NOT:     arith.divf
// CHECK:         return
func.func @other_reductions_are_differentiated_as_loops(%x: !x, %start: !y, %c: !y) -> !x {
  %loss, %d = shoal.grad @product(%x, %start, %c) wrt [0] : (!x, !y, !y) -> (f32, !x)
  return %d : !x
}
