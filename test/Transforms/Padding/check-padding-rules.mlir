// Five elements on two replicas: the last element of the second piece is padding.
// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-check-padding

module attributes {shoal.replicas = 2} {
  func.func @zeros_change_no_sum(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%x : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @zeros_stay_zero_through_tanh(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %y = math.tanh %x : tensor<3xf32>
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%y : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @exp_makes_them_one(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %y = math.exp %x : tensor<3xf32>
    %start = arith.constant dense<0.0> : tensor<f32>
    // expected-error @below {{the padding changes what is computed here}}
    %own = linalg.reduce { arith.addf } ins(%y : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @even_split_has_no_padding(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 6>]}) -> tensor<f32> {
    %y = math.exp %x : tensor<3xf32>
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%y : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @zeros_change_a_product(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %start = arith.constant dense<1.0> : tensor<f32>
    // expected-error @below {{the padding changes what is computed here}}
    %own = linalg.reduce { arith.mulf } ins(%x : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce mul %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @ones_change_no_product(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %y = math.exp %x : tensor<3xf32>
    %start = arith.constant dense<1.0> : tensor<f32>
    %own = linalg.reduce { arith.mulf } ins(%y : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce mul %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @argument_of_ones_is_a_mask(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]},
      %mask: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]})
      -> tensor<f32> {
    %y = math.exp %x : tensor<3xf32>
    %masked = arith.mulf %y, %mask : tensor<3xf32>
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%masked : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @zero_times_infinity_is_no_zero(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %log = math.log %x : tensor<3xf32>
    %y = arith.mulf %x, %log : tensor<3xf32>
    %start = arith.constant dense<0.0> : tensor<f32>
    // expected-error @below {{the padding changes what is computed here}}
    %own = linalg.reduce { arith.addf } ins(%y : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce add %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @comparison_with_the_place_is_a_mask(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %c3 = arith.constant 3 : index
    %size = arith.constant 5 : index
    %fill = arith.constant 0xFF800000 : f32
    %rank = shoal.rank
    %first = arith.muli %rank, %c3 : index
    %masked = tensor.generate {
    ^bb0(%i: index):
      %place = arith.addi %first, %i : index
      %real = arith.cmpi ult, %place, %size : index
      %element = tensor.extract %x[%i] : tensor<3xf32>
      %chosen = arith.select %real, %element, %fill : f32
      tensor.yield %chosen : f32
    } : tensor<3xf32>
    %start = arith.constant dense<0xFF800000> : tensor<f32>
    %own = linalg.reduce { arith.maximumf } ins(%masked : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce max %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @mask_that_is_too_long(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %c3 = arith.constant 3 : index
    %size = arith.constant 6 : index
    %fill = arith.constant 0xFF800000 : f32
    %rank = shoal.rank
    %first = arith.muli %rank, %c3 : index
    %masked = tensor.generate {
    ^bb0(%i: index):
      %place = arith.addi %first, %i : index
      %real = arith.cmpi ult, %place, %size : index
      %element = tensor.extract %x[%i] : tensor<3xf32>
      %chosen = arith.select %real, %element, %fill : f32
      tensor.yield %chosen : f32
    } : tensor<3xf32>
    %start = arith.constant dense<0xFF800000> : tensor<f32>
    // expected-error @below {{the padding changes what is computed here}}
    %own = linalg.reduce { arith.maximumf } ins(%masked : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce max %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @run_time_size_makes_no_mask(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}, %size: index)
      -> tensor<f32> {
    %c3 = arith.constant 3 : index
    %fill = arith.constant 0xFF800000 : f32
    %rank = shoal.rank
    %first = arith.muli %rank, %c3 : index
    %masked = tensor.generate {
    ^bb0(%i: index):
      %place = arith.addi %first, %i : index
      %real = arith.cmpi ult, %place, %size : index
      %element = tensor.extract %x[%i] : tensor<3xf32>
      %chosen = arith.select %real, %element, %fill : f32
      tensor.yield %chosen : f32
    } : tensor<3xf32>
    %start = arith.constant dense<0xFF800000> : tensor<f32>
    // expected-error @below {{the padding changes what is computed here}}
    %own = linalg.reduce { arith.maximumf } ins(%masked : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %result = shoal.all_reduce max %own : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @mean_by_the_real_count(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%x : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %sum = shoal.all_reduce add %own : tensor<f32>
    %five = arith.constant dense<5.0> : tensor<f32>
    %result = arith.divf %sum, %five : tensor<f32>
    return %result : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @gather_of_the_real_size_drops_it(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<5xf32> {
    %y = math.exp %x : tensor<3xf32>
    %result = shoal.all_gather %y dim 0 : tensor<3xf32> -> tensor<5xf32>
    return %result : tensor<5xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @gather_of_all_pieces_shows_it(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<6xf32> {
    %y = math.exp %x : tensor<3xf32>
    // expected-error @below {{it holds what this computes from the padding}}
    %result = shoal.all_gather %y dim 0 : tensor<3xf32> -> tensor<6xf32>
    return %result : tensor<6xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @zeros_may_be_returned(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<3xf32> {
    %result = arith.negf %x : tensor<3xf32>
    return %result : tensor<3xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @exchange_moves_it_into_a_real_place(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]})
      -> (tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) {
    %y = math.exp %x : tensor<3xf32>
    // expected-error @below {{expected no padding to reach result 0}}
    %result = shoal.permute %y pairs [[0, 1], [1, 0]] : tensor<3xf32>
    return %result : tensor<3xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @window_before_it_is_accepted(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<2xf32> {
    %y = math.exp %x : tensor<3xf32>
    %result = tensor.extract_slice %y[0] [2] [1] : tensor<3xf32> to tensor<2xf32>
    return %result : tensor<2xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @window_over_it_is_refused(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<2xf32> {
    %y = math.exp %x : tensor<3xf32>
    // expected-error @below {{expected no padding to reach result 0}}
    %result = tensor.extract_slice %y[1] [2] [1] : tensor<3xf32> to tensor<2xf32>
    return %result : tensor<2xf32>
  }
}

// -----

// Only the gradient is returned, so the loss itself is dead.
#all = #shoal.group<all>
module attributes {shoal.replicas = 2} {
  func.func private @loss(%w: tensor<3xf32> {shoal.shared = #all}, %x: tensor<3xf32>) -> tensor<f32> {
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.dot ins(%w, %x : tensor<3xf32>, tensor<3xf32>) outs(%start : tensor<f32>) -> tensor<f32>
    %sum = shoal.all_reduce add %own : tensor<f32>
    %six = arith.constant dense<6.0> : tensor<f32>
    // expected-error @below {{expected no padding to reach a gradient}}
    %mean = arith.divf %sum, %six : tensor<f32>
    return %mean : tensor<f32>
  }
  func.func @wrong_mean_in_a_loss(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]},
                                  %w: tensor<3xf32> {shoal.shared = #all}) -> tensor<3xf32> {
    %loss, %d = shoal.grad @loss(%w, %x) wrt [0] : (tensor<3xf32>, tensor<3xf32>) -> (tensor<f32>, tensor<3xf32>)
    return %d : tensor<3xf32>
  }
}
