// RUN: shoal-opt %s --split-input-file --verify-diagnostics | shoal-opt --split-input-file | FileCheck %s

// CHECK: shoal.blocks @cache 2 x tensor<8xf32>
// CHECK: shoal.chunk @a in @cache over <consecutive 2> : tensor<8xf32> holds [tensor<2x3xf32>, tensor<f32>]
shoal.blocks @cache 2 x tensor<8xf32>
shoal.chunk @a in @cache over <consecutive 2> : tensor<8xf32> holds [tensor<2x3xf32>, tensor<f32>]
func.func @round_trip(%x: tensor<2x3xf32>, %y: tensor<f32>) {
  // CHECK: shoal.chunk_pack @a(%{{.*}}, %{{.*}}) : (tensor<2x3xf32>, tensor<f32>) -> tensor<4xf32>
  %shard = shoal.chunk_pack @a(%x, %y) : (tensor<2x3xf32>, tensor<f32>) -> tensor<4xf32>
  // CHECK: shoal.chunk_access @a from %{{.*}} : tensor<4xf32>
  shoal.chunk_access @a from %shard : tensor<4xf32>
  // CHECK: shoal.chunk_read @a[1] : tensor<f32>
  %read = shoal.chunk_read @a[1] : tensor<f32>
  // CHECK: shoal.chunk_move @a[1] to hold_after_backward
  shoal.chunk_move @a[1] to hold_after_backward
  // CHECK: shoal.chunk_write @a[1] = %{{.*}} : tensor<f32>
  shoal.chunk_write @a[1] = %y : tensor<f32>
  // CHECK: shoal.chunk_release @a
  shoal.chunk_release @a
  // CHECK: shoal.chunk_reduce mean @a : tensor<4xf32>
  %mean = shoal.chunk_reduce mean @a : tensor<4xf32>
  return
}

// -----

// expected-error @+1 {{expected a tensor of one dimension}}
shoal.blocks @cache 2 x tensor<2x4xf32>

// -----

// expected-error @+1 {{expected tensors of 'f32', but got 'tensor<2xf16>'}}
shoal.chunk @a : tensor<8xf32> holds [tensor<2xf16>]

// -----

// expected-error @+1 {{expected tensors of 1 to 8 elements in all, but got 9}}
shoal.chunk @a : tensor<8xf32> holds [tensor<3x3xf32>]

// -----

// expected-error @+1 {{expected a length that 3 members divide, but got 8}}
shoal.chunk @a over <consecutive 3> : tensor<8xf32> holds [tensor<2xf32>]

// -----

// expected-error @+1 {{expected groups of one size}}
shoal.chunk @a over <[[0], [1, 2]]> : tensor<8xf32> holds [tensor<2xf32>]

// -----

// expected-error @+1 {{expected the name of a shoal.blocks, but got @cache}}
shoal.chunk @a in @cache : tensor<8xf32> holds [tensor<2xf32>]

// -----

shoal.blocks @cache 2 x tensor<4xf32>
// expected-error @+1 {{expected a chunk that fits a block of 'tensor<4xf32>'}}
shoal.chunk @a in @cache : tensor<8xf32> holds [tensor<2xf32>]

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected the name of a shoal.chunk, but got @f}}
  shoal.chunk_release @f
  return
}

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected a shard of 'tensor<4xf32>', but got 'tensor<2xf32>'}}
  shoal.chunk_access @a from %x : tensor<2xf32>
  return
}

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected a position below 1, but got 1}}
  shoal.chunk_move @a[1] to hold
  return
}

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected tensor 0 to be 'tensor<2xf32>', but got 'tensor<3xf32>'}}
  %y = shoal.chunk_read @a[0] : tensor<3xf32>
  return
}

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected 1 tensors, but got 0}}
  %y = shoal.chunk_pack @a() : () -> tensor<4xf32>
  return
}

// -----

shoal.chunk @a over <consecutive 2> : tensor<8xf32> holds [tensor<2xf32>]
func.func @f(%x: tensor<2xf32>) {
  // expected-error @+1 {{expected one of the states free, hold, compute, hold_after_backward, ready_for_reduce, but got gone}}
  shoal.chunk_move @a[0] to gone
  return
}
