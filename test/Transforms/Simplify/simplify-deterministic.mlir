// RUN: shoal-opt %s --shoal-simplify=deterministic --verify-diagnostics | FileCheck %s

!v = tensor<64xf32>
!n = tensor<64xi32>

module attributes {shoal.replicas = 6, shoal.remarks, shoal.target = "h100"} {

// CHECK-LABEL:   func.func @floats_keep_their_order
// CHECK-COUNT-6: shoal.all_reduce
// CHECK:         scf.yield
func.func @floats_keep_their_order(%x: !v, %w: !v {shoal.shared = #shoal.group<all>},
    %n: index {shoal.shared = #shoal.group<all>}) -> (!v, !v, !v, !v) {
  // expected-remark@below {{declined local: --deterministic}}
  %copies = shoal.all_reduce add %w : !v
  %rows = shoal.all_reduce add %x over <consecutive 2> : !v
  // expected-remark@below {{declined merge: --deterministic}}
  %grid = shoal.all_reduce add %rows over <orthogonal 3> : !v
  %a = shoal.all_reduce mean %x : !v
  %b = shoal.all_reduce mean %x : !v
  // expected-remark@below {{declined sum: --deterministic}}
  %ab = arith.addf %a, %b : !v
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %total = scf.for %i = %zero to %n step %one iter_args(%old = %x) -> !v {
    // expected-remark@below {{declined hoist: --deterministic}}
    %sum = shoal.all_reduce add %x : !v
    %new = arith.addf %old, %sum : !v
    scf.yield %new : !v
  }
  return %copies, %grid, %ab, %total : !v, !v, !v, !v
}

// CHECK-LABEL: func.func @integers_have_none
// CHECK-NEXT:  shoal.all_reduce add %arg0 :
// CHECK-NEXT:  return
func.func @integers_have_none(%n: !n) -> !n {
  %rows = shoal.all_reduce add %n over <consecutive 2> : !n
  // expected-remark@below {{made merge}}
  %grid = shoal.all_reduce add %rows over <orthogonal 3> : !n
  return %grid : !n
}

}
