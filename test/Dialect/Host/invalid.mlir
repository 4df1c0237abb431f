// RUN: shoal-opt %s --split-input-file --verify-diagnostics

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>) {
    // expected-error @below {{every call but recv has a send buffer}}
    %0 = host.start all_gather into %x : memref<8xf32> count 4 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>, %i: index) {
    // expected-error @below {{every call but send has a recv buffer}}
    %0 = host.start send from %x : memref<8xf32> into %x : memref<8xf32> peer %i count 8 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>, %y: memref<8xi32>) {
    // expected-error @below {{both buffers have one element type}}
    %0 = host.start all_to_all from %x : memref<8xf32> into %y : memref<8xi32> count 4 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>) {
    // expected-error @below {{just the calls that reduce have a kind}}
    %0 = host.start all_reduce from %x : memref<8xf32> into %x : memref<8xf32> count 8 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>) {
    // expected-error @below {{just the calls with a root or another end have a peer}}
    %0 = host.start broadcast from %x : memref<8xf32> into %x : memref<8xf32> count 8 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xi1>, %i: index) {
    // expected-error @below {{must be contiguous 1-D or 3-D buffer of i8}}
    %0 = host.start send from %x : memref<8xi1> peer %i count 8 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>, %i: index) {
    // expected-error @below {{expected the name of an nccl.communicator, but got @main}}
    %0 = host.start send from %x : memref<8xf32> peer %i count 8 on @main
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>) {
    // expected-error @below {{expected a buffer of 2 x 8 elements, but got 'memref<8xf32>'}}
    %0 = host.start all_gather from %x : memref<8xf32> into %x : memref<8xf32> count 8 on @world
    return
  }
}

// -----

module attributes {shoal.replicas = 2} {
  nccl.communicator @world over <all>
  func.func @main(%x: memref<8xf32>, %i: index) {
    // expected-error @below {{only host.wait uses the request}}
    %0 = host.start send from %x : memref<8xf32> peer %i count 8 on @world
    %1 = shoal.barrier %0 : !host.request
    return
  }
}

// -----

func.func @main() {
  // expected-error @below {{only host.wait uses the request}}
  %0 = host.group_end
  %1 = shoal.barrier %0 : !host.request
  return
}

// -----

func.func @main(%request: !host.request) {
  // expected-error @below {{the request comes from host.start or host.group_end}}
  host.wait %request
  return
}

// -----

func.func @main(%a: memref<2x2xf32>, %b: memref<2x2xf32>, %c: memref<2x2xf32>) {
  // expected-error @below {{must be 3-D buffer of f16, bf16, f32 or f64}}
  host.matmul %a, %b into %c : memref<2x2xf32>, memref<2x2xf32>, memref<2x2xf32>
  return
}

// -----

func.func @main(%a: memref<1x2x2xf16>, %b: memref<1x2x2xbf16>, %c: memref<1x2x2xf32>) {
  // expected-error @below {{all of {lhs, rhs} have same element type}}
  host.matmul %a, %b into %c : memref<1x2x2xf16>, memref<1x2x2xbf16>, memref<1x2x2xf32>
  return
}

// -----

func.func @main(%a: memref<1x2x2xf16>, %b: memref<1x2x2xf16>, %c: memref<1x2x2xf16>) {
  // expected-error @below {{the output holds f64 if the inputs do, and else f32}}
  host.matmul %a, %b into %c : memref<1x2x2xf16>, memref<1x2x2xf16>, memref<1x2x2xf16>
  return
}

// -----

func.func @main(%a: memref<1x2x3xf32>, %b: memref<1x4x2xf32>, %c: memref<1x2x2xf32>) {
  // expected-error @below {{the shapes are batch x m x k, batch x k x n and batch x m x n}}
  host.matmul %a, %b into %c : memref<1x2x3xf32>, memref<1x4x2xf32>, memref<1x2x2xf32>
  return
}

// -----

func.func @main(%a: memref<1x2x2xf64>, %b: memref<1x2x2xf64>, %c: memref<1x2x2xf64>) {
  // expected-error @below {{only f32 inputs have no_tf32}}
  host.matmul no_tf32 %a, %b into %c : memref<1x2x2xf64>, memref<1x2x2xf64>, memref<1x2x2xf64>
  return
}

// -----

func.func @main() {
  // expected-error @below {{expected the name of a function with no body, but got @main}}
  host.launch @main() blocks [1, 1, 1] threads [1, 1, 1]
  return
}

// -----

func.func private @kernel(!llvm.ptr)
func.func @main(%v: f32) {
  // expected-error @below {{expected a kernel that takes ('f32'), with pointers for buffers, but got '(!llvm.ptr) -> ()'}}
  host.launch @kernel(%v : f32) blocks [1, 1, 1] threads [1, 1, 1]
  return
}

// -----

func.func private @kernel(!llvm.ptr)
func.func @main(%x: tensor<8xf32>) {
  // expected-error @below {{must be variadic of scalar or buffer}}
  host.launch @kernel(%x : tensor<8xf32>) blocks [1, 1, 1] threads [1, 1, 1]
  return
}

// -----

func.func private @kernel(!llvm.ptr)
func.func @main(%x: memref<8xf32>) {
  // expected-error @below {{attribute 'blocks' failed to satisfy constraint}}
  host.launch @kernel(%x : memref<8xf32>) blocks [1, 1] threads [1, 1, 1]
  return
}

// -----

func.func private @kernel(!llvm.ptr)
func.func @main(%x: memref<8xf32>) {
  // expected-error @below {{attribute 'threads' failed to satisfy constraint}}
  host.launch @kernel(%x : memref<8xf32>) blocks [1, 1, 1] threads [0, 1, 1]
  return
}

// -----

func.func @main(%x: memref<8xf32>) {
  // expected-error @below {{there is an index for each dimension}}
  %0 = host.read %x[] : memref<8xf32>
  return
}

// -----

func.func @main(%x: memref<f32>) {
  // expected-error @below {{the result is an element}}
  %0 = "host.read"(%x) : (memref<f32>) -> i32
  return
}

// -----

func.func @main(%x: memref<?xf32>, %i: index) {
  // expected-error @below {{must be memref with a static shape}}
  %0 = host.read %x[%i] : memref<?xf32>
  return
}

// -----

func.func @main() {
  // expected-error @below {{the result has the size of the bytes}}
  %0 = host.constants "abc" : memref<4xi8>
  return
}

// -----

func.func @main(%x: memref<4xf32, strided<[2]>>) {
  // expected-error @below {{must be variadic of contiguous buffer}}
  host.invoke 0 (%x : memref<4xf32, strided<[2]>>)
  return
}

// -----

func.func @main() {
  // expected-error @below {{attribute 'external' failed to satisfy constraint}}
  host.invoke -1 ()
  return
}

// -----

func.func private @kernel(!llvm.ptr)
func.func @main(%x: memref<8xf32>) {
  // expected-error @below {{expected a kernel that takes ('memref<8xf32>', 'index')}}
  host.spread @kernel(%x : memref<8xf32>) parts 4
  return
}

// -----

func.func private @kernel(index)
func.func @main() {
  // expected-error @below {{attribute 'parts' failed to satisfy constraint}}
  host.spread @kernel() parts 0
  return
}
