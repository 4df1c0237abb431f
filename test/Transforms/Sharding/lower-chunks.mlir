// RUN: shoal-opt %s --shoal-lower-chunks --cse | FileCheck %s --implicit-check-not=shoal.chunk

module attributes {shoal.replicas = 2} {
shoal.blocks @cache 1 x tensor<8xf32>
shoal.chunk @a in @cache : tensor<8xf32> holds [tensor<2xf32>, tensor<5xf32>]

// CHECK-LABEL: func.func @a_second_gather_stays
// CHECK:         %[[FIRST:.+]] = shoal.all_gather %arg0 {shoal.pinned = 1 : i64}
// CHECK:         tensor.extract_slice %[[FIRST]][2] [5] [1]
// CHECK:         %[[SECOND:.+]] = shoal.all_gather %arg0 {shoal.pinned = 2 : i64}
// CHECK:         tensor.extract_slice %[[SECOND]][2] [5] [1]
func.func @a_second_gather_stays(%shard: tensor<4xf32>) -> tensor<5xf32> {
  shoal.chunk_access @a from %shard : tensor<4xf32>
  %first = shoal.chunk_read @a[1] : tensor<5xf32>
  %root = math.sqrt %first : tensor<5xf32>
  shoal.chunk_move @a[1] to hold
  shoal.chunk_release @a
  shoal.chunk_access @a from %shard : tensor<4xf32>
  %second = shoal.chunk_read @a[1] : tensor<5xf32>
  %sum = arith.addf %root, %second : tensor<5xf32>
  return %sum : tensor<5xf32>
}

// CHECK-LABEL: func.func @what_is_not_written_is_reduced_as_it_is
// CHECK:         %[[WHOLE:.+]] = shoal.all_gather
// CHECK:         %[[OLD:.+]] = tensor.extract_slice %[[WHOLE]][0] [2] [1]
// CHECK:         %[[ZERO:.+]] = arith.constant dense<0.0{{.*}}> : tensor<1xf32>
// CHECK:         %[[FLAT:.+]] = tensor.concat dim(0) %[[OLD]], %arg1, %[[ZERO]]
// CHECK:         shoal.reduce_scatter mean %[[FLAT]] : tensor<8xf32> -> tensor<4xf32>
func.func @what_is_not_written_is_reduced_as_it_is(%shard: tensor<4xf32>, %new: tensor<5xf32>)
    -> tensor<4xf32> {
  shoal.chunk_access @a from %shard : tensor<4xf32>
  shoal.chunk_move @a[0] to compute
  shoal.chunk_move @a[0] to hold_after_backward
  shoal.chunk_move @a[0] to ready_for_reduce
  shoal.chunk_move @a[1] to compute
  shoal.chunk_write @a[1] = %new : tensor<5xf32>
  %mean = shoal.chunk_reduce mean @a : tensor<4xf32>
  return %mean : tensor<4xf32>
}
}
