// Does not compile: the gradient is reduced within pairs, but all six replicas share the weight.
module attributes {shoal.replicas = 6} {
  func.func @main(%w: tensor<4xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0,
                                     shoal.name = "w"},
                  %grad: tensor<4xf32>) -> tensor<4xf32> {
    %mean = shoal.all_reduce mean %grad over <consecutive 2> : tensor<4xf32>
    %new = arith.subf %w, %mean : tensor<4xf32>
    return %new : tensor<4xf32>
  }
}
