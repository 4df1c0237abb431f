// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-check-padding | FileCheck %s

// CHECK-LABEL: func.func @padding_is_dropped
// CHECK-SAME: -> (tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]})
module attributes {shoal.replicas = 4} {
  func.func @padding_is_dropped(%x: tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]})
      -> (tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 8>], shoal.drop_padding = array<i64: 0>}) {
    %y = math.exp %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }
}

// -----

module attributes {shoal.replicas = 4} {
  func.func @result_is_too_long(%x: tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]})
      -> (tensor<2xf32> {shoal.split = [#shoal.cut<dim 0 of 6>]}) {
    // expected-error @below {{it holds what this computes from the padding; annotate it as split with its real size}}
    %y = math.exp %x : tensor<2xf32>
    return %y : tensor<2xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @minimum(%x: tensor<3xf32> {shoal.name = "x", shoal.split = [#shoal.cut<dim 0 of 5>]})
      -> tensor<f32> {
    %start = arith.constant dense<0x7F800000> : tensor<f32>
    // expected-error @below {{expected no padding to reach result 0, but 2 pieces do not divide the 5 along dimension 0 of argument 0 ('x'), and the padding changes what is computed here}}
    %own = linalg.reduce { arith.minimumf } ins(%x : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %least = shoal.all_reduce min %own : tensor<f32>
    return %least : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @mean(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> f32 {
    %start = arith.constant dense<0.0> : tensor<f32>
    %own = linalg.reduce { arith.addf } ins(%x : tensor<3xf32>) outs(%start : tensor<f32>) dimensions = [0]
    %all = shoal.all_reduce add %own : tensor<f32>
    %sum = tensor.extract %all[] : tensor<f32>
    %six = arith.constant 6.0 : f32
    // expected-error @below {{this mean counts the padding; add up the replicas' sums and divide by the real count}}
    %mean = arith.divf %sum, %six : f32
    return %mean : f32
  }
}

// -----

// CHECK-LABEL: func.func @loop_stops_at_the_padding
module attributes {shoal.replicas = 2} {
  func.func @loop_stops_at_the_padding(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> f32 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c3 = arith.constant 3 : index
    %one = arith.constant 1.0 : f32
    %rank = shoal.rank
    %rows = arith.subi %c3, %rank : index
    %all = scf.for %i = %c0 to %rows step %c1 iter_args(%product = %one) -> f32 {
      %factor = tensor.extract %x[%i] : tensor<3xf32>
      %next = arith.mulf %product, %factor : f32
      scf.yield %next : f32
    }
    return %all : f32
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @c_function(%x: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<f32> {
    // expected-error @below {{the padding changes what is computed here}}
    %y = shoal.invoke "median"(%x : tensor<3xf32>) -> tensor<f32>
    return %y : tensor<f32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @rows_mix(%x: tensor<2x2xf32> {shoal.split = [#shoal.cut<dim 0 of 4>]})
      -> (tensor<2x2xf32> {shoal.by_rows}) {
    %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
    // expected-error @below {{expected each row of result 0 to follow from the same row of the split arguments, but this works along dimension 0 of argument 0}}
    %y = linalg.matmul ins(%x, %x : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
    return %y : tensor<2x2xf32>
  }
}

// -----

// CHECK-LABEL: func.func @rows_stay_apart
// CHECK-NOT:     shoal.by_rows
module attributes {shoal.replicas = 2} {
  func.func @rows_stay_apart(%x: tensor<2x2xf32> {shoal.split = [#shoal.cut<dim 0 of 4>]}, %w: tensor<2x2xf32>)
      -> (tensor<2x2xf32> {shoal.by_rows}) {
    %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
    %y = linalg.matmul ins(%x, %w : tensor<2x2xf32>, tensor<2x2xf32>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
    return %y : tensor<2x2xf32>
  }
}

// -----

module attributes {shoal.replicas = 2} {
  func.func @rows_become_columns(%x: tensor<2x2xf32> {shoal.split = [#shoal.cut<dim 0 of 4>]})
      -> (tensor<2x2xf32> {shoal.by_rows, shoal.split = [#shoal.cut<dim 0 of 4>]}) {
    %empty = tensor.empty() : tensor<2x2xf32>
    // expected-error @below {{its rows lie otherwise than those of argument 0}}
    %y = linalg.transpose ins(%x : tensor<2x2xf32>) outs(%empty : tensor<2x2xf32>) permutation = [1, 0]
    return %y : tensor<2x2xf32>
  }
}

// -----

// Two replicas hold only the diagonal blocks.
module attributes {shoal.replicas = 2} {
  func.func @cuts_do_not_cross(%x: tensor<2x2xf32>)
      -> (tensor<2x2xf32> {shoal.split = [#shoal.cut<dim 0 of 4>, #shoal.cut<dim 1 of 4>]}) {
    // expected-error @below {{expected the replicas to hold all of result 0}}
    %y = math.exp %x : tensor<2x2xf32>
    return %y : tensor<2x2xf32>
  }
}
