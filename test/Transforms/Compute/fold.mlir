// RUN: shoal-opt %s --shoal-fold | FileCheck %s

// CHECK-LABEL: func.func @constants_fold_and_dead_code_goes
// CHECK-NEXT:    %[[SIX:.+]] = arith.constant 6 : i32
// CHECK-NEXT:    return %[[SIX]]
func.func @constants_fold_and_dead_code_goes(%x: f32) -> i32 {
  %dead = math.exp %x : f32
  %two = arith.constant 2 : i32
  %three = arith.constant 3 : i32
  %six = arith.muli %two, %three : i32
  return %six : i32
}

// CHECK-LABEL: func.func @decided_branch_is_its_arm
// CHECK-NEXT:    return %arg0
func.func @decided_branch_is_its_arm(%a: f32, %b: f32) -> f32 {
  %true = arith.constant true
  %y = scf.if %true -> f32 {
    scf.yield %a : f32
  } else {
    scf.yield %b : f32
  }
  return %y : f32
}

// CHECK-LABEL: func.func @loop_of_one_iteration_is_its_body
// CHECK-NEXT:    %[[Y:.+]] = math.exp %arg0
// CHECK-NEXT:    return %[[Y]]
func.func @loop_of_one_iteration_is_its_body(%x: f32) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%value = %x) -> f32 {
    %next = math.exp %value : f32
    scf.yield %next : f32
  }
  return %y : f32
}

// CHECK-LABEL: func.func @constant_offset_becomes_static
// CHECK-NEXT:    tensor.extract_slice %arg0[2] [2] [1]
func.func @constant_offset_becomes_static(%x: tensor<4xf32>) -> tensor<2xf32> {
  %c2 = arith.constant 2 : index
  %y = tensor.extract_slice %x[%c2] [2] [1] : tensor<4xf32> to tensor<2xf32>
  return %y : tensor<2xf32>
}

// 256 must come out as 0.
// CHECK-LABEL: func.func @narrowing_cast_stays
// CHECK-NEXT:    arith.index_cast %arg0 : index to i8
// CHECK-NEXT:    arith.index_cast %{{.+}} : i8 to index
func.func @narrowing_cast_stays(%i: index) -> index {
  %narrow = arith.index_cast %i : index to i8
  %wide = arith.index_cast %narrow : i8 to index
  return %wide : index
}

// CHECK-LABEL: func.func @copy_of_a_diagonal_stays
// CHECK-NEXT:    linalg.generic
func.func @copy_of_a_diagonal_stays(%x: tensor<2x2xf32>, %y: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %z = linalg.generic {indexing_maps = [affine_map<(i) -> (i, i)>, affine_map<(i) -> (i, i)>], iterator_types = ["parallel"]}
      ins(%x : tensor<2x2xf32>) outs(%y : tensor<2x2xf32>) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  } -> tensor<2x2xf32>
  return %z : tensor<2x2xf32>
}
