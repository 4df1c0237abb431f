// @scale has no body, so it is a C function. Each replica scales its vector by it,
// and adds the sum over all replicas to a running total.
module attributes {shoal.replicas = 2} {
  func.func private @scale(tensor<4xf32>) -> tensor<4xf32>

  func.func @main(%total: tensor<4xf32> {shoal.next = 0}, %x: tensor<4xf32>) -> tensor<4xf32> {
    %scaled = func.call @scale(%x) : (tensor<4xf32>) -> tensor<4xf32>
    %sum = shoal.all_reduce add %scaled : tensor<4xf32>
    %next = arith.addf %total, %sum : tensor<4xf32>
    return %next : tensor<4xf32>
  }
}
