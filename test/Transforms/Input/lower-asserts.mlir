// RUN: shoal-opt %s --shoal-lower-asserts --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=cf.assert

// CHECK-LABEL: func.func @true_assert_goes
// CHECK-NOT:   shoal.invoke
func.func @true_assert_goes() {
  %true = arith.constant true
  cf.assert %true, "never"
  return
}

// CHECK-LABEL: func.func @false_assert_in_a_branch
// CHECK:       scf.if %arg0
// CHECK:       shoal.invoke "shoal.false_claim"() {message = "unreachable"}
func.func @false_assert_in_a_branch(%taken: i1) {
  %false = arith.constant false
  scf.if %taken {
    cf.assert %false, "unreachable"
  }
  return
}

// CHECK-LABEL: func.func @kernel_is_checked_along_one_loop
// CHECK:       %[[EACH:.+]] = linalg.generic {{.*}} ins(%arg0 : tensor<4xi1>) outs(%{{.+}} : tensor<4x1xi1>)
// CHECK:       linalg.reduce ins(%[[EACH]]
// CHECK:       shoal.invoke "shoal.false_claim"() {message = "bad row"}
// CHECK:       linalg.generic {{.*}} outs(%arg1
func.func @kernel_is_checked_along_one_loop(%good: tensor<4xi1>, %x: tensor<4x8xf32>) -> tensor<4x8xf32> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%good : tensor<4xi1>) outs(%x : tensor<4x8xf32>) {
  ^bb0(%ok: i1, %old: f32):
    cf.assert %ok, "bad row"
    %new = arith.negf %old : f32
    linalg.yield %new : f32
  } -> tensor<4x8xf32>
  return %y : tensor<4x8xf32>
}

// CHECK-LABEL: func.func @running_total_is_checked_in_place
// CHECK-NEXT:  linalg.generic
// CHECK:       shoal.invoke
// CHECK:       linalg.yield
func.func @running_total_is_checked_in_place(%x: tensor<4xi1>, %start: tensor<i1>) -> tensor<i1> {
  %y = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
                       iterator_types = ["reduction"]}
      ins(%x : tensor<4xi1>) outs(%start : tensor<i1>) {
  ^bb0(%term: i1, %total: i1):
    cf.assert %total, "odd"
    %next = arith.xori %term, %total : i1
    linalg.yield %next : i1
  } -> tensor<i1>
  return %y : tensor<i1>
}

// -----

func.func @sure_to_fail() {
  %false = arith.constant false
  // expected-error @below {{assertion always fails: sizes must agree}}
  cf.assert %false, "sizes must agree"
  return
}
