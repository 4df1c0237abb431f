// Valid modules that no stage would hand to a pass, for each-pass.test to run.
// RUN: shoal-opt %s --split-input-file -o /dev/null

// Nothing at all.
module {}

// -----

// No body.
func.func private @main(tensor<4xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0}) -> tensor<4xf32>

// -----

// A module in a module.
module {
  module @inner {
    func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
      %sum = shoal.all_reduce add %x : tensor<4xf32>
      return %sum : tensor<4xf32>
    }
  }
}

// -----

// Ops outside a function.
%x = arith.constant dense<1.0> : tensor<4xf32>
%sum = shoal.all_reduce add %x : tensor<4xf32>

// -----

// Several blocks, with a loop.
!v = tensor<4xf32>
func.func @main(%w: !v {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !v, %flag: tensor<i1>) -> !v {
  %again = tensor.extract %flag[] : tensor<i1>
  cf.br ^loop(%w : !v)
^loop(%value: !v):
  %sum = shoal.all_reduce add %x : !v
  %next = arith.subf %value, %sum : !v
  cf.cond_br %again, ^loop(%next : !v), ^done
^done:
  return %next : !v
}

// -----

// Several blocks, on buffers.
!b = memref<4xf32>
module attributes {shoal.replicas = 2} {
  nccl.communicator @c over <all>
  func.func @main(%x: !b, %again: i1) {
    %temporary = memref.alloc() : !b
    cf.br ^loop
  ^loop:
    nccl.all_reduce sum %x into %temporary count 4 on @c : !b, !b
    linalg.copy ins(%temporary : !b) outs(%x : !b)
    cf.cond_br %again, ^loop, ^done
  ^done:
    return
  }
}

// -----

// A function that does not return.
func.func @main(%w: tensor<4xf32> {shoal.shared = #shoal.group<all>, shoal.next = 0}) -> tensor<4xf32> {
  %sum = shoal.all_reduce add %w : tensor<4xf32>
  ub.unreachable
}

// -----

// A call of the function that holds the state.
!v = tensor<4xf32>
func.func @step(%w: !v {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !v, %unused: tensor<f32>) -> !v {
  %sum = shoal.all_reduce add %x : !v
  %next = arith.subf %w, %sum : !v
  return %next : !v
}
func.func @main(%w: !v, %x: !v, %scalar: tensor<f32>) -> !v {
  %next = call @step(%w, %x, %scalar) : (!v, !v, tensor<f32>) -> !v
  return %next : !v
}

// -----

// Dynamic shapes around a collective.
!v = tensor<4xf32>
!d = tensor<?xf32>
func.func @main(%w: !v {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !v, %d: !d) -> (!v, !d) {
  %sum = shoal.all_reduce add %x : !v
  %dynamic = tensor.cast %sum : !v to !d
  %y = linalg.add ins(%dynamic, %d : !d, !d) outs(%d : !d) -> !d
  %zero = arith.constant dense<0.0> : tensor<f32>
  %total = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>], iterator_types = ["reduction"]}
      ins(%y : !d) outs(%zero : tensor<f32>) {
  ^bb0(%element: f32, %old: f32):
    %new = arith.addf %old, %element : f32
    linalg.yield %new : f32
  } -> tensor<f32>
  %scalar = tensor.extract %total[] : tensor<f32>
  %splat = tensor.splat %scalar : !v
  %static = tensor.cast %y : !d to !v
  %step = arith.mulf %static, %splat : !v
  %next = arith.subf %w, %step : !v
  return %next, %y : !v, !d
}

// -----

// An unranked tensor.
func.func @main(%x: tensor<*xf32>) -> tensor<*xf32> {
  %y = math.exp %x : tensor<*xf32>
  return %y : tensor<*xf32>
}

// -----

// Dynamic buffers around a call.
!b = memref<4xf32>
!d = memref<?xf32>
module attributes {shoal.replicas = 2} {
  nccl.communicator @c over <all>
  func.func @main(%x: !b, %d: !d, %n: index) {
    %temporary = memref.alloc(%n) : !d
    linalg.copy ins(%d : !d) outs(%temporary : !d)
    %static = memref.cast %temporary : !d to !b
    nccl.all_reduce sum %static into %x count 4 on @c : !b, !b
    %dynamic = memref.cast %x : !b to !d
    linalg.add ins(%dynamic, %d : !d, !d) outs(%temporary : !d)
    return
  }
}

// -----

// Tensors and buffers together.
!v = tensor<4xf32>
!b = memref<4xf32>
func.func @main(%x: !v) -> !v {
  %buffer = bufferization.to_buffer %x : !v to !b
  %copy = memref.alloc() : !b
  linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
      ins(%buffer : !b) outs(%copy : !b) {
  ^bb0(%element: f32, %old: f32):
    linalg.yield %element : f32
  }
  %y = bufferization.to_tensor %copy : !b to !v
  %sum = shoal.all_reduce add %y : !v
  return %sum : !v
}

// -----

// Vectors, and elements that tensors of the runtime cannot hold.
func.func @main(%x: tensor<4xvector<2xf32>>, %y: tensor<4xf80>) -> (vector<2xf32>, tensor<4xf80>) {
  %c0 = arith.constant 0 : index
  %pair = tensor.extract %x[%c0] : tensor<4xvector<2xf32>>
  %twice = arith.addf %pair, %pair : vector<2xf32>
  %wide = arith.divf %y, %y : tensor<4xf80>
  return %twice, %wide : vector<2xf32>, tensor<4xf80>
}

// -----

// Tensors with no elements.
!e = tensor<0x4xf32>
func.func @main(%w: !e {shoal.shared = #shoal.group<all>, shoal.next = 0}, %x: !e) -> (!e, !e) {
  %sum = shoal.all_reduce max %x : !e
  %piece = shoal.reduce_scatter mean %x dim 1 : !e -> tensor<0x2xf32>
  %whole = shoal.all_gather %piece dim 1 : tensor<0x2xf32> -> !e
  %bits = arith.bitcast %x : !e to tensor<0x4xi32>
  %any = shoal.all_reduce or %bits : tensor<0x4xi32>
  %exchanged = shoal.all_to_all %x split 1 concat 0 : !e -> tensor<0x2xf32>
  %next = arith.subf %w, %sum : !e
  return %next, %whole : !e, !e
}

// -----

// Parallel loops, and a region of several blocks.
!v = tensor<4xf32>
func.func @main(%x: !v) -> !v {
  %y = scf.forall (%i) in (4) shared_outs(%out = %x) -> !v {
    %part = tensor.extract_slice %x[%i] [1] [1] : !v to tensor<1xf32>
    %sum = shoal.all_reduce add %part : tensor<1xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %sum into %out[%i] [1] [1] : tensor<1xf32> into !v
    }
  }
  %z = scf.execute_region -> !v {
    cf.br ^last
  ^last:
    %sum = shoal.all_reduce add %y : !v
    scf.yield %sum : !v
  }
  return %z : !v
}

// -----

// A callee of several blocks.
func.func private @loss(%x: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  cf.br ^last
^last:
  return %x : f32
}
func.func @main(%x: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  %y, %d = shoal.grad @loss(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

// -----

// A callee that is also called, from a function of several blocks.
func.func private @loss(%x: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  return %x : f32
}
func.func @main(%x: f32 {shoal.shared = #shoal.group<all>}) -> f32 {
  %y = call @loss(%x) : (f32) -> f32
  cf.br ^last
^last:
  %z, %d = shoal.grad @loss(%x) wrt [0] : (f32) -> (f32, f32)
  return %d : f32
}

// -----

// A callee with a dynamic shape, beside an uneven split.
func.func private @loss(%x: tensor<?xf32>) -> f32 {
  %one = arith.constant 1.0 : f32
  return %one : f32
}
func.func @main(%x: tensor<?xf32>, %piece: tensor<3xf32> {shoal.split = [#shoal.cut<dim 0 of 5>]}) -> tensor<?xf32> {
  %y, %d = shoal.grad @loss(%x) wrt [0] : (tensor<?xf32>) -> (f32, tensor<?xf32>)
  return %d : tensor<?xf32>
}

// -----

// Integers that still have a sign.
!u = tensor<3xui16>
func.func @main(%x: !u) -> (!u, !u, tensor<2xui16>) {
  %mean = shoal.all_reduce mean %x : !u
  %squares = shoal.all_reduce square_add %mean : !u
  %same = shoal.assume_shared %x : !u
  %any = shoal.all_reduce or %same : !u
  %sliced = shoal.slice %x : !u -> tensor<2xui16>
  %piece = shoal.reduce_scatter add %x : !u -> tensor<2xui16>
  return %squares, %any, %piece : !u, !u, tensor<2xui16>
}
