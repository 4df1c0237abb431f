// RUN: shoal-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected shoal.replicas to be an integer from 1 to 65536, but got 0}}
module attributes {shoal.replicas = 0} {}

// -----

// expected-error @below {{expected shoal.replicas to be an integer from 1 to 65536, but got 65537}}
module attributes {shoal.replicas = 65537} {}

// -----

// expected-error @below {{expected no attribute shoal.replica on 'builtin.module'}}
module attributes {shoal.replica = 2} {}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{argument 0: expected shoal.shared, shoal.split, shoal.stream, shoal.name or, on an argument, shoal.next, but got shoal.share}}
  func.func private @f(tensor<3xf32> {shoal.share})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.shared to be a #shoal.group, but got unit}}
  func.func private @f(tensor<3xf32> {shoal.shared})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected a group size that divides 4 replicas, but got 3}}
  func.func private @f(tensor<3xf32> {shoal.shared = #shoal.group<consecutive 3>})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.name to be a string}}
  func.func private @f(tensor<3xf32> {shoal.name = 1})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.stream to be without a value, but got false}}
  func.func private @f(tensor<3xf32> {shoal.stream = false})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{result 0: expected shoal.shared, shoal.split}}
  func.func private @f(tensor<3xf32> {}) -> (tensor<f32> {shoal.next = 0})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.next to name a result, but the function has none}}
  func.func private @f(tensor<3xf32> {shoal.next = 0})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.next to be an integer from 0 to 0, but got 1}}
  func.func private @f(tensor<3xf32> {shoal.next = 1}) -> tensor<3xf32>
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected its next value, result 0, to be 'tensor<3xf32>', but got 'tensor<4xf32>'}}
  func.func private @f(tensor<3xf32> {shoal.next = 0}) -> tensor<4xf32>
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected state or a stream, but got both}}
  func.func private @f(tensor<3xf32> {shoal.next = 0, shoal.stream}) -> tensor<3xf32>
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected shoal.split to be an array of #shoal.cut}}
  func.func private @f(tensor<3xf32> {shoal.split = #shoal.cut<dim 0 of 12>})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected a tensor to split, but got 'f32'}}
  func.func private @f(f32 {shoal.split = []})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected a cut of a dimension below 1, but got 1}}
  func.func private @f(tensor<3xf32> {shoal.split = [#shoal.cut<dim 1 of 12>]})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected a cut of a size from 0 to 1099511627776, but got -1}}
  func.func private @f(tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of -1>]})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected a cut over groups of one size}}
  func.func private @f(tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 3 over <[[0], [1, 2, 3]]>>]})
}

// -----

module attributes {shoal.replicas = 4} {
  // expected-error @below {{expected dimension 0 to be 4 long, a piece of 13 over 4 members, but got 3}}
  func.func private @f(tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 13>]})
}
