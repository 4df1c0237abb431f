// RUN: shoal-opt %s --split-input-file --verify-diagnostics \
// RUN:   --convert-shoal-to-nccl --shoal-schedule-calls | FileCheck %s

// CHECK-LABEL: module @calls_combine
// CHECK:         nccl.group
module @calls_combine attributes {shoal.replicas = 2, shoal.target = "h100"} {
  func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %x = shoal.all_reduce add %a : tensor<4xf32>
    %y = shoal.all_reduce add %b : tensor<4xf32>
    return %x, %y : tensor<4xf32>, tensor<4xf32>
  }
}

// -----

// CHECK-LABEL: module @the_plan_keeps_them_apart
// CHECK-NOT:     nccl.group
// CHECK-COUNT-2: nccl.all_reduce
module @the_plan_keeps_them_apart
    attributes {shoal.replicas = 2, shoal.target = "h100", shoal.plan = {move_calls = 0}} {
  func.func @main(%a: tensor<4xf32>, %b: tensor<4xf32>) -> (tensor<4xf32>, tensor<4xf32>) {
    %x = shoal.all_reduce add %a : tensor<4xf32>
    %y = shoal.all_reduce add %b : tensor<4xf32>
    return %x, %y : tensor<4xf32>, tensor<4xf32>
  }
}

// -----

// expected-error @below {{expected shoal.plan to be a dictionary, but got 3}}
module attributes {shoal.plan = 3} {}

// -----

// expected-error @below {{pool_bytes, spare_bytes, but got block}}
module attributes {shoal.plan = {block = 2}} {}

// -----

// expected-error @below {{expected shard_state to be an integer from 0 to 3, but got 4}}
module attributes {shoal.plan = {shard_state = 4}} {}
