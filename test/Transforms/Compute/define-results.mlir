// RUN: shoal-opt %s --shoal-define-results --canonicalize | FileCheck %s

// CHECK-LABEL: func.func @division_by_zero_is_minus_one
// CHECK:         %[[ALL:.+]] = arith.constant -1 : i32
// CHECK:         return %[[ALL]], %[[ALL]], %[[ALL]], %[[ALL]], %[[ALL]]
func.func @division_by_zero_is_minus_one(%x: i32) -> (i32, i32, i32, i32, i32) {
  %zero = arith.constant 0 : i32
  %a = arith.divsi %x, %zero : i32
  %b = arith.divui %x, %zero : i32
  %c = arith.ceildivsi %x, %zero : i32
  %d = arith.ceildivui %x, %zero : i32
  %e = arith.floordivsi %x, %zero : i32
  return %a, %b, %c, %d, %e : i32, i32, i32, i32, i32
}

// CHECK-LABEL: func.func @remainder_by_zero_is_the_dividend
// CHECK-NEXT:    return %arg0, %arg0
func.func @remainder_by_zero_is_the_dividend(%x: tensor<3xi8>) -> (tensor<3xi8>, tensor<3xi8>) {
  %zero = arith.constant dense<0> : tensor<3xi8>
  %a = arith.remsi %x, %zero : tensor<3xi8>
  %b = arith.remui %x, %zero : tensor<3xi8>
  return %a, %b : tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: func.func @least_by_minus_one_wraps
// CHECK-DAG:     %[[LEAST:.+]] = arith.constant -128 : i8
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0 : i8
// CHECK:         return %[[LEAST]], %[[ZERO]]
func.func @least_by_minus_one_wraps() -> (i8, i8) {
  %least = arith.constant -128 : i8
  %minus = arith.constant -1 : i8
  %a = arith.divsi %least, %minus : i8
  %b = arith.remsi %least, %minus : i8
  return %a, %b : i8, i8
}

// CHECK-LABEL: func.func @named_division_is_guarded
// CHECK:         linalg.generic
// CHECK:           %[[SAFE:.+]] = arith.select
// CHECK:           arith.divsi %{{.+}}, %[[SAFE]]
func.func @named_division_is_guarded(%x: tensor<3xi32>, %y: tensor<3xi32>) -> tensor<3xi32> {
  %a = linalg.div ins(%x, %y : tensor<3xi32>, tensor<3xi32>) outs(%x : tensor<3xi32>) -> tensor<3xi32>
  return %a : tensor<3xi32>
}

// CHECK-LABEL: func.func @affine_division_is_guarded
// CHECK:         %[[SAFE:.+]] = arith.select %{{.+}}, %c1, %arg1
// CHECK:         arith.divsi %{{.+}}, %[[SAFE]]
func.func @affine_division_is_guarded(%x: index, %y: index) -> index {
  %a = affine.apply affine_map<(i)[n] -> (i floordiv n)>(%x)[%y]
  return %a : index
}

// CHECK-LABEL: func.func @safe_constants_need_no_guard
// CHECK-NOT:     arith.{{select|minui}}
// CHECK:         return
func.func @safe_constants_need_no_guard(%x: i32) -> (i32, i32) {
  %seven = arith.constant 7 : i32
  %a = arith.divsi %x, %seven : i32
  %b = arith.shli %x, %seven : i32
  return %a, %b : i32, i32
}

// CHECK-LABEL: func.func @oversized_shift_gives_zero_or_the_sign
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0 : i8
// CHECK-DAG:     %[[SIGN:.+]] = arith.constant -1 : i8
// CHECK:         return %[[ZERO]], %[[ZERO]], %[[SIGN]]
func.func @oversized_shift_gives_zero_or_the_sign() -> (i8, i8, i8) {
  %x = arith.constant -5 : i8
  %eight = arith.constant 8 : i8
  %a = arith.shli %x, %eight : i8
  %b = arith.shrui %x, %eight : i8
  %c = arith.shrsi %x, %eight : i8
  return %a, %b, %c : i8, i8, i8
}

// CHECK-LABEL: func.func @float_to_integer_saturates
// CHECK-DAG:     %[[LEAST:.+]] = arith.constant -128 : i8
// CHECK-DAG:     %[[MOST:.+]] = arith.constant 127 : i8
// CHECK-DAG:     %[[ZERO:.+]] = arith.constant 0 : i8
// CHECK:         return %[[LEAST]], %[[MOST]], %[[ZERO]]
func.func @float_to_integer_saturates() -> (i8, i8, i8) {
  %low = arith.constant -129.0 : f32
  %high = arith.constant 128.0 : f32
  %nan = arith.constant 0x7FC00000 : f32
  %a = arith.fptosi %low : f32 to i8
  %b = arith.fptosi %high : f32 to i8
  %c = arith.fptosi %nan : f32 to i8
  return %a, %b, %c : i8, i8, i8
}

// CHECK-LABEL: func.func @poison_flags_are_dropped
// CHECK:         arith.addi %arg0, %arg1 : i32
// CHECK:         arith.shrsi %arg0, %{{[^ ]+}} : i32
// CHECK:         arith.addf %arg2, %arg2 fastmath<reassoc> : f32
func.func @poison_flags_are_dropped(%x: i32, %y: i32, %z: f32) -> (i32, i32, f32) {
  %two = arith.constant 2 : i32
  %a = arith.addi %x, %y overflow<nsw, nuw> : i32
  %b = arith.shrsi %x, %two exact : i32
  %c = arith.addf %z, %z fastmath<reassoc, nnan, ninf> : f32
  return %a, %b, %c : i32, i32, f32
}

// CHECK-LABEL: func.func @index_is_clamped
// CHECK-DAG:     %[[FIRST:.+]] = arith.constant 0 : index
// CHECK-DAG:     %[[LAST:.+]] = arith.constant 4 : index
// CHECK:         %[[CAPPED:.+]] = arith.minsi %arg1, %[[LAST]]
// CHECK:         %[[INDEX:.+]] = arith.maxsi %[[CAPPED]], %[[FIRST]]
// CHECK:         tensor.extract %arg0[%[[INDEX]]]
func.func @index_is_clamped(%x: tensor<5xf32>, %i: index) -> f32 {
  %a = tensor.extract %x[%i] : tensor<5xf32>
  return %a : f32
}

// CHECK-LABEL: func.func @window_is_moved_inside
// CHECK:         tensor.extract_slice %arg0[5] [3] [2]
func.func @window_is_moved_inside(%x: tensor<10xf32>) -> tensor<3xf32> {
  %far = arith.constant 8 : index
  %a = tensor.extract_slice %x[%far] [3] [2] : tensor<10xf32> to tensor<3xf32>
  return %a : tensor<3xf32>
}

// CHECK-LABEL: func.func @loop_bounds_make_clamps_needless
// CHECK-NOT:     arith.minsi
// CHECK:         return
func.func @loop_bounds_make_clamps_needless(%x: tensor<12xf32>, %y: tensor<4xf32>) -> tensor<12xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c12 = arith.constant 12 : index
  %all = scf.for %i = %c0 to %c12 step %c4 iter_args(%t = %x) -> tensor<12xf32> {
    %next = tensor.insert_slice %y into %t[%i] [4] [1] : tensor<4xf32> into tensor<12xf32>
    scf.yield %next : tensor<12xf32>
  }
  %shifted = linalg.map outs(%y : tensor<4xf32>) (%out: f32) {
    %i = linalg.index 0 : index
    %j = affine.apply affine_map<(i) -> (i * 3 + 2)>(%i)
    %e = tensor.extract %all[%j] : tensor<12xf32>
    linalg.yield %e : f32
  }
  %r = tensor.insert_slice %shifted into %all[0] [4] [1] : tensor<4xf32> into tensor<12xf32>
  return %r : tensor<12xf32>
}

