// RUN: shoal-opt %s --shoal-test-claims --verify-diagnostics | FileCheck %s

module attributes {shoal.replicas = 6} {

// CHECK-LABEL: func.func @claim
// CHECK:       shoal.broadcast {{.*}} over <consecutive 3>
// CHECK:       arith.cmpi eq, {{.*}} : i32
// CHECK:       scf.if
// CHECK-NEXT:  shoal.invoke "shoal.false_claim"()
func.func @claim(%x: tensor<2x3xf32>) {
  %same = shoal.assume_shared %x over <consecutive 3> : tensor<2x3xf32>
  return
}

// CHECK-LABEL: func.func @proved
// CHECK-NOT:   shoal.broadcast
func.func @proved(%x: f32 {shoal.shared = #shoal.group<all>}) {
  %same = shoal.assume_shared %x : f32
  return
}

// CHECK-LABEL: func.func @not_all_arrive
// CHECK:       shoal.broadcast {{.*}} over <consecutive 2>
func.func @not_all_arrive(%x: f32, %pair: i1 {shoal.shared = #shoal.group<consecutive 2>}) {
  scf.if %pair {
    // expected-warning@below {{this claim is tested only within <consecutive 2>, since the members of <all> may not reach it together}}
    %same = shoal.assume_shared %x : f32
  }
  return
}

}
