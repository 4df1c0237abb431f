// RUN: shoal-opt %s --shoal-configure=replicas=4 --shoal-legalize-kinds | FileCheck %s --check-prefixes=CHECK,LOOSE
// RUN: shoal-opt %s --shoal-configure=replicas=4 --shoal-legalize-kinds=deterministic | FileCheck %s --check-prefixes=CHECK,ORDERED

// A transport that has the extensions pays for none of this.
// RUN: shoal-opt %s --shoal-configure='replicas=4 extensions=int16,bitwise,square_sum,keep_nan,rank_order' \
// RUN:   --shoal-legalize-kinds=deterministic | not grep linalg

// CHECK-LABEL: func.func @float_sum
// LOOSE:         arith.extf
// LOOSE:         shoal.all_reduce add {{.*}} : tensor<7xf32>
// LOOSE:         arith.mulf
// LOOSE:         arith.truncf
// ORDERED:       shoal.all_to_all {{.*}} -> tensor<1x4x2xf16>
// ORDERED:       arith.constant -0.000000e+00 : f32
// ORDERED:       linalg.reduce
// ORDERED:       arith.mulf {{.*}} : f32
// ORDERED:       arith.truncf
// ORDERED:       shoal.all_gather {{.*}} -> tensor<7xf16>
func.func @float_sum(%x: tensor<7xf16>) -> tensor<7xf16> {
  %y = shoal.all_reduce mean %x : tensor<7xf16>
  return %y : tensor<7xf16>
}

// CHECK-LABEL: func.func @squares
// CHECK:         arith.muli
// CHECK:         shoal.all_reduce add
func.func @squares(%x: tensor<7xi32>) -> tensor<7xi32> {
  %y = shoal.all_reduce square_add %x : tensor<7xi32>
  return %y : tensor<7xi32>
}

// CHECK-LABEL: func.func @nan_wins
// CHECK:         arith.cmpf uno
// CHECK:         shoal.all_reduce max {{.*}} : tensor<7xi32>
// CHECK:         arith.bitcast {{.*}} : i16 to bf16
func.func @nan_wins(%x: tensor<7xbf16>) -> tensor<7xbf16> {
  %y = shoal.all_reduce max %x : tensor<7xbf16>
  return %y : tensor<7xbf16>
}

// CHECK-LABEL: func.func @short_mean_wraps_before_it_divides
// CHECK:         shoal.all_reduce add {{.*}} : tensor<7xi32>
// CHECK:         arith.trunci
// CHECK:         arith.divsi
func.func @short_mean_wraps_before_it_divides(%x: tensor<7xi16>) -> tensor<7xi16> {
  %y = shoal.all_reduce mean %x : tensor<7xi16>
  return %y : tensor<7xi16>
}

// CHECK-LABEL: func.func @booleans_need_nothing
// CHECK-NEXT:    shoal.all_reduce or %arg0
func.func @booleans_need_nothing(%x: tensor<7xi1>) -> tensor<7xi1> {
  %y = shoal.all_reduce or %x : tensor<7xi1>
  return %y : tensor<7xi1>
}

// CHECK-LABEL: func.func @bits_over_groups_of_two_sizes
// CHECK:         scf.for %[[ROOT:[a-z0-9]+]] =
// CHECK:           shoal.broadcast %arg0 root %[[ROOT]]
// CHECK:           arith.andi
func.func @bits_over_groups_of_two_sizes(%x: tensor<7xi32>) -> tensor<7xi32> {
  %y = shoal.all_reduce and %x over <[[0], [1, 2, 3]]> : tensor<7xi32>
  return %y : tensor<7xi32>
}
