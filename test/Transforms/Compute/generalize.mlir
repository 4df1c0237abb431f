// RUN: shoal-opt %s --shoal-generalize | FileCheck %s

#id = affine_map<(i) -> (i)>

// CHECK-LABEL: func.func @scalar_operand_is_captured
// CHECK:         %[[FRESH:.+]] = tensor.empty
// CHECK:         ins(%arg1, %arg2 : tensor<4xf32>, tensor<4xf32>) outs(%[[FRESH]]
// CHECK:           arith.select %arg0,
func.func @scalar_operand_is_captured(%c: i1, %x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %a = arith.select %c, %x, %y : tensor<4xf32>
  return %a : tensor<4xf32>
}

// CHECK-LABEL: func.func @elementwise_update_reads_an_input
// CHECK:         %[[FRESH:.+]] = tensor.empty
// CHECK:         ins(%arg0 : tensor<4xf32>) outs(%[[FRESH]]
// CHECK-NEXT:    ^bb0(%[[OLD:.+]]: f32, %{{.+}}: f32)
// CHECK-NEXT:      arith.negf %[[OLD]]
func.func @elementwise_update_reads_an_input(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel"]} outs(%x : tensor<4xf32>) {
  ^bb0(%old: f32):
    %new = arith.negf %old : f32
    linalg.yield %new : f32
  } -> tensor<4xf32>
  return %a : tensor<4xf32>
}

// CHECK-LABEL: func.func @reduction_stays_tied
// CHECK:         linalg.generic {{.*}} outs(%arg1 : tensor<f32>)
func.func @reduction_stays_tied(%x: tensor<4xf32>, %start: tensor<f32>) -> tensor<f32> {
  %a = linalg.reduce {arith.addf} ins(%x : tensor<4xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %a : tensor<f32>
}

// CHECK-LABEL: func.func @reduction_of_nothing_is_its_start
// CHECK-NEXT:    return %arg1
func.func @reduction_of_nothing_is_its_start(%x: tensor<0xf32>, %start: tensor<f32>) -> tensor<f32> {
  %a = linalg.reduce {arith.addf} ins(%x : tensor<0xf32>) outs(%start : tensor<f32>) dimensions = [0]
  return %a : tensor<f32>
}

// CHECK-LABEL: func.func @only_a_splat_constant_becomes_a_fill
// CHECK-DAG:     %[[TABLE:.+]] = arith.constant dense<[1, 2]>
// CHECK-DAG:     %[[SEVEN:.+]] = arith.constant 7 : i32
// CHECK:         %[[FILL:.+]] = linalg.generic
// CHECK:           linalg.yield %[[SEVEN]]
// CHECK:         return %[[FILL]], %[[TABLE]]
func.func @only_a_splat_constant_becomes_a_fill() -> (tensor<2xi32>, tensor<2xi32>) {
  %a = arith.constant dense<7> : tensor<2xi32>
  %b = arith.constant dense<[1, 2]> : tensor<2xi32>
  return %a, %b : tensor<2xi32>, tensor<2xi32>
}

// CHECK-LABEL: func.func @empty_is_only_a_destination
// CHECK:         %[[FILL:.+]] = linalg.generic
// CHECK:         return %[[FILL]]
func.func @empty_is_only_a_destination() -> tensor<2xi32> {
  %a = tensor.empty() : tensor<2xi32>
  return %a : tensor<2xi32>
}

// CHECK-LABEL: func.func @concat_writes_each_element_once
// CHECK-NEXT:    %[[FRESH:.+]] = tensor.empty
// CHECK-NEXT:    %[[FIRST:.+]] = tensor.insert_slice %arg0 into %[[FRESH]][0, 0] [2, 2] [1, 1]
// CHECK-NEXT:    %[[BOTH:.+]] = tensor.insert_slice %arg2 into %[[FIRST]][0, 2] [2, 3] [1, 1]
// CHECK-NEXT:    return %[[BOTH]]
func.func @concat_writes_each_element_once(%x: tensor<2x2xf32>, %none: tensor<2x0xf32>, %y: tensor<2x3xf32>) -> tensor<2x5xf32> {
  %a = tensor.concat dim(1) %x, %none, %y, %none
      : (tensor<2x2xf32>, tensor<2x0xf32>, tensor<2x3xf32>, tensor<2x0xf32>) -> tensor<2x5xf32>
  return %a : tensor<2x5xf32>
}

// CHECK-LABEL: func.func @reshape_moves_nothing
// CHECK-NEXT:    tensor.collapse_shape %arg0
// CHECK-NEXT:    tensor.expand_shape
// CHECK-NEXT:    return
func.func @reshape_moves_nothing(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
  %shape = arith.constant dense<[3, 2]> : tensor<2xindex>
  %a = tensor.reshape %x(%shape) : (tensor<2x3xf32>, tensor<2xindex>) -> tensor<3x2xf32>
  return %a : tensor<3x2xf32>
}

// CHECK-LABEL: func.func @forall_carries_its_outputs
// CHECK:         scf.for %[[ROW:.+]] = {{.*}} iter_args(%[[ROWS:.+]] = %arg1)
// CHECK:           %[[NEXT:.+]] = tensor.insert_slice %arg0 into %[[ROWS]][%[[ROW]], 0] [1, 3] [1, 1]
// CHECK:           scf.yield %[[NEXT]]
func.func @forall_carries_its_outputs(%row: tensor<3xf32>, %out: tensor<2x3xf32>) -> tensor<2x3xf32> {
  %a = scf.forall (%i) in (2) shared_outs(%rows = %out) -> tensor<2x3xf32> {
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %rows[%i, 0] [1, 3] [1, 1] : tensor<3xf32> into tensor<2x3xf32>
    }
  }
  return %a : tensor<2x3xf32>
}

// CHECK-LABEL: func.func @rank_leaves_the_kernel
// CHECK:         shoal.rank
// CHECK:         linalg.generic
func.func @rank_leaves_the_kernel() -> tensor<4xindex> {
  %a = tensor.generate {
  ^bb0(%i: index):
    %rank = shoal.rank
    tensor.yield %rank : index
  } : tensor<4xindex>
  return %a : tensor<4xindex>
}

// CHECK-LABEL: func.func @collective_in_a_kernel_runs_in_a_loop
// CHECK:         scf.for
// CHECK:           shoal.all_reduce
// CHECK:           tensor.insert
// CHECK:           scf.yield
func.func @collective_in_a_kernel_runs_in_a_loop(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = linalg.map ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) (%in: f32, %out: f32) {
    %mine = tensor.from_elements %in : tensor<f32>
    %sum = shoal.all_reduce add %mine : tensor<f32>
    %e = tensor.extract %sum[] : tensor<f32>
    linalg.yield %e : f32
  }
  return %a : tensor<4xf32>
}

// CHECK-LABEL: func.func @fp8_is_moved_and_selected
// CHECK:         arith.select {{.*}} : f8E4M3FN
// CHECK:         arith.bitcast {{.*}} : f8E4M3FN to i8
func.func @fp8_is_moved_and_selected(%c: tensor<4xi1>, %x: tensor<4xf8E4M3FN>) -> tensor<4xi8> {
  %one = arith.constant dense<1.0> : tensor<4xf8E4M3FN>
  %a = arith.select %c, %x, %one : tensor<4xi1>, tensor<4xf8E4M3FN>
  %b = tensor.bitcast %a : tensor<4xf8E4M3FN> to tensor<4xi8>
  return %b : tensor<4xi8>
}
