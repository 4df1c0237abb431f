// Each replica puts in a vector, and gets the sum over its pair of replicas.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %sum = shoal.all_reduce add %x over <consecutive 2> : tensor<2xf32>
  return %sum : tensor<2xf32>
}
