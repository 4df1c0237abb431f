// On a 2x3 grid the device (i, j) is replica 3i + j.
// RUN: shoal-opt %s --convert-shard-to-shoal --shoal-fold | FileCheck %s --implicit-check-not=' shard.'

shard.grid @grid(shape = 2x3)
!v = tensor<6xf32>

// CHECK-LABEL: func.func @place_is_a_rank_along_each_axis
// CHECK-DAG:     %[[ID:.+]] = shoal.rank{{$}}
// CHECK-DAG:     %[[ROW:.+]] = shoal.rank over <orthogonal 2>
// CHECK-DAG:     %[[COLUMN:.+]] = shoal.rank over <consecutive 3>
// CHECK:         return %[[ID]], %[[ROW]], %[[COLUMN]]
func.func @place_is_a_rank_along_each_axis() -> (index, index, index) {
  %id = shard.process_linear_index on @grid : index
  %place:2 = shard.process_multi_index on @grid : index, index
  return %id, %place#0, %place#1 : index, index, index
}

// CHECK-LABEL: func.func @shape_is_constant
// CHECK:         return %c2, %c3
func.func @shape_is_constant() -> (index, index) {
  %shape:2 = shard.grid_shape @grid : index, index
  return %shape#0, %shape#1 : index, index
}

// CHECK-LABEL: func.func @root_is_a_linear_rank
// CHECK:         shoal.broadcast %arg0 root %c5
func.func @root_is_a_linear_rank(%x: !v) -> !v {
  %y = shard.broadcast %x on @grid grid_axes = [0, 1] root = [1, 2] : (!v) -> !v
  return %y : !v
}

// CHECK-LABEL: func.func @scatter_slices_the_tensor_of_the_root
// CHECK:         %[[WHOLE:.+]] = shoal.broadcast %arg0 root %c1 over <consecutive 3>
// CHECK:         shoal.slice %[[WHOLE]] dim 0 over <consecutive 3>
func.func @scatter_slices_the_tensor_of_the_root(%x: !v) -> tensor<2xf32> {
  %y = shard.scatter %x on @grid grid_axes = [1] scatter_axis = 0 root = [1] : (!v) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func.func @operand_is_converted_before_it_is_reduced
// CHECK:         arith.extf
// CHECK:         shoal.reduce_scatter mean {{.*}} : tensor<6xf64> -> tensor<2xf64>
func.func @operand_is_converted_before_it_is_reduced(%x: !v) -> tensor<2xf64> {
  %y = shard.reduce_scatter %x on @grid grid_axes = [1] reduction = average scatter_axis = 0 : !v -> tensor<2xf64>
  return %y : tensor<2xf64>
}

// CHECK-LABEL: func.func @only_a_rotation_wraps_around
// CHECK{LITERAL}: pairs [[0, 1], [1, 2]] over <consecutive 3>
// CHECK{LITERAL}: pairs [[0, 2], [1, 0], [2, 1]] over <consecutive 3>
func.func @only_a_rotation_wraps_around(%x: !v) -> (!v, !v) {
  %shifted = shard.shift %x on @grid grid_axes = [1] shift_axis = 1 offset = 1 : !v -> !v
  %rotated = shard.shift %x on @grid grid_axes = [1] shift_axis = 1 offset = -1 rotate : !v -> !v
  return %shifted, %rotated : !v, !v
}

// The low halo is the last element of the neighbour before, except at the edge.
// CHECK-LABEL: func.func @halo_comes_from_the_neighbour
// CHECK:         %[[LAST:.+]] = tensor.extract_slice %arg0[5] [1] [1]
// CHECK:         %[[RECEIVED:.+]] = shoal.permute %[[LAST]]
// CHECK-SAME{LITERAL}: pairs [[0, 1], [1, 2]]
// CHECK:         %[[HALO:.+]] = arith.select %{{.+}}, %{{.+}}, %[[RECEIVED]]
// CHECK:         tensor.insert_slice %[[HALO]] into %arg0[0] [1] [1]
func.func @halo_comes_from_the_neighbour(%x: !v) -> !v {
  %y = shard.update_halo %x on @grid split_axes = [[1]] halo_sizes = [1, 0] : !v
  return %y : !v
}
