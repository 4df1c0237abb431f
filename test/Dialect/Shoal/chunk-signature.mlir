// RUN: shoal-opt %s --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: func.func @round_trip
// CHECK-SAME:    shoal.holds = [{offset = 1 : i64, position = 0 : i64, shoal.name = "w", type = tensor<2x3xf32>}]
// CHECK-SAME:    shoal.shard = #shoal.group<consecutive 2>
func.func @round_trip(%chunk: tensor<4xf32> {
    shoal.holds = [{position = 0, type = tensor<2x3xf32>, offset = 1, shoal.name = "w"}],
    shoal.shard = #shoal.group<consecutive 2>}) {
  return
}

// -----

// expected-error @below {{expected shoal.holds to list the chunk's tensors}}
func.func @nothing_held(%chunk: tensor<4xf32> {shoal.shard = #shoal.group<all>}) {
  return
}

// -----

// expected-error @below {{expected a chunk of one dimension}}
func.func @not_flat(%chunk: tensor<2x2xf32> {shoal.holds = [{}]}) {
  return
}

// -----

// expected-error @below {{expected a position, a tensor type and an offset}}
func.func @no_type(%chunk: tensor<4xf32> {shoal.holds = [{position = 0, offset = 0}]}) {
  return
}

// -----

// expected-error @below {{expected shoal.shard to be groups of one size}}
func.func @no_group(%chunk: tensor<4xf32> {shoal.holds = [{}], shoal.shard = 2}) {
  return
}

// -----

// expected-error @below {{expected tensors of 'f32' in the chunk}}
func.func @other_type(%chunk: tensor<4xf32> {
    shoal.holds = [{position = 0, type = tensor<2xi32>, offset = 0}]}) {
  return
}

// -----

// expected-error @below {{between elements 2 and 4 of the chunk, but it starts at 1}}
func.func @overlap(%chunk: tensor<4xf32> {
    shoal.holds = [{position = 0, type = tensor<2xf32>, offset = 0},
                   {position = 1, type = tensor<2xf32>, offset = 1}]}) {
  return
}

// -----

// expected-error @below {{expected no stream in a chunk}}
func.func @stream(%chunk: tensor<4xf32> {
    shoal.holds = [{position = 0, type = tensor<2xf32>, offset = 0, shoal.stream}]}) {
  return
}

// -----

// expected-error @below {{expected shoal.name to be a string}}
func.func @bad_layout(%chunk: tensor<4xf32> {
    shoal.holds = [{position = 0, type = tensor<2xf32>, offset = 0, shoal.name = 1}]}) {
  return
}
