// RUN: shoal-opt %s --shoal-print-equality | sed 's/#shoal.group//g' | FileCheck %s

!v = tensor<6xf32>
!n = tensor<6xi32>
#each = affine_map<(i) -> (i)>
#one = affine_map<() -> ()>

module attributes {shoal.replicas = 6} {

// CHECK-LABEL: func.func @arguments
// CHECK-SAME:  equal_arguments = [<all>, <consecutive 2>, <none>, <orthogonal 3>]
// CHECK:       arith.addf {{.*}}equal = [<consecutive 2>]
// CHECK:       arith.addf {{.*}}equal = [<none>]
func.func @arguments(%w: !v {shoal.shared = #shoal.group<all>},
    %p: !v {shoal.shared = #shoal.group<consecutive 2>}, %x: !v,
    %s: !v {shoal.split = [#shoal.cut<dim 0 of 12 over <consecutive 2>>]}) {
  %a = arith.addf %w, %p : !v
  %b = arith.addf %p, %s : !v
  return
}

// CHECK-LABEL: func.func @ranks
// CHECK: shoal.rank {{.*}}equal = [<none>]
// CHECK: arith.divui {{.*}}equal = [<consecutive 2>]
// CHECK: arith.remui {{.*}}equal = [<orthogonal 3>]
// CHECK: arith.subi {{.*}}equal = [<consecutive 2>]
// CHECK: arith.cmpi {{.*}}equal = [<{{\[\[}}0, 1], [2, 3, 4, 5]]>]
// CHECK: arith.select {{.*}}equal = [<{{\[\[}}0], [1], [2, 3, 4, 5]]>]
// CHECK: arith.index_cast {{.*}}equal = [<orthogonal 3>]
// CHECK: tensor.extract {{.*}}equal = [<consecutive 3>]
// CHECK: arith.divui {{.*}}equal = [<none>]
func.func @ranks() {
  %two = arith.constant 2 : index
  %stages = arith.constant dense<[7, 7, 7, 9, 9, 9]> : !n
  %rank = shoal.rank
  %pair = arith.divui %rank, %two : index
  %odd = arith.remui %rank, %two : index
  %even = arith.subi %rank, %odd : index
  %first = arith.cmpi ult, %rank, %two : index
  %capped = arith.select %first, %rank, %two : index
  %bit = arith.index_cast %rank : index to i1
  %stage = tensor.extract %stages[%rank] : !n
  %undefined = arith.divui %two, %rank : index
  return
}

// CHECK-LABEL: func.func @collectives
// CHECK: shoal.all_reduce {{.*}}{equal = [<consecutive 3>]}
// CHECK: shoal.all_gather {{.*}}{equal = [<consecutive 3>]}
// CHECK: shoal.reduce_scatter {{.*}}{equal = [<orthogonal 2>], equal_bits = [<none>]}
// CHECK: shoal.slice {{.*}}{equal = [<orthogonal 2>]}
// CHECK: shoal.all_gather {{.*}}{equal = [<all>]}
// CHECK: shoal.all_to_all {{.*}}{equal = [<orthogonal 2>]}
// CHECK: shoal.broadcast {{.*}}{equal = [<consecutive 3>]}
// CHECK: shoal.reduce {{.*}}{equal = [<{{\[\[}}0], [1, 2, 4, 5], [3]]>]}
// CHECK: shoal.permute {{.*}}{equal = [<{{\[\[}}0, 3], [1, 2, 4, 5]]>]}
// CHECK: shoal.vary {{.*}}{equal = [<orthogonal 2>]}
// CHECK: shoal.assume_shared {{.*}}{equal = [<all>]}
// CHECK: shoal.barrier {{.*}}{equal = [<all>, <none>]}
// CHECK: shoal.invoke {{.*}}{equal = [<none>]}
// CHECK: shoal.all_reduce {{.*}}{equal = [<{{\[\[}}0, 1, 4, 5], [2], [3]]>]}
func.func @collectives(%w: !v {shoal.shared = #shoal.group<all>}, %x: !v,
    %p: !v {shoal.shared = #shoal.group<[[0, 1, 4, 5], [2], [3]]>}) {
  %zero = arith.constant 0 : index
  %a = shoal.all_reduce add %x over <consecutive 3> : !v
  %b = shoal.all_gather %x over <consecutive 3> : !v -> tensor<18xf32>
  %c = shoal.reduce_scatter add %w over <consecutive 3> : !v -> tensor<2xf32>
  %d = shoal.slice %w over <consecutive 3> : !v -> tensor<2xf32>
  %e = shoal.all_gather %d over <consecutive 3> : tensor<2xf32> -> !v
  %f = shoal.all_to_all %w split 0 concat 0 over <consecutive 3> : !v
    -> !v
  %g = shoal.broadcast %x root %zero over <consecutive 3> : !v
  %h = shoal.reduce add %x root %zero over <consecutive 3> : !v
  %i = shoal.permute %w pairs [[0, 1], [1, 2]] over <consecutive 3> : !v
  %j = shoal.vary %w over <consecutive 3> : !v
  %k = shoal.assume_shared %a over <orthogonal 2> : !v
  %l:2 = shoal.barrier %w, %x : !v, !v
  %m = shoal.invoke "f"(%w : !v) -> !v
  %ragged = shoal.all_reduce max %p over <[[0, 1], [2], [3], [4, 5]]> : !v
  return
}

// Separate columns may round the same floats differently, but not integers.
// CHECK-LABEL: func.func @rows_then_columns
// CHECK: over <orthogonal 2> {equal = [<all>], equal_bits = [<orthogonal 2>]}
// CHECK: over <orthogonal 2> {equal = [<all>]}
func.func @rows_then_columns(%x: !v, %n: !n) {
  %a = shoal.all_reduce add %x over <consecutive 3> : !v
  %b = shoal.all_reduce add %a over <orthogonal 2> : !v
  %c = shoal.all_reduce add %n over <consecutive 3> : !n
  %d = shoal.all_reduce add %c over <orthogonal 2> : !n
  return
}

// CHECK-LABEL: func.func @kernels
// CHECK: linalg.generic {{.*}}equal = [<all>, <none>]
// CHECK: linalg.generic {{.*}}equal = [<consecutive 2>]
// CHECK: linalg.generic {{.*}}equal = [<consecutive 2>]
// CHECK: linalg.fill {{.*}}equal = [<all>]
// CHECK: linalg.dot {{.*}}equal = [<none>]
func.func @kernels(%w: !v {shoal.shared = #shoal.group<all>}, %x: !v, %sum: tensor<f32>,
    %scale: f32 {shoal.shared = #shoal.group<consecutive 2>}) {
  %a:2 = linalg.generic {indexing_maps = [#each, #each, #each, #each], iterator_types = ["parallel"]}
      ins(%w, %x : !v, !v) outs(%x, %w : !v, !v) {
  ^bb0(%p: f32, %q: f32, %old: f32, %older: f32):
    linalg.yield %p, %q : f32, f32
  } -> (!v, !v)
  %captures = linalg.generic {indexing_maps = [#each], iterator_types = ["parallel"]} outs(%w : !v) {
  ^bb0(%p: f32):
    %scaled = arith.mulf %p, %scale : f32
    linalg.yield %scaled : f32
  } -> !v
  %rank = shoal.rank
  %boxed = tensor.from_elements %rank : tensor<index>
  %pair = linalg.generic {indexing_maps = [#one], iterator_types = []} outs(%boxed : tensor<index>) {
  ^bb0(%r: index):
    %one = arith.constant 1 : index
    %half = arith.shrui %r, %one : index
    linalg.yield %half : index
  } -> tensor<index>
  %zero = arith.constant 0.0 : f32
  %overwritten = linalg.fill ins(%zero : f32) outs(%x : !v) -> !v
  %added = linalg.dot ins(%w, %w : !v, !v) outs(%sum : tensor<f32>) -> tensor<f32>
  return
}

// CHECK-LABEL: func.func @control
// CHECK: } {equal = [<consecutive 2>]}
// CHECK: } {equal = [<none>, <none>, <all>], equal_arguments = [<all>, <none>, <none>, <all>]}
// CHECK: } {equal = [<consecutive 2>], equal_arguments = [<all>, <all>]}
// CHECK: } {equal = [<all>], equal_arguments = [<none>, <all>]}
// CHECK: } attributes {equal = [<consecutive 2>], equal_arguments = [<all>, <all>]}
func.func @control(%w: !v {shoal.shared = #shoal.group<all>}, %x: !v,
    %n: index {shoal.shared = #shoal.group<consecutive 2>}) {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %three = arith.constant 3 : index
  %minus = arith.negf %w : !v
  %any = arith.cmpi ne, %n, %zero : index
  %chosen = scf.if %any -> !v { scf.yield %w : !v } else { scf.yield %minus : !v }
  %shifted:3 = scf.for %i = %zero to %three step %one iter_args(%a = %w, %b = %w, %c = %w) -> (!v, !v, !v) {
    scf.yield %b, %x, %minus : !v, !v, !v
  }
  %uneven = scf.for %i = %zero to %n step %one iter_args(%a = %w) -> !v {
    %b = arith.negf %a : !v
    scf.yield %b : !v
  }
  %rank = shoal.rank
  %end = arith.addi %rank, %three : index
  %even = scf.for %i = %rank to %end step %one iter_args(%a = %w) -> !v {
    %b = arith.negf %a : !v
    scf.yield %b : !v
  }
  %count = scf.while (%i = %zero) : (index) -> index {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i : index
  } do {
  ^bb0(%i: index):
    %next = arith.addi %i, %one : index
    scf.yield %next : index
  }
  return
}

}
