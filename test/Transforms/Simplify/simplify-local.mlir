// RUN: shoal-opt %s --shoal-simplify --verify-diagnostics | FileCheck %s

!v = tensor<6xf32>
#all = #shoal.group<all>

module attributes {shoal.replicas = 6, shoal.remarks} {

// CHECK-LABEL: func.func @reductions
// CHECK-SAME:  (%[[W:[^:]+]]:
// CHECK-NOT:   shoal.all_reduce
// CHECK:       arith.constant 6 : i64
// CHECK:       arith.mulf
// CHECK:       arith.trunci
// CHECK:       arith.divsi
// CHECK-NOT:   shoal.all_reduce
// CHECK:       return %[[W]], %[[W]], %
func.func @reductions(%w: !v {shoal.shared = #all}, %n: tensor<6xi8> {shoal.shared = #all})
    -> (!v, !v, !v, tensor<6xi8>) {
  // expected-remark@below {{made local: all members of a group hold the same operand}}
  %max = shoal.all_reduce max %w : !v
  // expected-remark@below {{made local}}
  %mean = shoal.all_reduce mean %w : !v
  // expected-remark@below {{made local}}
  %sum = shoal.all_reduce add %w : !v
  // expected-remark@below {{made local}}
  %wrapped = shoal.all_reduce mean %n : tensor<6xi8>
  return %max, %mean, %sum, %wrapped : !v, !v, !v, tensor<6xi8>
}

// CHECK-LABEL: func.func @alone_or_empty
// CHECK-NOT:   shoal.all_
// CHECK:       arith.mulf %[[X:.+]], %[[X]]
// CHECK-NOT:   shoal.all_
func.func @alone_or_empty(%x: !v, %none: tensor<0xf32>) -> (!v, tensor<0xf32>) {
  // expected-remark@below {{made local}}
  %squares = shoal.all_reduce square_add %x over <none> : !v
  // expected-remark@below {{made local: the tensor is empty}}
  %nothing = shoal.all_gather %none : tensor<0xf32> -> tensor<0xf32>
  return %squares, %nothing : !v, tensor<0xf32>
}

// CHECK-LABEL: func.func @moves
// CHECK-NOT:   shoal.{{all_|broadcast|permute|reduce}}
func.func @moves(%w: !v {shoal.shared = #all}) -> (!v, !v, !v, !v, tensor<35xf32>, tensor<1xf32>) {
  %one = arith.constant 1 : index
  // expected-remark@below {{made local}}
  %a = shoal.broadcast %w root %one : !v
  // expected-remark@below {{made local}}
  %b = shoal.reduce add %w root %one : !v
  // expected-remark@below {{made local}}
  %c = shoal.permute %w pairs [[0, 1]] : !v
  // expected-remark@below {{made local}}
  %d = shoal.all_to_all %w split 0 concat 0 : !v -> !v
  // expected-remark@below {{made local}}
  %e = shoal.all_gather %w : !v -> tensor<35xf32>
  // expected-remark@below {{made local}}
  %f = shoal.reduce_scatter add %w : !v -> tensor<1xf32>
  return %a, %b, %c, %d, %e, %f : !v, !v, !v, !v, tensor<35xf32>, tensor<1xf32>
}

// CHECK-LABEL:   func.func @declined
// CHECK:         shoal.broadcast
// CHECK-COUNT-4: shoal.all_reduce
// CHECK:         shoal.permute
func.func @declined(%w: !v {shoal.shared = #all}, %root: index {shoal.shared = #all},
    %pair: !v {shoal.shared = #shoal.group<consecutive 2>}) -> (!v, !v, !v, !v, !v) {
  // expected-remark@below {{declined local: the call must check that its root is in range}}
  %a = shoal.broadcast %w root %root : !v
  // expected-remark@below {{declined local: the groups differ in size}}
  %b = shoal.all_reduce mul %w over <[[0, 1], [2, 3, 4, 5]]> : !v
  %unequal = shoal.all_reduce max %pair : !v
  %columns = shoal.all_reduce add %pair over <orthogonal 3> : !v
  // expected-remark@+2 {{declined local: separate groups may have rounded the operand differently}}
  // expected-remark@below {{declined merge: the two kinds do not make one}}
  %c = shoal.all_reduce max %columns : !v
  // expected-remark@below {{declined local: its zeros would no longer be provably equal}}
  %d = shoal.permute %pair pairs [[0, 1]] over <consecutive 2> : !v
  return %a, %b, %unequal, %c, %d : !v, !v, !v, !v, !v
}

}
