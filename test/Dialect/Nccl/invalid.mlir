// RUN: shoal-opt %s --split-input-file --verify-diagnostics

// expected-error @below {{expected a module with shoal.replicas}}
nccl.communicator @c over <all>

// -----

module attributes {shoal.replicas = 3} {
  // expected-error @below {{expected a group size that divides 3 replicas, but got 2}}
  nccl.communicator @c over <consecutive 2>
}

// -----

// expected-error @below {{expected nccl.extensions = #nccl.extensions<...> on a module}}
module attributes {nccl.extensions = 1} {}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xi1>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected elements of i8, i32, i64, f16, bf16, f32 or f64, but got 'i1'}}
  nccl.all_reduce max %x into %x count 8 on @c : memref<8xi1>, memref<8xi1>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xcomplex<f32>>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{but got 'complex<f32>'}}
  nccl.all_reduce sum %x into %x count 8 on @c : memref<8xcomplex<f32>>, memref<8xcomplex<f32>>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xi16>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{but got i16, which needs the extension 'int16'}}
  nccl.all_reduce sum %x into %x count 8 on @c : memref<8xi16>, memref<8xi16>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xi32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{but got the kind and, which needs the extension 'bitwise'}}
  nccl.all_reduce and %x into %x count 8 on @c : memref<8xi32>, memref<8xi32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{needs the extension 'square_sum'}}
  nccl.all_reduce square_sum %x into %x count 8 on @c : memref<8xf32>, memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{needs the extension 'keep_nan'}}
  nccl.all_reduce maximum %x into %x count 8 on @c : memref<8xf32>, memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected integers for the kind umax, but got 'f32'}}
  nccl.all_reduce umax %x into %x count 8 on @c : memref<8xf32>, memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4, nccl.extensions = #nccl.extensions<keep_nan>} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xi32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected floats for the kind minimum, but got 'i32'}}
  nccl.all_reduce minimum %x into %x count 8 on @c : memref<8xi32>, memref<8xi32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<2x4xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected a flat, contiguous buffer, but got 'memref<2x4xf32>'}}
  nccl.all_reduce sum %x into %x count 8 on @c : memref<2x4xf32>, memref<2x4xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32, strided<[2]>>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected a flat, contiguous buffer}}
  nccl.all_reduce sum %x into %x count 8 on @c : memref<8xf32, strided<[2]>>, memref<8xf32, strided<[2]>>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<2xi32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected buffers of one element type, but got 'i32' and 'f32'}}
  nccl.all_reduce sum %x into %y count 2 on @c : memref<2xi32>, memref<2xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected a receive buffer of 1 x 8 elements, but got 2}}
  nccl.all_reduce sum %x into %y count 8 on @c : memref<8xf32>, memref<2xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <consecutive 2>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected a send buffer of 2 x 2 elements, but got 8}}
  nccl.reduce_scatter sum %x into %y count 2 on @c : memref<8xf32>, memref<2xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <[[0], [1, 2, 3]]>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected groups of one size}}
  nccl.all_gather %y into %x count 2 on @c : memref<2xf32>, memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<1x7x1xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{a 3-D buffer, which needs the extension 'cuts'}}
  nccl.all_gather %y into %x count 2 on @c : memref<2xf32>, memref<1x7x1xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4, nccl.extensions = #nccl.extensions<cuts>} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected an offset only with a 3-D buffer}}
  nccl.all_gather %y into %x offset %i count 2 on @c : memref<2xf32>, memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4, nccl.extensions = #nccl.extensions<cuts>} {
nccl.communicator @c over <all>
func.func @f(%x: memref<1x7x1xf32>, %y: memref<2xf32>, %i: index) {
  %one = arith.constant 1 : index
  // expected-error @below {{expected to stay within blocks of 2 elements, but got 2 from offset 1}}
  nccl.all_gather %y into %x offset %one count 2 on @c : memref<2xf32>, memref<1x7x1xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected the name of an nccl.communicator, but got @f}}
  nccl.send %x to %i count 8 on @f : memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  %four = arith.constant 4 : index
  // expected-error @below {{expected a rank from 0 to 3, but got 4}}
  nccl.recv %x from %four count 8 on @c : memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected its request to have one use, an nccl.wait in the same block}}
  %r = nccl.send async %x to %i count 8 on @c : memref<8xf32>
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected no 'async' inside a group}}
  nccl.group { %r = nccl.send async %x to %i count 8 on @c : memref<8xf32> }
  return
}
}

// -----

module attributes {shoal.replicas = 4} {
nccl.communicator @c over <all>
func.func @f(%x: memref<8xf32>, %y: memref<2xf32>, %i: index) {
  // expected-error @below {{expected only calls, scf.if and ops without effects in an nccl.group}}
  nccl.group { %v = memref.load %x[%i] : memref<8xf32> }
  return
}
}
