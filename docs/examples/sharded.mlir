// Squares a vector that is split over two devices, and gives both the whole result.
shard.grid @pair(shape = 2)

func.func @main(%x: tensor<4xi32>) -> tensor<4xi32> {
  %split = shard.sharding @pair split_axes = [[0]] : !shard.sharding
  %whole = shard.sharding @pair split_axes = [[]] : !shard.sharding
  %given = shard.shard %x to %split : tensor<4xi32>
  %used = shard.shard %given to %split annotate_for_users : tensor<4xi32>
  %square = linalg.mul ins(%used, %used : tensor<4xi32>, tensor<4xi32>)
    outs(%used : tensor<4xi32>) -> tensor<4xi32>
  %made = shard.shard %square to %split : tensor<4xi32>
  %result = shard.shard %made to %whole annotate_for_users : tensor<4xi32>
  return %result : tensor<4xi32>
}
