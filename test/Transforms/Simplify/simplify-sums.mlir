// RUN: shoal-opt %s --shoal-simplify --verify-diagnostics | FileCheck %s

!v = tensor<64xf32>
!n = tensor<64xi32>

module attributes {shoal.replicas = 12, shoal.remarks, shoal.target = "h100"} {

// CHECK-LABEL: func.func @merge
// CHECK-NEXT:  %[[SUM:.+]] = shoal.all_reduce square_add %arg0 over <consecutive 4>
// CHECK-NEXT:  return %[[SUM]]
func.func @merge(%x: !v) -> !v {
  %rows = shoal.all_reduce square_add %x over <consecutive 2> : !v
  // expected-remark@below {{made merge: one all_reduce takes}}
  %grid = shoal.all_reduce add %rows over <stride 2, size 2> : !v
  return %grid : !v
}

// CHECK-LABEL:   func.func @no_merge
// CHECK-COUNT-8: shoal.all_reduce
func.func @no_merge(%x: !v, %n: !n) -> (!v, !n, !v, !v, !v) {
  %a = shoal.all_reduce square_add %x over <consecutive 3> : !v
  // expected-remark@below {{declined merge: the two kinds do not make one}}
  %b = shoal.all_reduce square_add %a over <orthogonal 4> : !v
  %c = shoal.all_reduce mean %n over <consecutive 3> : !n
  // expected-remark@below {{declined merge: an integer mean rounds each time}}
  %d = shoal.all_reduce mean %c over <orthogonal 4> : !n
  %e = shoal.all_reduce add %x over <consecutive 3> : !v
  // expected-remark@below {{declined merge: the groups are not the rows and columns of a grid}}
  %f = shoal.all_reduce add %e over <consecutive 4> : !v
  %g = shoal.all_reduce max %x over <consecutive 3> : !v
  // expected-remark@below {{declined merge: the reduction has other uses}}
  %h = shoal.all_reduce max %g over <orthogonal 4> : !v
  return %b, %d, %f, %g, %h : !v, !n, !v, !v, !v
}

// CHECK-LABEL: func.func @sum
// CHECK-NOT:   shoal.all_reduce
// CHECK:       arith.addf
// CHECK-NOT:   shoal.all_reduce
// CHECK:       arith.subf
// CHECK:       %[[SUM:.+]] = shoal.all_reduce mean
// CHECK-NEXT:  return %[[SUM]]
func.func @sum(%x: !v, %y: !v, %z: !v) -> !v {
  %a = shoal.all_reduce mean %x : !v
  %b = shoal.all_reduce mean %y : !v
  %c = shoal.all_reduce mean %z : !v
  // expected-remark@below {{made sum: one reduction takes}}
  %ab = linalg.add ins(%a, %b : !v, !v) outs(%a : !v) -> !v
  // expected-remark@below {{made sum}}
  %abc = arith.subf %ab, %c : !v
  return %abc : !v
}

// CHECK-LABEL:   func.func @no_sum
// CHECK-COUNT-8: shoal.all_reduce
func.func @no_sum(%x: !v, %y: !v, %m: !n, %n: !n) -> (!v, !n, !v, !v, !v) {
  %a = shoal.all_reduce square_add %x : !v
  %b = shoal.all_reduce square_add %y : !v
  // expected-remark@below {{declined sum: only add and mean are linear}}
  %ab = arith.addf %a, %b : !v
  %c = shoal.all_reduce mean %m : !n
  %d = shoal.all_reduce mean %n : !n
  // expected-remark@below {{declined sum: an integer mean rounds each time}}
  %cd = arith.addi %c, %d : !n
  %e = shoal.all_reduce add %x : !v
  %f = shoal.all_reduce add %y over <consecutive 2> : !v
  // expected-remark@below {{declined sum: the two reductions are not alike}}
  %ef = arith.addf %e, %f : !v
  %g = shoal.all_reduce mean %x : !v
  %h = shoal.all_reduce mean %y : !v
  // expected-remark@below {{declined sum: the reduction has other uses}}
  %gh = arith.addf %g, %h : !v
  return %ab, %cd, %ef, %gh, %h : !v, !n, !v, !v, !v
}

// The start is added once, not once for each member.
// CHECK-LABEL: func.func @running_total
// CHECK:       %[[SCALED:.+]] = arith.mulf %arg3, %arg1
// CHECK:       linalg.{{.*}} ins(%[[SCALED]], %arg2
// CHECK:       arith.subf
// CHECK:       %[[SUM:.+]] = shoal.all_reduce add
// CHECK-NEXT:  %[[TOTAL:.+]] = arith.subf %arg0, %[[SUM]]
// CHECK-NEXT:  return %[[TOTAL]]
func.func @running_total(%t: !v, %x: !v, %y: !v, %c: !v {shoal.shared = #shoal.group<all>}) -> !v {
  %a = shoal.all_reduce add %x : !v
  %scaled = arith.mulf %c, %a : !v
  %less = arith.subf %t, %scaled : !v
  %b = shoal.all_reduce add %y : !v
  // expected-remark @+1 {{made sum}}
  %total = arith.addf %b, %less : !v
  return %total : !v
}

// CHECK-LABEL:   func.func @no_running_total
// CHECK-COUNT-4: shoal.all_reduce
func.func @no_running_total(%t: !v, %x: !v, %y: !v, %c: !v) -> (!v, !v, !v) {
  %a = shoal.all_reduce add %x : !v
  %scaled = arith.mulf %c, %a : !v
  %b = shoal.all_reduce add %y : !v
  // expected-remark @+1 {{declined sum: a factor may differ within the group}}
  %0 = arith.addf %scaled, %b : !v
  %d = shoal.all_reduce add %t : !v
  %read = arith.addf %t, %d : !v
  %e = shoal.all_reduce add %c : !v
  %1 = arith.addf %read, %e : !v
  return %0, %1, %read : !v, !v, !v
}

// CHECK-LABEL: func.func @hoist
// CHECK:       arith.constant -0.0
// CHECK:       %[[OWN:.+]] = scf.for
// CHECK-NOT:   shoal.all_reduce
// CHECK:       scf.yield
// CHECK:       %[[SUM:.+]] = shoal.all_reduce add %[[OWN]]
// CHECK:       ins(%arg0, %[[SUM]] :
func.func @hoist(%start: !v, %x: !v, %n: index {shoal.shared = #shoal.group<all>},
                 %rate: !v {shoal.shared = #shoal.group<all>}) -> !v {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %total = scf.for %i = %zero to %n step %one iter_args(%old = %start) -> !v {
    // expected-remark@below {{made hoist}}
    %sum = shoal.all_reduce add %x : !v
    %scaled = arith.mulf %rate, %sum : !v
    %new = arith.subf %old, %scaled : !v
    scf.yield %new : !v
  }
  return %total : !v
}

// CHECK-LABEL: func.func @hoist_twice_from_zero
// CHECK:       %[[OWN:.+]] = scf.for
// CHECK-NOT:   shoal.all_reduce
// CHECK:       %[[SUM:.+]] = shoal.all_reduce mean %[[OWN]]
// CHECK-NEXT:  return %[[SUM]]
func.func @hoist_twice_from_zero(%x: !v, %n: index {shoal.shared = #shoal.group<all>}) -> !v {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !v
  %total = scf.for %i = %zero to %n step %one iter_args(%outer = %zeros) -> !v {
    %part = scf.for %j = %zero to %n step %one iter_args(%inner = %outer) -> !v {
      // expected-remark@below {{made hoist}}
      %mean = shoal.all_reduce mean %x : !v
      %new = arith.addf %mean, %inner : !v
      scf.yield %new : !v
    }
    scf.yield %part : !v
  }
  return %total : !v
}

// CHECK-LABEL:   func.func @no_hoist
// CHECK-COUNT-4: shoal.all_reduce
// CHECK:         scf.yield
func.func @no_hoist(%x: !v, %n: index {shoal.shared = #shoal.group<all>}) -> (!v, !v, !v, !v) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %totals:4 = scf.for %i = %zero to %n step %one iter_args(%a = %x, %b = %x, %c = %x, %d = %x)
      -> (!v, !v, !v, !v) {
    // expected-remark@below {{declined hoist: the loop reads the running total}}
    %feedback = shoal.all_reduce add %a : !v
    %a1 = arith.addf %a, %feedback : !v
    // expected-remark@below {{declined hoist: only add and mean are linear}}
    %max = shoal.all_reduce max %x : !v
    %b1 = arith.addf %b, %max : !v
    // expected-remark@below {{declined hoist: a factor may differ within the group}}
    %sum = shoal.all_reduce add %x : !v
    %own = arith.mulf %sum, %x : !v
    %c1 = arith.addf %c, %own : !v
    // expected-remark@below {{declined hoist: the loop does more to the total than add reductions}}
    %mean = shoal.all_reduce mean %x : !v
    %curved = math.exp %d : !v
    %d1 = arith.addf %curved, %mean : !v
    scf.yield %a1, %b1, %c1, %d1 : !v, !v, !v, !v
  }
  return %totals#0, %totals#1, %totals#2, %totals#3 : !v, !v, !v, !v
}

}
