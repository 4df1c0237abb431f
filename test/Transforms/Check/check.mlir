// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-check

// expected-error @below {{expected a static shape, but got 'tensor<?xf32>'}}
func.func @dynamic(%x: tensor<?xf32>) { return }

// -----

// expected-error @below {{expected a static shape, but got 'tensor<*xf32>'}}
func.func @unranked(%x: tensor<*xf32>) { return }

// -----

// expected-error @below {{a scalar that tensors can hold, but got 'memref<2xf32>'}}
func.func @buffer(%x: memref<2xf32>) { return }

// -----

func.func @each_op_is_reported_once(%x: tensor<f32>, %ok: i1) {
  // expected-error @below {{but got 'tosa.abs', which has no lowering}}
  %a = tosa.abs %x : (tensor<f32>) -> tensor<f32>
  %b = tosa.abs %a : (tensor<f32>) -> tensor<f32>
  cf.assert %ok, "no"
  return
}