// CHECK-LABEL: func.func @one_trip_too_many_is_clamped
// CHECK:         scf.for
// CHECK:           arith.minsi
func.func @one_trip_too_many_is_clamped(%x: tensor<12xf32>, %y: f32) -> tensor<12xf32> {
  %c0 = arith.constant 0 : index
  %c4 = arith.constant 4 : index
  %c13 = arith.constant 13 : index
  %all = scf.for %i = %c0 to %c13 step %c4 iter_args(%t = %x) -> tensor<12xf32> {
    %next = tensor.insert %y into %t[%i] : tensor<12xf32>
    scf.yield %next : tensor<12xf32>
  }
  return %all : tensor<12xf32>
}

// CHECK-LABEL: func.func @step_is_positive_and_trips_are_counted
// CHECK:         %[[STEP:.+]] = arith.maxsi %arg2, %c1
// CHECK:         arith.ceildivui %{{.+}}, %[[STEP]]
// CHECK:         scf.for %[[TRIP:[a-z0-9]+]] = %c0
// CHECK-NEXT:      arith.muli %[[TRIP]], %[[STEP]]
func.func @step_is_positive_and_trips_are_counted(%begin: index, %end: index, %step: index) -> index {
  %sum = scf.for %i = %begin to %end step %step iter_args(%s = %begin) -> index {
    %next = arith.addi %s, %i : index
    scf.yield %next : index
  }
  return %sum : index
}

// CHECK-LABEL: func.func @tensor_of_no_elements_reads_zero
// CHECK:         %[[ZERO:.+]] = arith.constant 0.0
// CHECK:         return %[[ZERO]], %arg0
func.func @tensor_of_no_elements_reads_zero(%x: tensor<0xf32>, %i: index) -> (f32, tensor<0xf32>) {
  %a = tensor.extract %x[%i] : tensor<0xf32>
  %b = tensor.insert %a into %x[%i] : tensor<0xf32>
  return %a, %b : f32, tensor<0xf32>
}

// CHECK-LABEL: func.func @empty_holds_zeros
// CHECK-DAG:     arith.constant dense<false> : tensor<9xi1>
// CHECK-DAG:     arith.constant dense<(0.000000e+00,0.000000e+00)> : tensor<2xcomplex<f32>>
func.func @empty_holds_zeros() -> (tensor<9xi1>, tensor<2xcomplex<f32>>) {
  %a = tensor.empty() : tensor<9xi1>
  %b = tensor.empty() : tensor<2xcomplex<f32>>
  return %a, %b : tensor<9xi1>, tensor<2xcomplex<f32>>
}
