// RUN: shoal-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: tensor<?xf32>) {
  // expected-error @below {{expected a static shape, but got 'tensor<?xf32>'}}
  %y = shoal.all_reduce add %x : tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<0x4294967296x4294967296xf32>) {
  // expected-error @below {{expected at most 1099511627776 elements}}
  %y = shoal.all_reduce add %x : tensor<0x4294967296x4294967296xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>) {
  // expected-error @below {{expected at most 32 dimensions, but got 33}}
  %y = shoal.all_reduce add %x : tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
  return
}

// -----

func.func @f(%x: tensor<2xui4>) {
  // expected-error @below {{complex<f32> or complex<f64>, but got 'tensor<2xui4>'}}
  %y = shoal.all_reduce add %x : tensor<2xui4>
  return
}

// -----

func.func @f(%x: tensor<2xf32, "packed">) {
  // expected-error @below {{expected a tensor with no encoding}}
  %y = shoal.all_reduce add %x : tensor<2xf32, "packed">
  return
}

// -----

func.func @f(%x: tensor<f32>) {
  // expected-error @below {{expected one of the kinds add, mean, mul, min, max, square_add for 'f32', but got and}}
  %y = shoal.all_reduce and %x : tensor<f32>
  return
}

// -----

func.func @f(%x: tensor<i1>) {
  // expected-error @below {{expected one of the kinds and, or for 'i1', but got add}}
  %y = shoal.all_reduce add %x : tensor<i1>
  return
}

// -----

func.func @f(%x: tensor<complex<f32>>) {
  // expected-error @below {{expected one of the kinds add, mean for 'complex<f32>', but got mul}}
  %y = shoal.all_reduce mul %x : tensor<complex<f32>>
  return
}

// -----

func.func @f(%x: tensor<f8E5M2>) {
  // expected-error @below {{but got 'f8E5M2', which can only be moved}}
  %y = shoal.all_reduce add %x : tensor<f8E5M2>
  return
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected result elements of 'f32', like the operand's, but got 'f16'}}
  %y = shoal.slice %x : tensor<3x4xf32> -> tensor<3xf16>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected the result 'tensor<3xf32>' from 4 members, but got 'tensor<4xf32>'}}
  %y = shoal.reduce_scatter add %x : tensor<3x4xf32> -> tensor<4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected the result 'tensor<1x4xf32>' from 4 members, but got 'tensor<3x1xf32>'}}
  %y = shoal.slice %x dim 0 : tensor<3x4xf32> -> tensor<3x1xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected a dimension below 2 for 'tensor<3x4xf32>', but got 2}}
  %y = shoal.slice %x dim 2 : tensor<3x4xf32> -> tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected groups of one size}}
  %y = shoal.all_gather %x over <[[0], [1, 2, 3]]> : tensor<3x4xf32> -> tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected 48 result elements from 4 members, less at most 3 of padding, but got 'tensor<44xf32>'}}
  %y = shoal.all_gather %x : tensor<3x4xf32> -> tensor<44xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected the result 'tensor<12x4xf32>' from 4 members, less at most 3 of padding, but got 'tensor<48xf32>'}}
  %y = shoal.all_gather %x dim 0 : tensor<3x4xf32> -> tensor<48xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected a split dimension that 4 members divide, but got one of size 3}}
  %y = shoal.all_to_all %x split 0 concat 1 : tensor<3x4xf32> -> tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected the result 'tensor<12x1xf32>' from 4 members}}
  %y = shoal.all_to_all %x split 1 concat 0 : tensor<3x4xf32> -> tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  %root = arith.constant 4 : index
  // expected-error @below {{expected a root from 0 to 3, but got 4}}
  %y = shoal.broadcast %x root %root : tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  %root = arith.constant 1 : index
  // expected-error @below {{expected a root from 0 to 0, but got 1}}
  %y = shoal.reduce add %x root %root over <[[0], [1, 2, 3]]> : tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected a pair [from, to], but got [0]}}
  %y = shoal.permute %x pairs [[0]] : tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{expected ranks from 0 to 3, but got 4}}
  %y = shoal.permute %x pairs [[0, 4]] : tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{but 0 sends twice}}
  %y = shoal.permute %x pairs [[0, 1], [0, 2]] : tensor<3x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
func.func @f(%x: tensor<3x4xf32>) {
  // expected-error @below {{but 1 receives twice}}
  %y = shoal.permute %x pairs [[0, 1], [2, 1]] : tensor<3x4xf32>
  return
}
}

// -----

func.func @f(%x: memref<4xf32>) {
  %at = arith.constant 4 : index
  // expected-error @below {{expected a view within 16 bytes, but got 16 bytes at offset 4}}
  %y = shoal.view %x[%at] : memref<4xf32> to memref<4xi32>
  return
}

// -----

func.func @f(%x: memref<4xf32>) {
  %at = arith.constant 2 : index
  // expected-error @below {{expected an offset that is a multiple of 4, but got 2}}
  %y = shoal.view %x[%at] : memref<4xf32> to memref<i32>
  return
}

// -----

// expected-error @below {{expected the name of a C function, but got ""}}
shoal.invoke ""()

// -----

// expected-error @below {{to take and return tensors (0-D for a scalar), but got 'f32'}}
%y = shoal.invoke "f"() -> f32

// -----

func.func @f(%x: memref<f32>) {
  // expected-error @below {{expected buffers or results, but got both}}
  %y = shoal.invoke "f"(%x : memref<f32>) -> tensor<f32>
  return
}
