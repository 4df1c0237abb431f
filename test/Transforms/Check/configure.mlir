// RUN: shoal-opt %s --split-input-file --verify-diagnostics --shoal-configure='replicas=4 extensions=cuts' | FileCheck %s

// CHECK: module attributes {nccl.extensions = #nccl.extensions<cuts>, shoal.replicas = 4 : i64}
module {}

// -----

// expected-error @below {{expected 2 replicas, as shoal.replicas says, but the option 'replicas' gives 4}}
module attributes {shoal.replicas = 2} {}

// -----

// expected-error @below {{expected only extensions that this target offers (cuts), but the module has int16}}
module attributes {nccl.extensions = #nccl.extensions<int16>} {}

// -----

func.func @shapes_are_checked_once_the_count_is_known(%x: tensor<8xf32>) {
  // expected-error @below {{expected the result 'tensor<2xf32>' from 4 members, but got 'tensor<4xf32>'}}
  %y = shoal.slice %x : tensor<8xf32> -> tensor<4xf32>
  return
}
