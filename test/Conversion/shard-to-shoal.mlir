// RUN: shoal-opt %s --convert-shard-to-shoal --split-input-file --verify-diagnostics | FileCheck %s

// CHECK:       module attributes {shoal.replicas = 6 : i64}
// CHECK-NOT:   shard.
// CHECK:         shoal.all_reduce add %arg0 over <consecutive 3>
// CHECK:         shoal.all_gather {{.*}} dim 0 over <{{\[}}[0, 3, 1, 4, 2, 5]]>
// CHECK-NOT:   shard.
shard.grid @grid(shape = 2x3)
func.func @axes_become_groups(%x: tensor<2xf32>) -> tensor<12xf32> {
  %unused = shard.sharding @grid split_axes = [[0]] : !shard.sharding
  %sum = shard.all_reduce %x on @grid grid_axes = [1] : tensor<2xf32> -> tensor<2xf32>
  %all = shard.all_gather %sum on @grid grid_axes = [1, 0] gather_axis = 0 : tensor<2xf32> -> tensor<12xf32>
  return %all : tensor<12xf32>
}

// -----

// expected-error @below {{expected a static shape of 1 to 65536 devices}}
shard.grid @unknown(shape = 2x?)

// -----

shard.grid @first(shape = 2x3)
// expected-error @below {{expected as many devices as the program's 6 replicas, but got 4}}
shard.grid @second(shape = 4)

// -----

shard.grid @grid(shape = 2)
func.func @all_errors_are_listed(%x: tensor<4xi32>, %y: tensor<?xi32>) -> (tensor<4xi32>, tensor<?xi32>) {
  // expected-error @below {{expected a reduction that Shoal has, but got bitwise_xor}}
  %0 = shard.all_reduce %x on @grid grid_axes = [0] reduction = bitwise_xor : tensor<4xi32> -> tensor<4xi32>
  // expected-error @below {{expected two constant halo sizes for dimension 0}}
  %1 = shard.update_halo %0 on @grid split_axes = [[0]] halo_sizes = [1, 2] : tensor<4xi32>
  // expected-error @below {{has no counterpart in Shoal}}
  %2 = shard.send %1 on @grid grid_axes = [0] destination = [1] : (tensor<4xi32>) -> tensor<4xi32>
  // expected-error @below {{expected tensors with static shapes}}
  %3 = shard.all_reduce %y on @grid grid_axes = [0] : tensor<?xi32> -> tensor<?xi32>
  return %2, %3 : tensor<4xi32>, tensor<?xi32>
}

// -----

shard.grid @grid(shape = 2)
func.func @not_partitioned(%x: tensor<4xi32>, %sharding: !shard.sharding) -> tensor<4xi32> {
  // expected-error @below {{run shard-partition first}}
  %0 = shard.shard %x to %sharding : tensor<4xi32>
  return %0 : tensor<4xi32>
}
