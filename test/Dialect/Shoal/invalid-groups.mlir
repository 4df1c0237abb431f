// RUN: shoal-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected a group size from 1 to 65536, but got 0}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<consecutive 0>})

// -----

// expected-error @below {{expected a group stride from 1 to 65536, but got -1}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<stride -1, size 2>})

// -----

// expected-error @below {{expected 'all', 'none', 'consecutive', 'orthogonal', 'stride' or a list of groups, but got 'some'}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<some>})

// -----

// expected-error @below {{expected at least one group, but got an empty list}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<[]>})

// -----

// expected-error @below {{but got a group of size 0}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<[[0], []]>})

// -----

// expected-error @below {{expected replica ids from 0, but got -1}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<[[0, -1]]>})

// -----

// expected-error @below {{expected each replica exactly once, but replica 1 is listed twice}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<[[0, 1], [1, 2]]>})

// -----

// expected-error @below {{expected each replica exactly once, but replica 2 is listed in no group}}
func.func private @f(tensor<f32> {shoal.shared = #shoal.group<[[0, 1], [3, 4]]>})

// -----

module attributes {shoal.replicas = 6} {
func.func @f() {
  // expected-error @below {{expected a group size that divides 6 replicas, but got 4}}
  %r = shoal.rank over <consecutive 4>
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
func.func @f() {
  // expected-error @below {{expected a group size that divides 6 replicas, but got 4}}
  %r = shoal.rank over <orthogonal 4>
  return
}
}

// -----

module attributes {shoal.replicas = 6} {
func.func @f() {
  // expected-error @below {{expected a product of stride and size that divides 6 replicas, but got 4}}
  %r = shoal.rank over <stride 2, size 2>
  return
}
}

// -----

module attributes {shoal.replicas = 3} {
func.func @f() {
  // expected-error @below {{expected each of 3 replicas exactly once, but replica 2 is listed in no group}}
  %r = shoal.rank over <[[0, 1]]>
  return
}
}

// -----

module attributes {shoal.replicas = 1} {
func.func @f() {
  // expected-error @below {{expected each of 1 replicas exactly once, but replica 1 is listed and does not exist}}
  %r = shoal.rank over <[[0, 1]]>
  return
}
}
